"""The only writer of a context, and the record of exactly which tokens it holds.

A slide, a reset, an undo, a new role, a draft and a rewritten history are all one `sync`: keep
what still matches, rewind the rest and read what is new. `evict` only saves `sync` some reading.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chatwin.engine.matching import Spelling, align, evicted_span
from chatwin.llama.context import Context, State, attended

_SMALL_BATCH = 8  # over too soon to need aborting
_FULL_SPEED_BATCH = 32  # a batch of 8 can cost twice as much a token
_RECENT_CHECKPOINTS = 3
_SOON_FILLED = 48  # tokens; a hole that these would fill is not worth closing
_WORTH_WATCHING = 0.5  # seconds
_SLOWISH = 0.01  # seconds a token, until one has been timed


@dataclass(frozen=True)
class Pace:
    """How a read may be watched and cut short."""

    cancelled: Callable[[], bool] = lambda: False
    progress: Callable[[int, int], None] = lambda done, total: None
    seconds: float | None = None  # read one batch, about this long if that is no waste, and return


@dataclass(frozen=True)
class Contents:
    tokens: list[int]
    unshifted: int
    state: State


class Cache:
    def __init__(self, context: Context, spelling: Spelling, *, shift: bool, packs: bool) -> None:
        """`packs`: close the holes that slides leave, which takes a brief copy of the cache."""
        self.context, self.can_shift = context, shift
        self.tokens: list[int] = []
        self.restart_tally()
        self.seconds_per_token = 0.0
        self.rewinds_freely = not context.model.is_recurrent
        self.needs_checkpoints = context.model.is_recurrent or context.model.attention_span > 0
        self._spelling = spelling
        self._packs = packs and not self.needs_checkpoints  # their copies leave cells out
        self._extent = 0  # cells up to the highest in use, holes included
        self._checkpoints: dict[int, State] = {}
        self._shifted_from: int | None = None  # tokens from here on still reflect evicted text
        self._shift_pending = False
        self._has_logits = False

    def restart_tally(self) -> None:
        self.tokens_reused = len(self.tokens)  # those that are still here, and were not read since
        self.tokens_read, self.seconds_read = 0, 0.0

    def size_for(self, target: list[int]) -> int:
        """How many tokens the cache would hold after `sync(target)`."""
        kept, covered = align(self.tokens, target, self._spelling)
        return kept + len(target) - covered

    def missing(self, target: list[int]) -> int:
        return len(target) - align(self.tokens, target, self._spelling)[1]

    def sync(
        self,
        target: list[int],
        pace: Pace = Pace(),
        *,
        logits: bool = False,
        landmarks: Sequence[int] = (),
    ) -> bool:
        """Hold `target`, or as much as fits. False if the pace ended the read early.

        `landmarks` are lengths of `target` that a later sync is likely to rewind to.
        """
        kept, covered = align(self.tokens, target, self._spelling)
        wanted = (self.tokens[:kept] + target[covered:])[: self.context.size]
        stops = [self.size_for(target[:length]) for length in landmarks]
        if logits and kept == len(wanted) and not (self._has_logits and kept == len(self.tokens)):
            kept -= 1  # only a decode gives logits
        self.rewind(kept)

        first = len(self.tokens)
        is_slow = (len(wanted) - first) * (self.seconds_per_token or _SLOWISH) > _WORTH_WATCHING
        while (done := len(self.tokens)) < len(wanted):
            if done in stops:
                self._checkpoint()
            if pace.cancelled() or (pace.seconds and done > first):
                return False
            if is_slow:
                pace.progress(done - first, len(wanted) - first)
            end = min([done + self._batch_size(pace), *(stop for stop in stops if stop > done)])
            if not self._read(wanted[done:end], pace):
                return False
        if done in stops:
            self._checkpoint()
        return True

    def evict(self, before: list[int], after: list[int]) -> None:
        """Where the model allows, close the gap between two renderings of a sliding window."""
        span = self.can_shift and evicted_span(self.tokens, before, after, self._spelling)
        if not span or span.stop == len(self.tokens):
            return
        self.context.remove(span.start, span.stop)
        self.context.shift(span.stop, -len(span))
        del self.tokens[span.start : span.stop]
        self.tokens_reused -= len(range(self.tokens_reused)[span.start : span.stop])
        self._forget_after(span.start)
        self._shifted_from = min(span.start, self._unshifted)
        self._shift_pending = True
        if not self._sees_enough(len(self.tokens)):
            self._restore(span.start)

    def append(self, tokens: list[int], pace: Pace = Pace()) -> bool:
        """Decode reply tokens, with logits for each. False if cancelled, and none was added."""
        assert len(self.tokens) + len(tokens) <= self.context.size, "no room was made"
        return self._decode(tokens, pace, all_logits=True)

    def rewind(self, length: int) -> None:
        """Keep at most `length` tokens: fewer if the model's memory cannot stop just there."""
        if length >= len(self.tokens):
            return
        if self.rewinds_freely and self._sees_enough(length):
            self._truncate(length)
        else:
            self._restore(length)

    def drop_shifted(self) -> None:
        """Leave no trace of evicted text."""
        self.rewind(self._unshifted)

    def export(self) -> Contents:
        if self._shift_pending:  # a state saved now would have new positions and old keys
            self.sync(list(self.tokens), logits=True)
        return Contents(list(self.tokens), self._unshifted, self.context.save())

    def adopt(self, contents: Contents) -> None:
        """Take on what was exported from a like context, or failing that be empty."""
        self._truncate(0)
        size = len(contents.tokens)
        fits = 0 < size <= self.context.size
        if fits and self.context.load(contents.state) and self.context.positions().stop == size:
            self.tokens = list(contents.tokens)
            self.tokens_reused = self._extent = size
            self._shifted_from = contents.unshifted if contents.unshifted < size else None
        else:
            self._truncate(0)

    @property
    def _unshifted(self) -> int:
        return len(self.tokens) if self._shifted_from is None else self._shifted_from

    def _batch_size(self, pace: Pace) -> int:
        size = self.context.batch
        if pace.seconds:
            timely = pace.seconds / self.seconds_per_token if self.seconds_per_token else 0
            size = min(size, max(_FULL_SPEED_BATCH, int(timely) // _SMALL_BATCH * _SMALL_BATCH))
        return min(size, _SMALL_BATCH) if self._shift_pending else size  # it cannot be aborted

    def _read(self, tokens: list[int], pace: Pace) -> bool:
        began, is_typical = time.perf_counter(), not self._shift_pending
        if not self._decode(tokens, pace):
            return False
        seconds = time.perf_counter() - began
        if not self.seconds_per_token or (len(tokens) >= _SMALL_BATCH and is_typical):
            self.seconds_per_token = seconds / len(tokens)
        self.seconds_read += seconds
        self.tokens_read += len(tokens)
        return True

    def _decode(self, tokens: list[int], pace: Pace, *, all_logits: bool = False) -> bool:
        # An aborted shift would leave some layers turned and others not.
        abort = pace.cancelled if len(tokens) > _SMALL_BATCH and not self._shift_pending else None
        if not self.context.decode(tokens, all_logits=all_logits, abort=abort):
            if self.rewinds_freely:
                self._truncate(len(self.tokens))
            else:  # recurrent state is spoilt half-way through the layers
                self._restore(len(self.tokens))
            return False
        self.tokens += tokens
        self._has_logits, self._shift_pending = True, False
        self._extent = max(self._extent, len(self.tokens))
        if self._packs and attended(self._extent) > attended(len(self.tokens) + _SOON_FILLED):
            self.context.pack()
            self._extent = len(self.tokens)
        return True

    def _sees_enough(self, length: int) -> bool:
        """Sliding-window layers overwrite old cells, which a shorter sequence may need again."""
        span = self.context.model.attention_span
        return not span or self.context.positions().start <= max(0, length - span)

    def _checkpoint(self) -> None:
        length = len(self.tokens)
        if length and length not in self._checkpoints and not self._shift_pending:
            self._checkpoints[length] = self.context.save(partial=True)
            for old in sorted(self._checkpoints)[1:-_RECENT_CHECKPOINTS]:  # the first is the role's
                del self._checkpoints[old]

    def _restore(self, at_most: int) -> None:
        length = max((known for known in self._checkpoints if known <= at_most), default=0)
        restored = length and self.context.load(self._checkpoints[length], partial=True)
        self._truncate(length if restored else 0)

    def _truncate(self, length: int) -> None:
        if length:
            self.context.remove(length)
        else:
            self.context.clear()
        del self.tokens[length:]
        self.tokens_reused = min(self.tokens_reused, length)
        self._forget_after(length)
        if self._unshifted >= length:  # what is left has never moved, so it has no holes
            self._shifted_from, self._extent = None, length

    def _forget_after(self, length: int) -> None:
        self._checkpoints = {n: state for n, state in self._checkpoints.items() if n <= length}
        self._has_logits = False
