"""The chat is everything said. The window is the part of it that the model sees now."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from chatwin.chat.attachments import gist
from chatwin.options import Options

Stop = Literal["end", "max_tokens", "interrupted", "full"]


@dataclass(frozen=True)
class Exchange:
    user: str
    reply: str = ""
    thinking: str = ""
    stop: Stop = "end"
    recalled: tuple[str, ...] = ()  # shown to the model with the message; not the user's words
    pinned: bool = False
    cut: int = 0  # characters at the start of a long reply that have left the window


@dataclass(frozen=True)
class Window:
    role: str | None
    date: datetime
    exchanges: tuple[Exchange, ...] = ()

    def emptied(self) -> "Window":
        return replace(self, exchanges=())


def new_id() -> str:
    return os.urandom(4).hex()


@dataclass(frozen=True)
class Chat:
    options: Options
    id: str = field(default_factory=new_id)
    # Templates that print today's date get this one, or the role would change at midnight.
    date: datetime = field(default_factory=datetime.now)
    exchanges: tuple[Exchange, ...] = ()
    start: int = 0  # earlier exchanges have left the window, unless pinned
    unanswered: str = ""  # sent, but stopped before its reply began

    @property
    def visible(self) -> list[int]:
        """The indexes of the exchanges in the window."""
        pins = [index for index in range(self.start) if self.exchanges[index].pinned]
        return [*pins, *range(self.start, len(self.exchanges))]

    @property
    def window(self) -> Window:
        shown = tuple(self.exchanges[index] for index in self.visible)
        return Window(self.options.system or None, self.date, shown)

    @property
    def title(self) -> str:
        return gist(self.exchanges[0].user if self.exchanges else self.unanswered, 60)

    def changing(self, settings: Mapping[str, Any]) -> "Chat":
        options = self.options
        if options.model and settings.get("model", options.model) != options.model:
            options = replace(options, template=None)  # it belongs to the old model
        return replace(self, options=replace(options, **settings))

    def adding(self, exchange: Exchange) -> "Chat":
        return replace(self, exchanges=(*self.exchanges, exchange), unanswered="")

    def without_last(self) -> "Chat":
        kept = self.exchanges[:-1]
        return replace(self, exchanges=kept, start=min(self.start, len(kept)))

    def pinning(self, index: int, pinned: bool) -> "Chat":
        exchanges = list(self.exchanges)
        exchanges[index] = replace(exchanges[index], pinned=pinned)
        return replace(self, exchanges=tuple(exchanges))

    def starting_at(self, start: int) -> "Chat":
        return replace(self, start=start)
