"""Speculative decoding by prompt lookup.

Where the end of a reply matches earlier text, the tokens that followed there are a draft, which
one batch verifies. A draft never changes the reply: each token is still sampled from the model's
own logits, and the draft only decides how many rows of logits are ready.

On a CPU even the smallest batch costs about three single tokens. So a draft's length comes from
the odds that its tokens are accepted, and a budget bounds what rejected drafts can lose.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, takewhile
from operator import mul

# The weights of `Match.features` in the log-odds of acceptance. `make odds` fits them.
ODDS = (-1.2, 0.9, 0.3, 2.6)

_MATCH_LENGTHS = (2, 3, 4, 6, 8, 12, 20, 32)
_HIT_RATE_MEMORY, _COST_MEMORY = 32, 8  # observations
# One more single token also tells whether the match holds, so a draft must do better than break
# even: by the cost of the cheapest batch, to this power.
_CAUTION = 0.1
# A reply that only quotes phrases may lose the time of the cheapest batch, and this share of its
# own. A longer match is a copy, on which this many of the cheapest batches may always be risked.
_MOST_LOST, _LONGEST_PHRASE, _RISKED_ON_A_COPY = 0.02, 15, 3


class Match:
    """The longest earlier occurrence of the end of the text; of equals, the latest."""

    def __init__(self) -> None:
        self._hit_rate = 0.5  # the share of recent tokens that a match predicted
        self.restart([])

    def restart(self, prompt: Sequence[int]) -> None:
        self._text = "".join(map(chr, prompt))  # one character a token, for str.rfind
        self._reply_start = len(prompt)
        self.length = self._end = 0
        self._seek_longer()

    def add(self, token: int) -> None:
        is_hit = self.following(1) == [token]
        self._hit_rate += (is_hit - self._hit_rate) / _HIT_RATE_MEMORY
        self.length, self._end = (self.length + 1, self._end + 1) if is_hit else (0, 0)
        self._text += chr(token)
        self._seek_longer()

    def following(self, count: int) -> list[int]:
        return list(map(ord, self._text[self._end : self._end + count])) if self.length else []

    def features(self, accepted: int = 0) -> tuple[float, ...]:
        """What predicts the next hit, once that many more tokens have been accepted.

        Length counts for less in the reply's own words, which a model tends to vary.
        """
        log_length, in_reply = math.log(self.length + accepted), self._end > self._reply_start
        hit_rate = 1 - (1 - self._hit_rate) * (1 - 1 / _HIT_RATE_MEMORY) ** accepted
        return 1, log_length * (not in_reply), log_length * in_reply, hit_rate

    def _seek_longer(self) -> None:
        for length in _MATCH_LENGTHS:
            if length > self.length:
                if (found := self._text.rfind(self._text[-length:], 0, -1)) < 0:
                    break
                self.length, self._end = length, found + length


class Drafter:
    def __init__(
        self,
        costs: Mapping[int, float],
        ends_turn: Callable[[int], bool],
        *,
        repeatable: bool,
        odds: Sequence[float] = ODDS,
    ) -> None:
        """`costs` gives the batches worth decoding, by size, and their time in single tokens.

        Batch size changes rounding, so a repeatable reply does not correct them by the clock.
        """
        self._costs, self._ends_turn = costs, ends_turn
        self._repeatable, self._odds = repeatable, odds
        self._cheapest = min(costs.values(), default=1)
        self._budget = self._cheapest  # what a draft may cost, in single tokens
        self._single_seconds, self._cost_correction = 0.0, 1.0
        self._match = Match()

    def restart(self, tokens: Sequence[int]) -> None:
        self._match.restart(tokens)

    def add(self, token: int) -> None:
        self._match.add(token)
        self._budget += 1 + _MOST_LOST
        if self._match.length > _LONGEST_PHRASE:
            self._budget = max(self._budget, _RISKED_ON_A_COPY * self._cheapest)

    def draft(self, at_most: int) -> list[int]:
        """Call this once for each decode."""
        costs = {size: cost for size, cost in self._costs.items() if cost <= self._budget}
        following = self._match.following(min(at_most, max(costs, default=1) - 1))
        tokens = list(takewhile(lambda token: not self._ends_turn(token), following))
        chances = map(self._chance, range(len(tokens)))
        expected = list(accumulate(accumulate(chances, mul), initial=1.0))  # tokens, by batch size
        gains = {n: expected[n - 1] / cost for n, cost in costs.items() if n <= len(expected)}
        gains[1] = self._cheapest**_CAUTION * self._cost_correction
        size = max(gains, key=gains.__getitem__)
        self._budget -= costs.get(size, 1)
        return tokens[: size - 1]

    def timed(self, tokens: int, seconds: float) -> None:
        """Learn how much more batches cost here and now than when they were measured."""
        if self._repeatable:
            return
        if tokens == 1:
            known = self._single_seconds or seconds
            self._single_seconds = known + (seconds - known) / _COST_MEMORY
        elif self._single_seconds:
            correction = seconds / self._single_seconds / self._costs[tokens]
            self._cost_correction += (correction - self._cost_correction) / _COST_MEMORY

    def _chance(self, accepted: int) -> float:
        log_odds = sum(map(mul, self._odds, self._match.features(accepted)))
        return 1 / (1 + math.exp(-log_odds))
