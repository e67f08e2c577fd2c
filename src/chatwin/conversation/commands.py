"""The slash commands. One registry feeds dispatch, /help, completion and the docs."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from chatwin import options, paths
from chatwin.chat import transcript
from chatwin.chat.attachments import gist
from chatwin.conversation import events
from chatwin.errors import ChatwinError, did_you_mean
from chatwin.models import catalog
from chatwin.store.chats import listing
from chatwin.text import columns, counted, first_words

if TYPE_CHECKING:  # the editor lists these commands before llama.cpp has loaded
    from chatwin.conversation.conversation import Conversation

Handler = Callable[["Conversation", str], str | None]
Request = Callable[["Conversation"], None]

_COMMAND = re.compile(r"(/(?:[A-Za-z][\w-]*|\?))(?:\s+(.*))?", re.DOTALL)
_PIN_ACKNOWLEDGEMENT = "Noted. I will keep that in mind."
_CHATS_LISTED = 20


@dataclass(frozen=True)
class Command:
    names: list[str]
    argument: str
    summary: str
    run: Handler

    @property
    def usage(self) -> str:
        return f"{self.names[0]} {self.argument}".strip()

    @property
    def description(self) -> str:
        aliases = ", ".join(self.names[1:])
        return f"{self.summary} (also {aliases})" if aliases else self.summary


COMMANDS: list[Command] = []


def named(name: str) -> Command | None:
    return next((command for command in COMMANDS if name.lower() in command.names), None)


def is_command(line: str) -> bool:
    """Not so for a message that starts with a path, or a paste that starts with a command."""
    if not (found := _COMMAND.fullmatch(line.strip())):
        return False
    command = named(found[1])
    if "\n" in found[0]:
        return command is not None and "TEXT" in command.argument
    return command is not None or not os.path.lexists(found[1])


def request(line: str) -> Request:
    """Runs on the caller's thread, where Ctrl-C can stop a download."""
    found = _COMMAND.fullmatch(line.strip())
    name, argument = (found[1], found[2] or "") if found else (first_words(line), "")
    if not (command := named(name)):
        hint = did_you_mean(name, (name for known in COMMANDS for name in known.names))
        raise ChatwinError(f"There is no command {name}.{hint or ' /help lists them.'}")
    is_optional = command.argument.startswith("[")
    if not is_optional and bool(argument) != bool(command.argument):
        raise ChatwinError(f"Use it like this: {command.usage}")
    if command.run is _model and argument:
        argument = str(catalog.obtain(_unquoted(argument)).path)

    def run(conversation: "Conversation") -> None:
        if answer := command.run(conversation, argument):
            conversation.emit(events.Info(answer))

    return run


def _command(names: str, argument: str, summary: str) -> Callable[[Handler], Handler]:
    def register(run: Handler) -> Handler:
        COMMANDS.append(Command(names.split(), argument, summary, run))
        return run

    return register


@_command("/help /?", "", "list the commands")
def _help(conversation: "Conversation", _: str) -> str:
    return columns([(command.usage, command.description) for command in COMMANDS])


@_command("/context", "", "show what the window holds, and what goes next")
def _context(conversation: "Conversation", _: str) -> None:
    from chatwin.conversation import overview

    conversation.emit(overview.context(conversation.session))


@_command("/retry /regen", "", "write a different last reply")
def _retry(conversation: "Conversation", _: str) -> None:
    conversation.retry()


@_command("/continue", "", "carry on with a reply that was cut short")
def _continue(conversation: "Conversation", _: str) -> None:
    conversation.carry_on()


@_command("/undo", "", "take back the last exchange")
def _undo(conversation: "Conversation", _: str) -> str:
    return f"Took back “{gist(conversation.undo().user)}”."


@_command("/edit", "[TEXT]", "change the last message, and have it answered again")
def _edit(conversation: "Conversation", text: str) -> None:
    if text:
        conversation.rewrite(text)
    else:
        conversation.emit(events.Returned(conversation.last.user, replaces_last=True))


@_command("/copy", "[N]", "copy the last reply, or its Nth code block")
def _copy(conversation: "Conversation", number: str) -> None:
    text = conversation.last.reply
    if number:
        blocks = transcript.code_blocks(text)
        if number not in map(str, range(1, len(blocks) + 1)):
            raise ChatwinError(f"The last reply has {counted(len(blocks), 'code block')}.")
        text = blocks[int(number) - 1]
    conversation.emit(events.Copied(text))


@_command("/file", "[PATH]", "attach a text file to the next message; alone, detach them")
def _file(conversation: "Conversation", typed: str) -> str:
    if not typed:
        conversation.detach()
        return "No file is attached now. /file PATH attaches one."
    path = _path(typed)
    return f"Attached {path.name} ({counted(conversation.attach(path), 'token')})."


