"""The line under the editor."""

from dataclasses import dataclass

from prompt_toolkit.formatted_text import StyleAndTextTuples

from chatwin import events
from chatwin.text import printable


@dataclass
class Toolbar:
    ready: events.Ready | None = None
    draft: int = 0
    unread: int = 0

    def update(self, event: events.Event) -> None:
        match event:
            case events.Ready():
                self.ready, self.draft, self.unread = event, 0, 0
            case events.Drafted():
                self.draft = event.tokens
            case events.Progress():
                self.unread = event.total - event.done

    def fragments(self, width: int) -> StyleAndTextTuples:
        if not (ready := self.ready):
            return [("class:quiet", "Loading the model…")]
        cells = 16 if width >= 70 else 6
        used = round(cells * ready.used / ready.ctx)
        drafted = min(cells - used, -(-cells * self.draft // ready.ctx))
        overflows = ready.used + self.draft > ready.ctx
        draft_style = "class:overflow" if overflows else "class:draft"
        line: StyleAndTextTuples = [
            ("class:used", "█" * used),
            (draft_style, "▒" * drafted),
            ("class:quiet", "░" * (cells - used - drafted) + f" {ready.used:,}/{ready.ctx:,}"),
            (draft_style, f" +{self.draft:,}" if self.draft else ""),
        ]
        details = [ready.options.on_full, printable(ready.model)]
        if self.unread:
            details.insert(1, f"reading {self.unread:,}")
        rest = "".join(f" · {detail}" for detail in details)
        room = max(1, width - 1 - sum(len(fragment[1]) for fragment in line))
        return [*line, ("class:quiet", rest if len(rest) <= room else rest[: room - 1] + "…")]
