"""The chat is everything said. The window is the part of it that the model sees now."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from chatwin.chat.messages import Exchange
from chatwin.options import Options

_FORK = " (fork)"


@dataclass(frozen=True)
class Window:
    system: str | None
    date: datetime
    exchanges: tuple[Exchange, ...] = ()
    tools: tuple[str, ...] = ()  # OpenAI-style definitions, as JSON

    def emptied(self) -> Window:
        return replace(self, exchanges=())


def new_id() -> str:
    return os.urandom(4).hex()


@dataclass(frozen=True)
class Chat:
    options: Options
    id: str = field(default_factory=new_id)
    # Templates that print today's date get this one, or the prompt would change at midnight.
    date: datetime = field(default_factory=datetime.now)
    exchanges: tuple[Exchange, ...] = ()
    start: int = 0  # earlier exchanges have left the window, unless pinned
    pins: frozenset[int] = frozenset()
    unanswered: Exchange | None = None  # sent, but stopped before its reply began
    name: str = ""  # the title that the user gave it
    tools: tuple[str, ...] = field(default=(), compare=False)  # the session's; never saved
    parent: str = field(default="", compare=False)  # the id of the chat that it was forked from

    @property
    def visible(self) -> list[int]:
        """The indexes of the exchanges in the window."""
        old_pins = sorted(index for index in self.pins if index < self.start)
        return [*old_pins, *range(self.start, len(self.exchanges))]

    @property
    def window(self) -> Window:
        shown = tuple(self.exchanges[index] for index in self.visible)
        return Window(self.options.system or None, self.date, shown, self.tools)

    @property
    def everything(self) -> tuple[Exchange, ...]:
        return (*self.exchanges, self.unanswered) if self.unanswered else self.exchanges

    @property
    def title(self) -> str:
        return self.name or (self.everything[0].question.gist(60) if self.everything else "")

    def changing(self, settings: Mapping[str, Any]) -> Chat:
        return replace(self, options=replace(self.options, **settings))

    def reopened(self, options: Options) -> Chat:
        """With its own options, and with `options` for those that belong to a session."""
        return replace(self, options=replace(options, **self.options.of_chat()))

    def adding(self, exchange: Exchange, *, pinned: bool = False) -> Chat:
        longer = replace(self, exchanges=(*self.exchanges, exchange), unanswered=None)
        return longer.pinning(len(self.exchanges), pinned)

    def up_to(self, length: int) -> Chat:
        pins = frozenset(index for index in self.pins if index < length)
        kept = self.exchanges[:length]
        return replace(self, exchanges=kept, start=min(self.start, length), pins=pins)

    def without_last(self) -> Chat:
        return self.up_to(len(self.exchanges) - 1)

    def forked(self) -> Chat:
        name = self.name and self.name.removesuffix(_FORK) + _FORK
        return replace(self, id=new_id(), parent=self.id, unanswered=None, name=name)

    def pinning(self, index: int, pinned: bool) -> Chat:
        return replace(self, pins=self.pins | {index} if pinned else self.pins - {index})

    def starting_at(self, start: int) -> Chat:
        return replace(self, start=start)
