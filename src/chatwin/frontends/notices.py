"""The wording of events that are one line to a person."""

from chatwin import events
from chatwin.text import counted, first_words

_MOST_TITLES = 2
_STOPS = {
    "max_tokens": "The reply reached --max-tokens.",
    "interrupted": "Interrupted.",
    "full": "The reply filled the window and was stopped. --on-full slide lets it run on.",
}


def wording(event: events.Event) -> str | None:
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
            return "Recalled " + ", ".join(f"“{first_words(text, 50)}”" for text in event.texts)
        case events.Full():
            return f"The window of {event.ctx:,} tokens is full. {event.advice}"
        case events.Reply():
            return _STOPS.get(event.stop)
        case events.Reopened():
            return f"Reopened chat {event.chat}, with {counted(event.length, 'exchange')}."
        case events.Returned(replaces_last=True):
            return "/edit TEXT replaces the last message."
    return None


def banner(ready: events.Ready) -> str:
    return (
        f"{ready.model} · window {ready.ctx:,} · {ready.options.on_full} when full · "
        f"{counted(ready.threads, 'thread')} · {ready.backend}"
    )
