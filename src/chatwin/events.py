"""Everything that a front end can be told. A request's last event is `Ready` or `Ended`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from chatwin.chat.chat import Exchange, Stop
from chatwin.options import Options


@dataclass(frozen=True)
class Ready:
    ctx: int
    used: int
    role_tokens: int
    slide: Literal["shift", "reread"]
    chat: str
    model: str
    threads: int
    backend: str
    options: Options


@dataclass(frozen=True)
class Ended:
    status: int


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Thinking:
    text: str


@dataclass(frozen=True)
class TakenUp:
    """The text to come goes on from this, the start of a reply that was cut short."""

    text: str


@dataclass(frozen=True)
class Dropped:
    """Whole exchanges left the window; or, with none, the oldest part of a long reply."""

    policy: Literal["slide", "reset"]
    exchanges: int
    tokens: int
    titles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Full:
    ctx: int
    advice: str


@dataclass(frozen=True)
class Recalled:
    texts: tuple[str, ...]


@dataclass(frozen=True)
class Reply:
    text: str
    stop: Stop
    read_tokens: int
    reply_tokens: int
    reused_tokens: int
    wait_seconds: float
    read_seconds: float
    write_seconds: float

    @property
    def figures(self) -> str:
        def rate(tokens: int, seconds: float) -> str:
            return f" at {tokens / seconds:,.1f}/s" if tokens > 0 and seconds > 0 else ""

        return (
            f"Waited {self.wait_seconds:.2f} s. Reused {self.reused_tokens:,} tokens, "
            f"read {self.read_tokens:,}{rate(self.read_tokens, self.read_seconds)}, "
            f"wrote {self.reply_tokens:,}{rate(self.reply_tokens - 1, self.write_seconds)}."
        )


@dataclass(frozen=True)
class Share:
    """One exchange's part of the window."""

    number: int
    title: str
    tokens: int
    pinned: bool
    goes_next: bool


@dataclass(frozen=True)
class Context:
    text: str
    ctx: int
    role_tokens: int
    shares: tuple[Share, ...]
    left: int
    slide: str
    on_full: str


@dataclass(frozen=True)
class Info:
    text: str


@dataclass(frozen=True)
class Error:
    message: str


@dataclass(frozen=True)
class Progress:
    done: int
    total: int


@dataclass(frozen=True)
class Reopened:
    chat: str
    length: int
    latest: tuple[Exchange, ...]


@dataclass(frozen=True)
class Returned:
    """A message goes back to the editor."""

    text: str
    replaces_last: bool = False


@dataclass(frozen=True)
class Copied:
    """Text for the clipboard."""

    text: str


@dataclass(frozen=True)
class Drafted:
    tokens: int


Event = (
    Ready
    | Ended
    | Text
    | Thinking
    | TakenUp
    | Dropped
    | Full
    | Recalled
    | Reply
    | Context
    | Info
    | Error
    | Progress
    | Reopened
    | Returned
    | Copied
    | Drafted
)
Emit = Callable[[Event], None]
