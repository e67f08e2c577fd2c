"""What each command does. A handler answers with a notice, or with events."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import chatwin
from chatwin import ChatwinError, Message, events, options, paths
from chatwin.frontends import notices, requests
from chatwin.frontends.commands.registry import COMMANDS, registered
from chatwin.frontends.events import Copied, Ended, Event, Returned
from chatwin.text import columns, counted, first_words

if TYPE_CHECKING:
    from chatwin import Session

_PIN_ACKNOWLEDGEMENT = "Noted. I will keep that in mind."
_CHATS_LISTED, _FILES_NAMED = 20, 5
_FILE_SETTINGS = ("system-file", "template", "schema", "mcp")


@registered("/help /?", "", "list the commands")
def _help(session: "Session", _: str) -> str:
    return columns([(command.usage, command.description) for command in COMMANDS])


@registered("/context", "", "show what the window holds, and what goes next")
def _context(session: "Session", _: str) -> Iterable[Event]:
    return [session.context()]


@registered("/retry /regen", "", "write a different last reply")
def _retry(session: "Session", _: str) -> Iterable[Event]:
    return session.retry()


@registered("/continue", "", "carry on with a reply that was cut short")
def _continue(session: "Session", _: str) -> Iterable[Event]:
    return session.continue_reply()


@registered("/undo", "", "take back the last exchange")
def _undo(session: "Session", _: str) -> str:
    return f"Took back “{session.undo().question.gist()}”."


@registered("/edit", "[N|TEXT]", "change the last message, or message N in a fork of the chat")
def _edit(session: "Session", argument: str) -> Iterator[Event]:
    if (number := _number(argument)) is None and argument:
        yield from requests.edit(session, argument)
        return
    question = session.exchange(number).question
    if number and number < len(session.exchanges):
        yield events.Info(_forked(session, number))
    yield Returned(Message.user(question.text), replaces_last=True)


@registered("/restore", "", "bring back what the last /undo, /retry or /edit replaced")
def _restore(session: "Session", _: str) -> str:
    before, restored = session.status().chat, session.restore()
    told = f"Restored “{restored.question.gist()}”, with the reply “{restored.reply.gist()}”."
    is_fork = session.status().chat != before
    return f"{told} This is a new chat, and /resume {before} goes back." if is_fork else told


@registered("/fork", "[N]", "go on in a new chat, from here or from exchange N")
def _fork(session: "Session", argument: str) -> str:
    return _forked(session, _required_number(argument) if argument else None)


def _forked(session: "Session", number: int | None) -> str:
    before = session.status().chat
    session.fork(number)
    last = len(session.exchanges)
    return f"This is a new chat, which ends with exchange {last}. /resume {before} goes back."


@registered("/copy", "[N]", "copy the last reply, or its Nth code block")
def _copy(session: "Session", number: str) -> Iterable[Event]:
    text = session.exchange().reply.text
    if number:
        blocks = _code_blocks(text)
        if number not in map(str, range(1, len(blocks) + 1)):
            raise ChatwinError(f"The last reply has {counted(len(blocks), 'code block')}.")
        text = blocks[int(number) - 1]
    return [Copied(text)]


@registered(
    "/file", "[PATH...]", "attach files, folders or globs to the next message; alone, detach"
)
def _file(session: "Session", typed: str) -> str:
    if not typed:
        session.detach()
        return "No file is attached now. /file PATH attaches one."
    sizes = session.attach(*paths.from_typed(typed))
    names = ", ".join(sizes) if len(sizes) <= _FILES_NAMED else counted(len(sizes), "file")
    told = f"Attached {names} ({counted(sum(sizes.values()), 'token')})."
    if any(isinstance(file, chatwin.Document) for file in session.attached):
        told += " That is more than the window holds, so it will be searched or read in parts."
    return told


@registered("/recall", "WORDS", "show the matching passages, and send them with the next message")
def _recall(session: "Session", words: str) -> str:
    found = session.recall(words)
    origins = [f"Exchange {p.exchange}" if p.file is None else p.origin for p in found]
    shown = [f"{origin}: {p.text}" for origin, p in zip(origins, found, strict=True)]
    return (
        "\n\n".join([*shown, "These go with your next message."]) if found else "Nothing matches."
    )


@registered("/whole", "TEXT", "ask this of all of the documents, or with none of all of the chat")
def _whole(session: "Session", text: str) -> Iterable[Event]:
    return requests.send(session, text, whole=True)


@registered("/tools", "", "list the tools that the model can call")
def _tools(session: "Session", _: str) -> str:
    rows = [(name, first_words(description, 70)) for name, description in session.tools.items()]
    return columns(rows) if rows else "There are no tools. /set mcp FILE adds those of MCP servers."


@registered("/pin", "[N|TEXT]", "keep the last exchange, exchange N or a note in the window")
def _pin(session: "Session", argument: str) -> str:
    if (number := _number(argument)) is None and argument:
        session.add(argument, _PIN_ACKNOWLEDGEMENT, pinned=True)
    else:
        session.pin(number)
    title = session.exchange(number).question.gist()
    return f"Pinned “{title}”. /unpin {number or len(session.exchanges)} lets it go."


@registered("/unpin", "N", "let a pin go, by its number in /context")
def _unpin(session: "Session", number: str) -> str:
    session.unpin(_required_number(number))
    return f"Unpinned exchange {number}."


@registered("/system", "[TEXT]", 'show or change the system prompt; "" removes it')
def _system(session: "Session", text: str) -> str:
    if not text:
        return session.options.system or "There is no system prompt. /system TEXT gives one."
    session.configure(system=_unquoted(text))
    return f"The system prompt is now {counted(session.status().role_tokens, 'token')}."


@registered("/set", "[NAME VALUE]", "show the settings, or change one and keep the chat")
def _set(session: "Session", argument: str) -> str:
    shown, told = list(options.SPECS.values()), list[str]()
    if argument:
        name, *value = re.split(r"\s*=\s*|\s+", argument, maxsplit=1)
        if value and name.replace("_", "-") in _FILE_SETTINGS and _is_pipe(_unquoted(value[0])):
            raise ChatwinError(f"{value[0]} is a pipe or a device, and may never end. Name a file.")
        if value:
            changes = options.parse_setting(name, _unquoted(value[0]), told.append)
            # A chat that takes commands is saved by default.
            changes = {"save": True} if changes == {"save": None} else changes
            session.configure(**changes)
            (name,) = changes
        shown = [options.spec_named(name)]
    rows = [(spec.name, options.spell(getattr(session.options, spec.key))) for spec in shown]
    return "\n".join([*told, columns([(name, first_words(value, 200)) for name, value in rows])])


@registered("/model", "[NAME]", "show the model, or switch to another and keep the chat")
def _model(session: "Session", name: str) -> str:
    if not name:
        return f"{session.status().model} ({session.options.model})"
    path = paths.one_from_typed(name)
    session.configure(model=path if path.name and os.path.lexists(path) else _unquoted(name))
    return f"The model is {session.status().model}."


@registered("/stats", "", "show the last turn's wait and speeds")
def _stats(session: "Session", _: str) -> str:
    return notices.figures(session.last_reply) if session.last_reply else "No reply yet."


@registered("/clear", "", "start a new chat with the same system prompt")
def _clear(session: "Session", _: str) -> str:
    way_back = f" /resume {session.status().chat} goes back." if session.is_saved else ""
    session.clear()
    return f"This is a new chat.{way_back}"


@registered("/chats", "[WORDS]", "list the latest saved chats, or search them")
def _chats(session: "Session", words: str) -> str:
    return notices.listing(chatwin.saved_chats(words, _CHATS_LISTED))


@registered("/resume", "ID", "reopen a saved chat")
def _resume(session: "Session", chat_id: str) -> Iterable[Event]:
    session.resume(chat_id)
    return requests.reopened(session)


@registered("/export", "FILE", "write the chat as Markdown, or as JSON if FILE ends in .json")
def _export(session: "Session", typed: str) -> str:
    if typed == "--force":
        raise ChatwinError("Use it like this: /export --force FILE")
    path = paths.one_from_typed(typed.removeprefix("--force "))
    if os.path.lexists(path) and not typed.startswith("--force "):
        raise ChatwinError(f"{path} exists. /export --force {typed} replaces it.")
    session.export(path)
    return f"Wrote {counted(len(session.exchanges), 'exchange')} to {path}."


@registered("/exit /bye /quit", "", "leave, as Ctrl-D does")
def _exit(session: "Session", _: str) -> Iterable[Event]:
    return [Ended(0)]


def _is_pipe(name: str) -> bool:
    path = paths.expand(name)
    return os.path.exists(path) and not (path.is_file() or path.is_dir())  # noqa: PTH110


def _number(argument: str) -> int | None:
    return int(argument) if re.fullmatch(r"[0-9]{1,9}", argument) else None


def _required_number(argument: str) -> int:
    if (number := _number(argument)) is None:
        raise ChatwinError(f"{first_words(argument)!r} is not a number. /context shows them.")
    return number


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", text, re.DOTALL)
    return quoted[2] if quoted else text


def _code_blocks(markdown: str) -> list[str]:
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark", {"html": False}).parse(markdown)
    return [token.content for token in tokens if token.type in ("fence", "code_block")]
