"""What a worker tells a front end, besides the session's own events."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from chatwin import Exchange, Message, events

Answer = Literal["yes", "no", "always", "stop"]


@dataclass(frozen=True)
class Ended:
    """The chat is over. Otherwise a request's last event is the session's `Status`."""

    status: int


@dataclass(frozen=True)
class Error:
    message: str


@dataclass(frozen=True)
class Interrupted:
    """Ctrl-C ended a wait other than a reply."""


@dataclass(frozen=True)
class Full:
    ctx: int
    advice: str


@dataclass(frozen=True)
class Reopened:
    chat: str
    exchanges: tuple[Exchange, ...]


@dataclass(frozen=True)
class Returned:
    """A message goes back to the editor."""

    message: Message
    replaces_last: bool = False


@dataclass(frozen=True)
class Copied:
    """Text for the clipboard."""

    text: str


@dataclass(frozen=True)
class Pending:
    """The size of the input that is being typed."""

    tokens: int


@dataclass(frozen=True)
class Asked:
    """The tool call that was just shown waits for the user's answer."""

    answer: Callable[[Answer], None]


Event = (
    events.Event
    | events.Status
    | events.Context
    | Ended
    | Error
    | Interrupted
    | Full
    | Reopened
    | Returned
    | Copied
    | Pending
    | Asked
)
