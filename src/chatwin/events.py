"""What a session tells its caller: the pieces of a reply, notices, and reports on the window."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from chatwin.chat import messages
from chatwin.chat.messages import Passage, Stop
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
    sources: tuple[dict[str, Any], ...]  # each has `exchange`, or `file` with `page` or `lines`

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> Recalled:
        def source(p: Passage) -> dict[str, Any]:
            if p.file is None:
                return {"exchange": p.exchange}
            place = {"page": p.page} if p.page else {"lines": [p.first_line, p.last_line]}
            return {"file": p.file, **place}

        return cls(tuple(p.text for p in passages), tuple(map(source, passages)))


@dataclass(frozen=True)
class ToolCall:
    """The model calls a tool. If its arguments are not JSON, they are the text that it wrote."""

    name: str
    arguments: Any

    @classmethod
    def of(cls, call: messages.ToolCall) -> ToolCall:
        try:
            return cls(call.name, json.loads(call.text))
        except ValueError:
            return cls(call.name, call.text)


@dataclass(frozen=True)
class ToolResult:
    name: str
    text: str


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
    calls: tuple[messages.ToolCall, ...] = ()  # for the caller to run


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


Event = (
    Text
    | Thinking
    | Continued
    | Dropped
    | Recalled
    | Whole
    | ToolCall
    | ToolResult
    | Reply
    | Info
    | Progress
)
type Notify = Callable[[Event], None]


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
    documents: dict[str, int]  # the characters of each, by name
