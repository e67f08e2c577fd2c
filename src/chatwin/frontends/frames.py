"""Passes a reply on in frames, since each time a front end wakes, the model loses a core."""

import math
import time
from collections.abc import Callable
from itertools import groupby

from chatwin.events import Text, Thinking
from chatwin.frontends.events import Event

_FRAME = 1 / 25  # seconds


class Frames:
    def __init__(self, show: Callable[[Event], None]) -> None:
        self._show = show
        self._held: list[Text | Thinking] = []
        self._shown_at = -math.inf

    def add(self, event: Event) -> None:
        if not isinstance(event, Text | Thinking):
            self._flush()
            self._show(event)
            return
        self._held.append(event)
        if time.perf_counter() - self._shown_at >= _FRAME:
            self._flush()

    def _flush(self) -> None:
        for kind, pieces in groupby(self._held, type):
            self._show(kind("".join(piece.text for piece in pieces)))
            self._shown_at = time.perf_counter()
        self._held.clear()
