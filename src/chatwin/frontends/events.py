"""What a worker tells a front end, besides the session's own events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from chatwin import Exchange, Message, events
from chatwin.text import columns

if TYPE_CHECKING:
    from chatwin import SavedChat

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


# A terminal makes more of these three than their text.


@dataclass(frozen=True)
class Table(events.Info):
    rows: Sequence[tuple[str, ...]]

    @classmethod
    def of(cls, rows: Sequence[tuple[str, ...]]) -> Table:
        return cls(columns(rows), rows)


@dataclass(frozen=True)
class Offered(events.Info):
    """Saved chats, for the user to pick one."""

    chats: Sequence[SavedChat]


@dataclass(frozen=True)
class Transcript(events.Info):
    entries: Sequence[Entry]

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Transcript:
        return cls("\n\n".join(entry.text for entry in entries), entries)


@dataclass(frozen=True)
class Entry:
    """One exchange of a transcript."""

    heading: str
    question: str
    steps: tuple[str, ...]
    reply: str

    @property
    def text(self) -> str:
        return "\n".join([f"[{self.heading}]", f"> {self.question}", *self.steps, self.reply])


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
