"""What each command does. A handler answers with a notice, or with events."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import chatwin
from chatwin import ChatwinError, Message, config, events, files, options, paths
from chatwin.frontends import notices, requests
from chatwin.frontends.commands import history, settings, writing
from chatwin.frontends.commands.arguments import number, required_number, unquoted
from chatwin.frontends.commands.registry import COMMANDS, registered
from chatwin.frontends.events import Copied, Ended, Event, Offered, Returned, Table
from chatwin.text import counted, first_words, one_line

if TYPE_CHECKING:
    from chatwin import Session

_PIN_ACKNOWLEDGEMENT = "Noted. I will keep that in mind."
_CHATS_LISTED, _FILES_NAMED = 20, 5


@registered("/help /?", "", "list the commands")
def _help(session: Session, _: str) -> Iterable[Event]:
    return [Table.of([(command.usage, command.description) for command in COMMANDS])]


@registered("/context", "", "show what the model sees now: its window")
def _context(session: Session, _: str) -> Iterable[Event]:
    return [session.context()]


@registered("/history", "[N]", "show the whole chat, or from exchange N on")
def _history(session: Session, argument: str) -> Iterable[Event]:
    session.exchange(first := required_number(argument) if argument else 1)
    return [history.transcript(session, first)]


@registered("/retry /regen", "", "write a different last reply")
def _retry(session: Session, _: str) -> Iterable[Event]:
    return session.retry()


@registered("/continue", "", "carry on with a reply that was cut short")
def _continue(session: Session, _: str) -> Iterable[Event]:
    return session.continue_reply()


@registered("/undo", "", "take back the last exchange: a message and its reply")
def _undo(session: Session, _: str) -> str:
    return notices.sentence(f"Took back “{session.undo().question.gist()}”")


@registered("/edit", "[N|TEXT]", "change the last message, or message N in a new chat")
def _edit(session: Session, argument: str) -> Iterator[Event]:
    if (chosen := number(argument)) is None and argument:
        yield from requests.edit(session, argument)
        return
    question = session.exchange(chosen).question
    if chosen and chosen < len(session.exchanges):
        yield events.Info(_forked(session, chosen))
    yield Returned(Message.user(question.text), replaces_last=True)


@registered("/restore", "", "bring back what /undo, /retry or /edit replaced")
def _restore(session: Session, _: str) -> str:
    before, restored = session.status().chat, session.restore()
    asked, reply = restored.question.gist(), restored.reply.gist()
    told = notices.sentence(f"Restored “{asked}”, with the reply “{reply}”")
    is_fork = session.status().chat != before
    return f"{told} This is a new chat, and /resume {before} goes back." if is_fork else told


@registered("/fork", "[N]", "go on in a new chat, from here or from exchange N")
def _fork(session: Session, argument: str) -> str:
    return _forked(session, required_number(argument) if argument else None)


def _forked(session: Session, last: int | None) -> str:
    before = session.status().chat
    session.fork(last)
    last = len(session.exchanges)
    return f"This is a new chat, which ends with exchange {last}. /resume {before} goes back."


@registered("/copy", "[N]", "copy the last reply, or its Nth code block")
def _copy(session: Session, argument: str) -> Iterable[Event]:
    if (block := number(argument)) is None and argument:
        raise ChatwinError("Use it like this: /copy, or /copy 2 for the second code block.")
    return [Copied(writing.excerpt(session.exchange(), block).text)]


@registered("/write", "[N] FILE", "write the last reply, or its Nth code block, to a file")
def _write(session: Session, typed: str) -> str:
    block, name = writing.block_and_file(typed)
    excerpt = writing.excerpt(session.exchange(), block)
    path = writing.destination(f"/write {block}" if block else "/write", name)
    files.write_text(path, text := excerpt.text.removesuffix("\n") + "\n")
    told = f"Wrote {excerpt.name} to {path} ({counted(len(text.splitlines()), 'line')})."
    return f"{told} It was cut short, and /continue carries on." if excerpt.is_cut_short else told


@registered("/file", "[PATH...]", "attach files, images or folders; alone, detach them")
def _file(session: Session, typed: str) -> str:
    if not typed:
        session.detach()
        return "No file is attached now. /file PATH attaches one."
    return attach(session, paths.from_typed(typed))


def attach(session: Session, named: list[Path]) -> str:
    sizes = session.attach(*named)
    names = ", ".join(sizes) if len(sizes) <= _FILES_NAMED else counted(len(sizes), "file")
    told = f"Attached {names} ({counted(sum(sizes.values()), 'token')})."
    if any(isinstance(file, chatwin.Document) for file in session.attached):
        told += " That is more than the model can see at once, so it will get the parts it needs."
    return told


@registered("/recall", "WORDS", "search the chat and its files, and remind the model")
def _recall(session: Session, words: str) -> str:
    found = session.recall(words)
    origins = [f"Exchange {p.exchange}" if p.file is None else p.origin for p in found]
    shown = [f"{origin}: {p.text}" for origin, p in zip(origins, found, strict=True)]
    return (
        "\n\n".join([*shown, "These go with your next message."]) if found else "Nothing matches."
    )


@registered("/whole", "TEXT", "answer after reading all of the files, or of the chat")
def _whole(session: Session, text: str) -> Iterable[Event]:
    return requests.send(session, text, whole=True)


@registered("/tools", "", "list the tools that the model can call")
def _tools(session: Session, _: str) -> str | Iterable[Event]:
    rows = [(name, first_words(description, 70)) for name, description in session.tools.items()]
    none = "There are no tools. /set mcp FILE adds those of MCP servers."
    return [Table.of(rows)] if rows else none


@registered("/pin", "[N|TEXT]", "always show the model an exchange, or a note")
def _pin(session: Session, argument: str) -> str:
    if (chosen := number(argument)) is None and argument:
        session.add(argument, _PIN_ACKNOWLEDGEMENT, pinned=True)
    else:
        session.pin(chosen)
    return (
        f"Pinned “{session.exchange(chosen).question.gist()}”: the model will always see it. "
        f"/unpin {chosen or len(session.exchanges)} lets it go."
    )


@registered("/unpin", "N", "let a pin go, by its number in /context")
def _unpin(session: Session, argument: str) -> str:
    session.unpin(required_number(argument))
    return f"Unpinned exchange {argument}."


@registered("/system", "[TEXT]", 'show or change the system prompt; "" removes it')
def _system(session: Session, text: str) -> str:
    if not text:
        none = "There is no system prompt. /system TEXT tells the model how to behave."
        return session.options.system or none
    session.configure(system=unquoted(text))
    if not session.options.system:
        return "Removed the system prompt."
    size = counted(session.status().role_tokens, "token")
    return f"Changed the system prompt ({size}). It holds from the next reply on."


@registered("/set", "[NAME VALUE]", "show the settings, or change one and keep the chat")
def _set(session: Session, argument: str) -> str | Iterable[Event]:
    if not argument:
        return [settings.table(session, options.SPECS)]
    name, value = settings.name_and_value(argument)
    if name == "preset":
        return _preset(session, value or "")
    if value is None:
        return [settings.table(session, [name])]
    told: list[str] = []
    session.configure(**(changes := settings.changes(name, value, told.append)))
    return [*map(events.Info, told), settings.table(session, changes)]


@registered("/preset", "[NAME]", "list the presets in config.toml, or switch to one")
def _preset(session: Session, name: str) -> str | Iterable[Event]:
    if name:
        told: list[str] = []
        session.configure(**(changes := config.preset(unquoted(name), told.append)))
        told.append(f"Switched to the preset {name}.")
        return [*map(events.Info, told), settings.table(session, changes)]
    if names := config.preset_names():
        return f"Presets: {', '.join(names)}. /preset NAME switches to one."
    return f"There are no presets yet. Put settings under [presets.NAME] in {paths.config_file()}."


@registered("/model", "[NAME]", "show the model, or switch to another and keep the chat")
def _model(session: Session, name: str) -> str:
    if not name:
        return f"{session.status().model} ({session.options.model})"
    path = paths.one_from_typed(name)
    session.configure(model=path if path.name and os.path.lexists(path) else unquoted(name))
    return f"The model is {session.status().model}."


@registered("/stats", "", "show the last reply's wait and speed")
def _stats(session: Session, _: str) -> str:
    return notices.figures(session.last_reply) if session.last_reply else "No reply yet."


@registered("/clear", "", "start a new chat with the same system prompt")
def _clear(session: Session, _: str) -> str:
    way_back = f" /resume {session.status().chat} goes back." if session.is_saved else ""
    session.clear()
    return f"This is a new chat.{way_back}"


@registered("/title", "[TEXT]", 'show or change the chat\'s title; "" takes it back')
def _title(session: Session, text: str) -> str:
    if text:
        session.title = unquoted(text)
    if not session.title:
        return "This chat has no title yet. /title TEXT gives it one."
    return notices.sentence(f"This chat is called “{session.title}”")


@registered("/chats", "[WORDS]", "list the latest saved chats, or search them")
def _chats(session: Session, words: str) -> str | Iterable[Event]:
    if not (chats := chatwin.saved_chats(words, _CHATS_LISTED)):
        return notices.listing(chats)
    header, *rows = notices.chat_rows(chats)
    matches = (f" · “{one_line(''.join(c.excerpt))}”" if c.excerpt else "" for c in chats)
    rows = [(*row[:-1], row[-1] + match) for row, match in zip(rows, matches, strict=True)]
    return [Table.of([header, *rows])]


@registered("/resume", "[ID]", "reopen a saved chat; alone, pick one from a list")
def _resume(session: Session, chat_id: str) -> str | Iterable[Event]:
    if chat_id:
        session.resume(chat_id)
        return requests.reopened(session)
    current = session.status().chat
    if not (others := [chat for chat in chatwin.saved_chats() if chat.id != current]):
        return "There is no other saved chat."
    return [Offered(f"{notices.listing(others[:_CHATS_LISTED])}\n/resume ID reopens one.", others)]


@registered("/export", "FILE", "write the chat as Markdown, or as JSON to a .json file")
def _export(session: Session, typed: str) -> str:
    path = writing.destination("/export", typed)
    session.export(path)
    return f"Wrote {counted(len(session.exchanges), 'exchange')} to {path}."


@registered("/exit /bye /quit", "", "leave, as Ctrl-D does")
def _exit(session: Session, _: str) -> Iterable[Event]:
    return [Ended(0)]
