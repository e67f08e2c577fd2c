"""What a session tells its caller: the pieces of a reply, notices, and reports on the window."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from chatwin.chat.messages import Stop
from chatwin.options import Options


@dataclass(frozen=True)
class Text:
    """A piece of the answer."""

    text: str


@dataclass(frozen=True)
class Thinking:
    """A piece of the reasoning."""

    text: str


@dataclass(frozen=True)
class Continued:
    """The text to come goes on from this, the start of an answer that was cut short."""

    text: str


@dataclass(frozen=True)
class Dropped:
    """Whole exchanges left the window; or, with none, the oldest part of a long reply."""

    policy: Literal["slide", "reset"]
    exchanges: int
    tokens: int
    titles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recalled:
    """These passages were brought back for the model to see with the message."""

    texts: tuple[str, ...]


@dataclass(frozen=True)
class Whole:
    """All of the text is being gone through, in this many parts."""

    parts: int


@dataclass(frozen=True)
class Reply:
    """A reply is over. The `read_` figures are those of its prefill."""

    text: str
    stop: Stop
    read_tokens: int
    reply_tokens: int
    reused_tokens: int
    wait_seconds: float
    read_seconds: float
    write_seconds: float


@dataclass(frozen=True)
class Info:
    """A notice in words, such as that the chat cannot be saved."""

    text: str


@dataclass(frozen=True)
class Progress:
    """How far a long wait has come. A total of 0 ends it."""

    done: int
    total: int
    activity: str = "Reading"


Event = Text | Thinking | Continued | Dropped | Recalled | Whole | Reply | Info | Progress
Notify = Callable[[Event], None]


@dataclass(frozen=True)
class Status:
    ctx: int
    used: int
    role_tokens: int  # those of the system prompt
    slide: Literal["shift", "reread"]
    chat: str
    model: str
    threads: int
    backend: str
    options: Options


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
    """What the window holds. `text` is the tokens in the KV cache, special ones spelt out."""

    text: str
    ctx: int
    role_tokens: int
    shares: tuple[Share, ...]
    left: int
    slide: str
    on_full: str
