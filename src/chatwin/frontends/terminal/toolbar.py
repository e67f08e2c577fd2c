"""The line under the editor."""

from dataclasses import dataclass

from prompt_toolkit.formatted_text import StyleAndTextTuples

from chatwin import events
from chatwin.frontends import commands
from chatwin.frontends.commands import peers
from chatwin.frontends.events import Event, Pending
from chatwin.text import printable

_WHEN_FULL = {"reset": "empties when full", "exit": "ends when full"}


@dataclass
class Toolbar:
    ready: events.Status | None = None
    pending: int = 0
    progress: events.Progress | None = None

    def update(self, event: Event) -> None:
        match event:
            case events.Status():
                self.ready, self.pending, self.progress = event, 0, None
            case Pending():
                self.pending = event.tokens
            case events.Progress():
                self.progress = event if event.done < event.total else None

    def fragments(self, width: int, draft: str) -> StyleAndTextTuples:
        if (meant := peers.meant(draft)) and (commands.named(meant) or peers.advice(meant)):
            return [("class:pending", f"This would go to the model. Try {meant}.")]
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
            ("class:quiet", "░" * (cells - used - typed) + f" {ready.used:,}/{ready.ctx:,} tokens"),
            (pending_style, f" +{self.pending:,}" if self.pending else ""),
        ]
        progress = self.progress
        details = [
            progress and f"getting ready, {progress.done / progress.total:.0%}",
            _WHEN_FULL.get(ready.options.on_full),
            printable(ready.model),
        ]
        rest = "".join(f" · {detail}" for detail in details if detail)
        room = max(1, width - 1 - sum(len(fragment[1]) for fragment in line))
        return [*line, ("class:quiet", rest if len(rest) <= room else rest[: room - 1] + "…")]
