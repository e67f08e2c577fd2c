"""Telling a command from a message, and finding what runs it."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from chatwin import ChatwinError, events
from chatwin.errors import did_you_mean
from chatwin.files import require_unicode
from chatwin.frontends.commands import peers
from chatwin.frontends.events import Event
from chatwin.text import first_words

if TYPE_CHECKING:  # the editor lists the commands before llama.cpp has loaded
    from chatwin import Session

Handler = Callable[["Session", str], str | Iterable[Event]]

_COMMAND = re.compile(r"(/(?:[A-Za-z][\w-]*|\?))(?:\s+(.*))?", re.DOTALL)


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


def run(session: Session, line: str) -> Iterable[Event]:
    found = _COMMAND.fullmatch(require_unicode(line).strip())
    name, argument = (found[1], found[2] or "") if found else (first_words(line), "")
    if not (command := named(name)):
        raise ChatwinError(f"There is no command {name}. {_instead_of(name)}")
    is_optional = command.argument.endswith("]")
    if not is_optional and bool(argument) != bool(command.argument):
        raise ChatwinError(f"Use it like this: {command.usage}")
    answer = command.run(session, argument)
    return [events.Info(answer)] if isinstance(answer, str) else answer


def _instead_of(name: str) -> str:
    ours = (name for command in COMMANDS for name in command.names)
    return peers.advice(name) or did_you_mean(name, ours).strip() or "/help lists them."


def registered(names: str, argument: str, summary: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        COMMANDS.append(Command(names.split(), argument, summary, handler))
        return handler

    return register
