"""The wording of events that are one line to a person."""

import json
import time
from typing import TYPE_CHECKING

from chatwin import events
from chatwin.frontends.events import Event, Full, Interrupted, Reopened, Returned
from chatwin.text import columns, counted, first_words

if TYPE_CHECKING:
    from chatwin import SavedChat

_MOST_TITLES = 2
_STOPS = {
    "max_tokens": "The reply reached --max-tokens.",
    "interrupted": "Interrupted.",
    "max_steps": "The model reached --max-steps.",
    "repetition": "The reply was stopped, as it kept repeating itself.",
    "full": "The reply filled the window and was stopped. --on-full slide lets it run on.",
}


def wording(event: Event) -> str | None:
    match event:
        case events.Dropped(exchanges=0):
            return f"Slid: the reply's first {counted(event.tokens, 'token')} left the window."
        case events.Dropped():
            verb = "Slid" if event.policy == "slide" else "Reset"
            named = ", ".join(f"“{title}”" for title in event.titles[:_MOST_TITLES])
            if others := len(event.titles[_MOST_TITLES:]):
                named += f" and {others:,} more"
            return f"{verb}: {named} left the window ({counted(event.tokens, 'token')})."
        case events.Recalled():
            return _recalled(event)
        case events.Whole():
            return f"Going through it from start to end, in {counted(event.parts, 'part')}."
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


def _recalled(event: events.Recalled) -> str:
    quoted, places = [], dict[str, list[str]]()
    for text, source in zip(event.texts, event.sources, strict=True):
        if "file" not in source:
            quoted.append(f"“{first_words(text, 50)}”")
        else:
            lines = "-".join(map(str, dict.fromkeys(source.get("lines", []))))
            place = f"lines {lines}" if lines else f"page {source['page']}"
            places.setdefault(source["file"], []).append(place)
    files = "; ".join(f"{name}, {', '.join(dict.fromkeys(p))}" for name, p in places.items())
    found = f"Searched, and used only {files}. /whole reads it all." if files else ""
    return " ".join(filter(None, ["Recalled " + ", ".join(quoted) if quoted else "", found]))


def banner(ready: events.Status) -> str:
    return (
        f"{ready.model} · window {ready.ctx:,} · {ready.options.on_full} when full · "
        f"{counted(ready.threads, 'thread')} · {ready.backend}"
    )


def figures(reply: events.Reply) -> str:
    def rate(tokens: int, seconds: float) -> str:
        return f" at {tokens / seconds:,.1f}/s" if tokens > 0 and seconds > 0 else ""

    return (
        f"Waited {reply.wait_seconds:.2f} s. Reused {reply.reused_tokens:,} tokens, "
        f"read {reply.read_tokens:,}{rate(reply.read_tokens, reply.read_seconds)}, "
        f"wrote {reply.reply_tokens:,}{rate(reply.reply_tokens - 1, reply.write_seconds)}."
    )


def listing(chats: "list[SavedChat]") -> str:
    rows = [
        (c.id, time.strftime("%Y-%m-%d %H:%M", time.localtime(c.updated)), str(c.length), c.title)
        for c in chats
    ]
    return columns([("ID", "UPDATED", "TURNS", "TITLE"), *rows]) if rows else "No chats found."