@_command("/pin", "[TEXT]", "keep the last exchange, or a note, in the window for good")
def _pin(conversation: "Conversation", note: str) -> str | None:
    if note:
        conversation.add(note, _PIN_ACKNOWLEDGEMENT, pinned=True)
    elif not conversation.last.pinned:
        conversation.pin(len(conversation.chat.exchanges) - 1, True)
    if conversation.exit_status is not None:
        return None
    number = len(conversation.chat.exchanges)
    return f"Pinned “{gist(conversation.last.user)}”. /unpin {number} lets it go."


@_command("/unpin", "N", "let a pin go, by its number in /context")
def _unpin(conversation: "Conversation", number: str) -> str:
    pins = [str(n) for n, exchange in enumerate(conversation.chat.exchanges, 1) if exchange.pinned]
    if number not in pins:
        raise ChatwinError(f"Pinned are: {', '.join(pins)}." if pins else "Nothing is pinned.")
    conversation.pin(int(number) - 1, False)
    return f"Unpinned exchange {number}."


@_command("/system", "[TEXT]", 'show or change the role; "" removes it')
def _system(conversation: "Conversation", role: str) -> str:
    if not role:
        return conversation.chat.options.system or "There is no role. /system TEXT gives one."
    conversation.configure(options.parse_setting("system", _unquoted(role)))
    return f"The role is now {counted(conversation.session.role_tokens, 'token')}."


@_command("/set", "[NAME VALUE]", "show the settings, or change one and keep the chat")
def _set(conversation: "Conversation", argument: str) -> str:
    shown = list(options.SPECS.values())
    if argument:
        name, *value = re.split(r"\s*=\s*|\s+", argument, maxsplit=1)
        if value:
            changes = options.parse_setting(name, _unquoted(value[0]))
            conversation.configure(changes)
            (name,) = changes
        shown = [options.spec_named(name)]
    settings = conversation.chat.options
    rows = [(spec.name, options.spell(getattr(settings, spec.key))) for spec in shown]
    return columns([(name, first_words(value, 200)) for name, value in rows])


@_command("/model", "[NAME]", "show the model, or switch to another and keep the chat")
def _model(conversation: "Conversation", name: str) -> str:
    if name:
        conversation.configure({"model": name})
    file = conversation.engine.file
    return f"The model is {file.name}." if name else f"{file.name} ({file.path})"


@_command("/stats", "", "show the last turn's wait and speeds")
def _stats(conversation: "Conversation", _: str) -> str:
    return conversation.last_reply.figures if conversation.last_reply else "No reply yet."


@_command("/clear", "", "start a new chat with the same role")
def _clear(conversation: "Conversation", _: str) -> str:
    old = conversation.chat
    way_back = f" /resume {old.id} goes back." if conversation.journal.holds(old) else ""
    conversation.clear()
    return f"This is a new chat.{way_back}"


@_command("/chats", "[WORDS]", "list the latest saved chats, or search them")
def _chats(conversation: "Conversation", words: str) -> str:
    chats = conversation.journal.chats
    return listing(chats.search(words)[:_CHATS_LISTED] if words else chats.recent(_CHATS_LISTED))


@_command("/resume", "ID", "reopen a saved chat")
def _resume(conversation: "Conversation", chat_id: str) -> None:
    conversation.resume(chat_id)


@_command("/export", "FILE", "write the chat as Markdown, or as JSON if FILE ends in .json")
def _export(conversation: "Conversation", typed: str) -> str:
    path = _path(typed.removeprefix("--force "))
    write = transcript.as_json if path.suffix.lower() == ".json" else transcript.as_markdown
    try:
        with path.open("w" if typed.startswith("--force ") else "x", encoding="utf-8") as file:
            file.write(write(conversation.chat))
    except FileExistsError as error:
        raise ChatwinError(f"{path} exists. /export --force {typed} replaces it.") from error
    except (OSError, ValueError) as error:
        raise ChatwinError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from error
    return f"Wrote {counted(len(conversation.chat.exchanges), 'exchange')} to {path}."


@_command("/exit /bye /quit", "", "leave, as Ctrl-D does")
def _exit(conversation: "Conversation", _: str) -> None:
    conversation.exit_status = 0


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", text, re.DOTALL)
    return quoted[2] if quoted else text


def _path(typed: str) -> Path:
    """As typed, quoted, or escaped by a terminal that a file was dropped on."""
    text = _unquoted(typed.strip())
    return paths.expand(text if os.name == "nt" else re.sub(r"\\(\W)", r"\1", text))
