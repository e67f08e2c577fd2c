"""What each command does."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from chatwin import events, options, paths
from chatwin.chat import transcript
from chatwin.chat.attachments import gist
from chatwin.conversation.commands.registry import COMMANDS, registered
from chatwin.errors import ChatwinError
from chatwin.models import catalog
from chatwin.store.chats import listing
from chatwin.text import columns, counted, first_words

if TYPE_CHECKING:
    from chatwin.conversation.conversation import Conversation

_PIN_ACKNOWLEDGEMENT = "Noted. I will keep that in mind."
_CHATS_LISTED = 20


@registered("/help /?", "", "list the commands")
def _help(conversation: "Conversation", _: str) -> str:
    return columns([(command.usage, command.description) for command in COMMANDS])


@registered("/context", "", "show what the window holds, and what goes next")
def _context(conversation: "Conversation", _: str) -> None:
    from chatwin.conversation import overview

    conversation.emit(overview.context(conversation.session))


@registered("/retry /regen", "", "write a different last reply")
def _retry(conversation: "Conversation", _: str) -> None:
    conversation.retry()


@registered("/continue", "", "carry on with a reply that was cut short")
def _continue(conversation: "Conversation", _: str) -> None:
    conversation.carry_on()


@registered("/undo", "", "take back the last exchange")
def _undo(conversation: "Conversation", _: str) -> str:
    return f"Took back “{gist(conversation.undo().user)}”."


@registered("/edit", "[TEXT]", "change the last message, and have it answered again")
def _edit(conversation: "Conversation", text: str) -> None:
    if text:
        conversation.rewrite(text)
    else:
        conversation.emit(events.Returned(conversation.last.user, replaces_last=True))


@registered("/copy", "[N]", "copy the last reply, or its Nth code block")
def _copy(conversation: "Conversation", number: str) -> None:
    text = conversation.last.reply
    if number:
        blocks = transcript.code_blocks(text)
        if number not in map(str, range(1, len(blocks) + 1)):
            raise ChatwinError(f"The last reply has {counted(len(blocks), 'code block')}.")
        text = blocks[int(number) - 1]
    conversation.emit(events.Copied(text))


@registered("/file", "[PATH]", "attach a text file to the next message; alone, detach them")
def _file(conversation: "Conversation", typed: str) -> str:
    if not typed:
        conversation.detach()
        return "No file is attached now. /file PATH attaches one."
    path = _path(typed)
    return f"Attached {path.name} ({counted(conversation.attach(path), 'token')})."


@registered("/pin", "[TEXT]", "keep the last exchange, or a note, in the window for good")
def _pin(conversation: "Conversation", note: str) -> str | None:
    if note:
        conversation.add(note, _PIN_ACKNOWLEDGEMENT, pinned=True)
    elif not conversation.last.pinned:
        conversation.pin(len(conversation.chat.exchanges) - 1, True)
    if conversation.exit_status is not None:
        return None
    number = len(conversation.chat.exchanges)
    return f"Pinned “{gist(conversation.last.user)}”. /unpin {number} lets it go."


@registered("/unpin", "N", "let a pin go, by its number in /context")
def _unpin(conversation: "Conversation", number: str) -> str:
    pins = [str(n) for n, exchange in enumerate(conversation.chat.exchanges, 1) if exchange.pinned]
    if number not in pins:
        raise ChatwinError(f"Pinned are: {', '.join(pins)}." if pins else "Nothing is pinned.")
    conversation.pin(int(number) - 1, False)
    return f"Unpinned exchange {number}."


@registered("/system", "[TEXT]", 'show or change the role; "" removes it')
def _system(conversation: "Conversation", role: str) -> str:
    if not role:
        return conversation.chat.options.system or "There is no role. /system TEXT gives one."
    conversation.configure(options.parse_setting("system", _unquoted(role)))
    return f"The role is now {counted(conversation.session.role_tokens, 'token')}."


@registered("/set", "[NAME VALUE]", "show the settings, or change one and keep the chat")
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


def _fetched(name: str) -> str:
    return str(catalog.obtain(_unquoted(name)).path)


@registered("/model", "[NAME]", "show the model, or switch to another and keep the chat", _fetched)
def _model(conversation: "Conversation", name: str) -> str:
    if name:
        conversation.configure({"model": name})
    file = conversation.engine.engine.file
    return f"The model is {file.name}." if name else f"{file.name} ({file.path})"


@registered("/stats", "", "show the last turn's wait and speeds")
def _stats(conversation: "Conversation", _: str) -> str:
    return conversation.last_reply.figures if conversation.last_reply else "No reply yet."


@registered("/clear", "", "start a new chat with the same role")
def _clear(conversation: "Conversation", _: str) -> str:
    old = conversation.chat
    way_back = f" /resume {old.id} goes back." if conversation.journal.holds(old) else ""
    conversation.clear()
    return f"This is a new chat.{way_back}"


@registered("/chats", "[WORDS]", "list the latest saved chats, or search them")
def _chats(conversation: "Conversation", words: str) -> str:
    chats = conversation.journal.chats
    return listing(chats.search(words)[:_CHATS_LISTED] if words else chats.recent(_CHATS_LISTED))


@registered("/resume", "ID", "reopen a saved chat")
def _resume(conversation: "Conversation", chat_id: str) -> None:
    conversation.resume(chat_id)


@registered("/export", "FILE", "write the chat as Markdown, or as JSON if FILE ends in .json")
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


@registered("/exit /bye /quit", "", "leave, as Ctrl-D does")
def _exit(conversation: "Conversation", _: str) -> None:
    conversation.exit_status = 0


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", text, re.DOTALL)
    return quoted[2] if quoted else text


def _path(typed: str) -> Path:
    """As typed, quoted, or escaped by a terminal that a file was dropped on."""
    text = _unquoted(typed.strip())
    return paths.expand(text if os.name == "nt" else re.sub(r"\\(\W)", r"\1", text))
