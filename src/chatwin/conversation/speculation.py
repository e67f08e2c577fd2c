"""Guesses how a reply goes on from where its last tokens stood before, for one batch to verify.

A guess never changes what is written: each token is still sampled from the model's own logits,
and the guess only decides how many rows of logits are ready.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import mul

# After a match of at least this many tokens, the chance that the next one is copied too.
_FIRST_ODDS = {3: 0.4, 5: 0.6, 8: 0.8, 12: 0.9, 20: 0.95, 32: 0.97}
_MATCHES = tuple(_FIRST_ODDS)
_ODDS_MEMORY = 24  # observations
_COST_MEMORY = 4
_MARGIN = 1.15  # the odds are rough, so a draft must promise more than to break even


class Drafter:
    def __init__(self, costs: Mapping[int, float], *, repeatable: bool) -> None:
        """`costs` gives a decode's time by its number of tokens, against a single one.

        Batch size changes rounding, so a repeatable reply does not revise them by the clock.
        """
        self._repeatable = repeatable
        self._odds = list(_FIRST_ODDS.values())
        self._costs = dict(costs)
        self._single_seconds = 0.0
        self.restart([])

    def restart(self, tokens: Sequence[int]) -> None:
        self._text = "".join(map(chr, tokens))  # one character a token, for str.rfind
        self._find()

    def add(self, token: int) -> None:
        if self._matched:
            level = _level(self._matched)
            right = self._text[self._source] == chr(token)
            self._odds[level] += (right - self._odds[level]) / _ODDS_MEMORY
        self._text += chr(token)
        self._find()

    def draft(self, at_most: int) -> list[int]:
        if not self._matched:
            return []
        guess = self._text[self._source :][: min(at_most, max(self._costs) - 1)]
        odds = (self._odds[_level(self._matched + n)] for n in range(len(guess)))
        expected = list(accumulate(accumulate(odds, mul), initial=1.0))
        gains = {n: expected[n - 1] / cost for n, cost in self._costs.items() if n <= len(expected)}
        gains[1] = _MARGIN
        return list(map(ord, guess[: max(gains, key=gains.__getitem__) - 1]))

    def timed(self, tokens: int, seconds: float) -> None:
        if self._repeatable:
            return
        if tokens == 1:
            known = self._single_seconds or seconds
            self._single_seconds = known + (seconds - known) / _COST_MEMORY
        elif self._single_seconds:
            cost = seconds / self._single_seconds
            self._costs[tokens] += (cost - self._costs[tokens]) / _COST_MEMORY

    def _find(self) -> None:
        """The latest of the longest earlier matches of the text's end."""
        self._matched = self._source = 0
        for length in _MATCHES:
            if (found := self._text.rfind(self._text[-length:], 0, -1)) < 0:
                break
            self._matched, self._source = length, found + length


def _level(matched: int) -> int:
    return bisect_right(_MATCHES, matched) - 1
