"""Ends an answer before a stop text, wherever the stream is split."""

from collections.abc import Iterable


class Stops:
    def __init__(self, texts: Iterable[str], earlier: str = "") -> None:
        """`earlier` is the answer that has been shown already, where a stop text may have begun."""
        self._texts = [text for text in texts if text]
        self._held = earlier[len(earlier) - self._unsure(earlier) :]
        self._shown = len(self._held)  # characters of what is held
        self._start = len(earlier) - len(self._held)  # of what is held, in the answer
        self.found_at: int | None = None

    def feed(self, text: str) -> str:
        """The text that is now certain to be part of the answer."""
        if self.found_at is not None:
            return ""
        held = self._held + text
        # The first to be complete wins, or the result would depend on the size of the tokens.
        if found := [(at + len(stop), at) for stop in self._texts if (at := held.find(stop)) >= 0]:
            length = min(found)[1]
            self.found_at, held = self._start + length, held[:length]
        else:
            length = len(held) - self._unsure(held)
        certain, self._held = held[self._shown : length], held[length:]
        self._start, self._shown = self._start + length, max(0, self._shown - length)
        return certain

    def finish(self) -> str:
        return self._held[self._shown :]

    def _unsure(self, text: str) -> int:
        """The length of the longest ending that more text could turn into a stop text."""
        starts = (stop[:n] for stop in self._texts for n in range(1, len(stop)))
        return max(map(len, filter(text.endswith, starts)), default=0)
