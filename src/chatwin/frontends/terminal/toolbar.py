"""The line under the editor."""

from dataclasses import dataclass

from prompt_toolkit.formatted_text import StyleAndTextTuples

from chatwin import events
from chatwin.frontends.events import Event, Pending
from chatwin.text import printable


@dataclass
class Toolbar:
    ready: events.Status | None = None
    pending: int = 0
    unread: int = 0

    def update(self, event: Event) -> None:
        match event:
            case events.Status():
                self.ready, self.pending, self.unread = event, 0, 0
            case Pending():
                self.pending = event.tokens
            case events.Progress():
                self.unread = event.total - event.done

    def fragments(self, width: int) -> StyleAndTextTuples:
        if not (ready := self.ready):
            return [("class:quiet", "Loading the model…")]
        cells = 16 if width >= 70 else 6
        used = round(cells * ready.used / ready.ctx)
        typed = min(cells - used, -(-cells * self.pending // ready.ctx))
        overflows = ready.used + self.pending > ready.ctx
        pending_style = "class:overflow" if overflows else "class:pending"
        line: StyleAndTextTuples = [
            ("class:used", "█" * used),
            (pending_style, "▒" * typed),
            ("class:quiet", "░" * (cells - used - typed) + f" {ready.used:,}/{ready.ctx:,}"),
            (pending_style, f" +{self.pending:,}" if self.pending else ""),
        ]
        details = [ready.options.on_full, printable(ready.model)]
        if self.unread:
            details.insert(1, f"reading {self.unread:,}")
        rest = "".join(f" · {detail}" for detail in details)
        room = max(1, width - 1 - sum(len(fragment[1]) for fragment in line))
        return [*line, ("class:quiet", rest if len(rest) <= room else rest[: room - 1] + "…")]
