"""Passes a reply on in frames, since each time a front end wakes, the model loses a core."""

import math
import time
from itertools import groupby

from chatwin.events import Emit, Text, Thinking

_FRAME = 1 / 25  # seconds


class Frames:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._held: list[Text | Thinking] = []
        self._shown_at = -math.inf

    def add(self, pieces: list[Text | Thinking]) -> None:
        self._held += pieces

    def show_if_due(self) -> None:
        if time.perf_counter() - self._shown_at >= _FRAME:
            self.show()

    def show(self) -> None:
        for kind, pieces in groupby(self._held, type):
            self._emit(kind("".join(piece.text for piece in pieces)))
            self._shown_at = time.perf_counter()
        self._held.clear()
