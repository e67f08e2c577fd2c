"""Guesses how a reply goes on from where its last tokens stood before, for one batch to verify.

A guess never changes what is written: each token is still sampled from the model's own logits,
and the guess only decides how many rows of logits are ready.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, takewhile
from operator import mul

_MATCHES = (2, 3, 4, 6, 8, 12, 20, 32)  # the lengths looked for

# The log-odds that a match goes on, fitted to replies of the starter. They grow with the log of
# its length, and more slowly for a reply's own words, which it tends to vary.
_BASE, _PER_ACCEPTANCE = -1.3, 1.3
_PER_LENGTH_OF_COPY, _PER_LENGTH_OF_ECHO = 1.4, 0.8
_ACCEPTANCE_MEMORY, _COST_MEMORY = 32, 8  # observations

# One more single token also tells whether the match holds, so a draft must do better than break
# even: by the cost of the cheapest batch, to this power.
_CAUTION = 0.35
# A reply that only quotes phrases may lose the time of two such batches, and this share of its own.
_MOST_LOST = 0.02
_LONGEST_PHRASE = 15  # tokens


class Drafter:
    def __init__(
        self, costs: Mapping[int, float], ends_turn: Callable[[int], bool], *, repeatable: bool
    ) -> None:
        """`costs` gives the batches worth decoding, by size, and their time against one token.

        Batch size changes rounding, so a repeatable reply does not revise them by the clock.
        """
        self._costs, self._ends_turn, self._repeatable = costs, ends_turn, repeatable
        cheapest = min(costs.values(), default=1)
        self._margin = cheapest**_CAUTION
        self._credit = self._allowance = 2 * cheapest  # what a draft may risk, in single tokens
        self._acceptance = 0.5  # the share of recent tokens that a match foretold
        self._single_seconds, self._dearness = 0.0, 1.0
        self._text, self._own = "", 0
        self._matched = self._source = 0

    def restart(self, tokens: Sequence[int]) -> None:
        self._text = "".join(map(chr, tokens))  # one character a token, for str.rfind
        self._own = len(tokens)
        self._matched = 0
        self._seek_longer_match()

    def add(self, token: int) -> None:
        foretold = self._matched > 0 and self._text[self._source] == chr(token)
        self._acceptance += (foretold - self._acceptance) / _ACCEPTANCE_MEMORY
        self._matched, self._source = (self._matched + 1, self._source + 1) if foretold else (0, 0)
        self._text += chr(token)
        self._credit += 1 + _MOST_LOST
        if self._matched > _LONGEST_PHRASE:  # or early misses would rule out a copy that follows
            self._credit = max(self._credit, self._allowance)
        self._seek_longer_match()

    def draft(self, at_most: int) -> list[int]:
        """Call this once for each decode."""
        affordable = {size: cost for size, cost in self._costs.items() if cost <= self._credit}
        guess = self._best_guess(at_most, affordable) if self._matched and affordable else []
        self._credit -= affordable.get(1 + len(guess), 1)
        return guess

    def _best_guess(self, at_most: int, costs: Mapping[int, float]) -> list[int]:
        following = self._text[self._source :][: min(at_most, max(costs) - 1)]
        guess = list(takewhile(lambda token: not self._ends_turn(token), map(ord, following)))
        chances = map(self._chance, range(len(guess)))
        expected = list(accumulate(accumulate(chances, mul), initial=1.0))
        gains = {n: expected[n - 1] / cost for n, cost in costs.items() if n <= len(expected)}
        gains[1] = self._margin * self._dearness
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

    def _chance(self, held: int) -> float:
        """That the next token of a guess holds, once `held` of them have."""
        per_length = _PER_LENGTH_OF_ECHO if self._source > self._own else _PER_LENGTH_OF_COPY
        acceptance = 1 - (1 - self._acceptance) * (1 - 1 / _ACCEPTANCE_MEMORY) ** held
        log_odds = _BASE + per_length * math.log(self._matched + held)
        return 1 / (1 + math.exp(-log_odds - _PER_ACCEPTANCE * acceptance))

    def _seek_longer_match(self) -> None:
        """Of equally long earlier matches of the text's end, the latest."""
        for length in _MATCHES:
            if length > self._matched:
                if (found := self._text.rfind(self._text[-length:], 0, -1)) < 0:
                    break
                self._matched, self._source = length, found + length
