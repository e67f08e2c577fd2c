"""Guesses how a reply goes on from where its last tokens stood before, for one batch to verify.

A guess never changes what is written: each token is still sampled from the model's own logits,
and the guess only decides how many rows of logits are ready.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, takewhile
from operator import mul

import numpy as np

# After a match of at least this many tokens, the chance that the next one is copied too.
_FIRST_ODDS = {3: 0.5, 5: 0.7, 8: 0.85, 12: 0.93, 20: 0.96, 32: 0.98}
_MATCHES = tuple(_FIRST_ODDS)
_ODDS_MEMORY = 24  # observations
_COST_MEMORY = 8
_MARGIN = 1.05  # the odds are rough, so a draft must promise more than to break even


class Drafter:
    def __init__(
        self, costs: Mapping[int, float], ends_turn: Callable[[int], bool], *, repeatable: bool
    ) -> None:
        """`costs` gives a decode's time by its number of tokens, against a single one.

        Batch size changes rounding, so a repeatable reply does not revise them by the clock.
        """
        self._ends_turn, self._repeatable = ends_turn, repeatable
        self._odds = list(_FIRST_ODDS.values())
        sizes = range(4, max(costs) + 1, 2)  # the kernels work on pairs
        between = np.interp(sizes, list(costs), list(costs.values()))
        self._costs: dict[int, float] = dict(zip(sizes, between.tolist(), strict=True))
        self._single_seconds, self._dearness = 0.0, 1.0
        self.restart([])

    def restart(self, tokens: Sequence[int]) -> None:
        self._text = "".join(map(chr, tokens))  # one character a token, for str.rfind
        self._matched, self._source = self._find()

    def add(self, token: int) -> None:
        going_on = 0, 0
        if self._matched:
            level = _level(self._matched)
            if right := self._text[self._source] == chr(token):
                going_on = self._matched + 1, self._source + 1
            self._odds[level] += (right - self._odds[level]) / _ODDS_MEMORY
        self._text += chr(token)
        self._matched, self._source = max(going_on, self._find(), key=lambda match: match[0])

    def draft(self, at_most: int) -> list[int]:
        if not (self._matched and self._costs):
            return []
        following = self._text[self._source :][: min(at_most, max(self._costs) - 1)]
        guess = list(takewhile(lambda token: not self._ends_turn(token), map(ord, following)))
        odds = (self._odds[_level(self._matched + n)] for n in range(len(guess)))
        expected = list(accumulate(accumulate(odds, mul), initial=1.0))
        gains = {n: expected[n - 1] / cost for n, cost in self._costs.items() if n <= len(expected)}
        gains[1] = _MARGIN * self._dearness
        return guess[: max(gains, key=gains.__getitem__) - 1]

    def timed(self, tokens: int, seconds: float) -> None:
        """Learn how much dearer batches are here and now than when their costs were measured."""
        if self._repeatable:
            return
        if tokens == 1:
            known = self._single_seconds or seconds
            self._single_seconds = known + (seconds - known) / _COST_MEMORY
        elif self._single_seconds:
            dearness = seconds / self._single_seconds / self._costs[tokens]
            self._dearness += (dearness - self._dearness) / _COST_MEMORY

    def _find(self) -> tuple[int, int]:
        """The latest of the longest earlier matches of the text's end: its length and its end."""
        match = 0, 0
        for length in _MATCHES:
            if (found := self._text.rfind(self._text[-length:], 0, -1)) < 0:
                break
            match = length, found + length
        return match


def _level(matched: int) -> int:
    return bisect_right(_MATCHES, matched) - 1
