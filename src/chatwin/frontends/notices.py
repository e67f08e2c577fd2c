"""The wording of events that are one line to a person."""

import json
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from chatwin import events
from chatwin.advice import Advice
from chatwin.frontends.events import Event, Full, Interrupted, Reopened, Returned
from chatwin.text import columns, counted, first_words, one_line

if TYPE_CHECKING:
    from chatwin import SavedChat

_MOST_TITLES = 2
_STOPS = {
    "max_tokens": Advice(
        "The reply reached its length limit, which {max_tokens} changes.", max_tokens="N"
    ),
    "interrupted": "Interrupted.",
    "max_steps": Advice(
        "The model reached its limit of tool calls, which {max_steps} changes.", max_steps="N"
    ),
    "repetition": "The reply was stopped, as it kept repeating itself.",
    "full": "The reply filled the window and was stopped. "
    + Advice("{on_full} lets it run on.", on_full="slide"),
}
_WHEN_FULL = {
    "slide": "the oldest messages leave it",
    "reset": "all messages leave it",
    "exit": "the chat ends",
}


def wording(event: Event) -> str | None:
    match event:
        case events.Dropped(exchanges=0):
            start = counted(event.tokens, "token")
            return f"To make room, the model no longer sees the first {start} of this reply."
        case events.Dropped():
            why = "To make room," if event.policy == "slide" else "The window was emptied, so"
            named = ", ".join(f"“{title}”" for title in event.titles[:_MOST_TITLES])
            if others := len(event.titles[_MOST_TITLES:]):
                named += f" and {others:,} more"
            return sentence(f"{why} the model no longer sees {named}")
        case events.Recalled():
            return _recalled(event)
        case events.Whole():
            return f"Reading all of it, in {counted(event.parts, 'part')}."
        case events.ToolCall():
            # Nothing in the arguments may hide from the user who is to approve them.
            arguments = json.dumps(event.arguments, ensure_ascii=False)
            return (
                f"Calling {event.name} {arguments if arguments.isprintable() else ascii(arguments)}"
            )
        case events.ToolResult():
            return f"{event.name} gave: {first_words(event.text, 200)}"
        case Full():
            return f"The window of {event.ctx:,} tokens is full. {event.advice}"
        case events.Reply():
            return _STOPS.get(event.stop)
        case Interrupted():
            return _STOPS["interrupted"]
        case Reopened():
            return f"Reopened chat {event.chat}, with {counted(len(event.exchanges), 'exchange')}."
        case Returned(replaces_last=True):
            return "/edit TEXT replaces the last message."
    return None


def sentence(text: str) -> str:
    """With a full stop, unless it ends in a quotation that has its own."""
    return text if text.endswith((".”", "?”", "!”", "…”")) else f"{text}."


def _recalled(event: events.Recalled) -> str:
    quoted, places = [], dict[tuple[str, str], list[str]]()
    for text, source in zip(event.texts, event.sources, strict=True):
        if "file" not in source:
            quoted.append(f"“{first_words(text, 50)}”")
        else:
            lines = "-".join(map(str, dict.fromkeys(source.get("lines", []))))
            unit, place = ("line", lines) if lines else ("page", str(source["page"]))
            places.setdefault((unit, source["file"]), []).append(place)
    files = "; ".join(f"{_places(unit, p)} of {name}" for (unit, name), p in places.items())
    reminded = sentence(f"Reminded the model of {', '.join(quoted)}") if quoted else ""
    if not files:
        return reminded
    whole = Advice("{whole} reads it all.", in_chat="/whole reads it all.", whole=True)
    return f"{reminded} The model was shown only {files}. ".lstrip() + whole


def _places(unit: str, places: list[str]) -> str:
    *others, last = dict.fromkeys(places)
    if others:
        return f"{unit}s {', '.join(others)} and {last}"
    return f"{unit}s {last}" if "-" in last else f"{unit} {last}"


def banner(ready: events.Status) -> str:
    return (
        f"{ready.model} · window of {ready.ctx:,} tokens · {counted(ready.threads, 'thread')} · "
        f"{ready.backend}"
    )


def window(on_full: str) -> str:
    return f"The window is what the model sees; when full, {_WHEN_FULL[on_full]}."


def figures(reply: events.Reply) -> str:
    def rate(tokens: int, seconds: float) -> str:
        return f" ({tokens / seconds:,.1f} a second)" if tokens > 0 and seconds > 0 else ""

    return (
        f"The reply began after {reply.wait_seconds:.2f} s. The model read "
        f"{counted(reply.read_tokens, 'new token')}{rate(reply.read_tokens, reply.read_seconds)}, "
        f"had read {reply.reused_tokens:,} before, and wrote "
        f"{reply.reply_tokens:,}{rate(reply.reply_tokens - 1, reply.write_seconds)}."
    )


def when(chat: SavedChat) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(chat.updated))


def chat_rows(chats: Sequence[SavedChat]) -> list[tuple[str, ...]]:
    rows = [(chat.id, when(chat), str(chat.length), one_line(chat.title)) for chat in chats]
    return [("ID", "UPDATED", "EXCHANGES", "TITLE"), *rows]


def listing(chats: Sequence[SavedChat]) -> str:
    return columns(chat_rows(chats)) if chats else "No chats found."
