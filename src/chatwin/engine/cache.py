"""The only writer of a context, and the record of exactly which tokens it holds.

A slide, a reset, an undo, a new system prompt, pending input and a rewritten history are all one
`sync`: keep what still matches, rewind the rest and prefill what is new. `evict` only saves `sync`
some prefill. Whatever fails, `tokens` is what the context holds, which at worst is nothing.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from chatwin.engine import router
from chatwin.engine.matching import Spelling, align, evicted_span
from chatwin.engine.router import FULL_TILE, Router
from chatwin.engine.shift import Shift
from chatwin.engine.vision import Vision
from chatwin.errors import Cancelled, never
from chatwin.llama.context import Context, State, attended
from chatwin.prompt import runs

_SMALL_BATCH = 8  # too quick to need aborting
_FULL_SPEED_BATCH = 32  # a batch of 8 can cost twice as much a token
_RECENT_CHECKPOINTS = 3
_SOON_FILLED = 48  # tokens; a hole that these would fill is not worth closing
_WORTH_WATCHING = 0.5  # seconds
_SLOWISH = 0.01  # seconds a token, until one has been timed


@dataclass(frozen=True)
class Control:
    """How a prefill may be watched and cut short."""

    cancelled: Callable[[], bool] = never
    progress: Callable[[int, int], None] = lambda done, total: None
    seconds: float | None = None  # prefill one batch, of about this long, and return


@dataclass(frozen=True)
class Contents:
    tokens: list[int]
    unshifted: int
    state: State
    embeddings: dict[int, NDArray[np.float32]] = field(default_factory=dict)  # of its images


class Cache:
    def __init__(
        self,
        context: Context,
        spelling: Spelling,
        *,
        shift: Shift | None,
        packs: bool,
        router: Router | None = None,
        reopen: Callable[[Callable[[], bool]], Context] | None = None,
        vision: Vision | None = None,
    ) -> None:
        """`packs`: close the holes that slides leave, which takes a brief copy of the cache.

        `reopen` gives a context in place of one that has lost a worker.
        """
        self.context, self.can_shift = context, shift is not None
        self.tokens: list[int] = []
        self.restart_tally()
        self.seconds_per_token = 0.0
        self.rewinds_freely = not context.model.is_recurrent
        self.needs_checkpoints = context.model.is_recurrent or context.model.attention_span > 0
        self._spelling, self._shift, self._router = spelling, shift or Shift(), router
        self._packs = packs and not self.needs_checkpoints  # their saved states omit cells
        self._reopen, self._vision = reopen, vision
        self._extent = 0  # cells up to the highest in use, holes included
        self._checkpoints: dict[int, State] = {}
        self._shifted_from: int | None = None  # tokens from here on still reflect evicted text
        self._pending_from: int | None = None  # keys from here on await their rotation
        self._has_logits = False

    def restart_tally(self) -> None:
        self.tokens_reused = len(self.tokens)  # still here, and not prefilled since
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
        control: Control = Control(),
        *,
        logits: bool = False,
        checkpoints: Sequence[int] = (),
    ) -> bool:
        """Hold `target`, or as much as fits. False if the control ended the prefill early.

        `checkpoints` are lengths of `target` that a later sync may rewind to.
        """
        if self._is_lost and not self._recover(control):
            return False
        kept, covered = align(self.tokens, target, self._spelling)
        wanted = self.tokens[:kept] + target[covered:]
        del wanted[runs.whole(wanted, self.context.size) :]
        stops = [self.size_for(target[:length]) for length in checkpoints]
        if logits and kept == len(wanted) and not (self._has_logits and kept == len(self.tokens)):
            kept -= 1  # only a decode gives logits
        self.rewind(kept)

        first = len(self.tokens)
        if first < len(wanted) and not self._route(Router.prefill, len(wanted) - first, control):
            return False
        is_slow = (len(wanted) - first) * (self.seconds_per_token or _SLOWISH) > _WORTH_WATCHING
        is_slow = is_slow or any(map(runs.is_head, wanted[first:]))
        while (done := len(self.tokens)) < len(wanted):
            if done in stops:
                self._checkpoint()
            if control.cancelled() or (control.seconds and done > first):
                return False
            if is_slow:
                control.progress(done - first, len(wanted) - first)
            size = self._batch_size(control)
            if size >= 2 * FULL_TILE and 0 < len(wanted) - done - size < FULL_TILE:
                size -= FULL_TILE  # so that the last batch is not a slow, small one
            end = min([done + size, *(stop for stop in stops if stop > done)])
            if not self._prefill(wanted[done : runs.batch_end(wanted, done, end)], control):
                return False
        if done in stops:
            self._checkpoint()
        return True

    def evict(self, before: list[int], after: list[int]) -> None:
        """Where the model allows, close the gap between two renderings of a sliding window."""
        span = self.can_shift and evicted_span(self.tokens, before, after, self._spelling)
        if not span or span.stop == len(self.tokens):
            return
        if not self.context.remove(span.start, span.stop):
            return  # the next sync prefills the kept text instead
        self.context.shift(span.stop, -len(span))
        del self.tokens[span.start : span.stop]
        self.tokens_reused -= len(range(self.tokens_reused)[span.start : span.stop])
        self._forget_after(span.start)
        self._shifted_from = min(span.start, self._unshifted)
        earlier = self._pending_from
        self._pending_from = span.start if earlier is None else min(span.start, earlier)
        if not self._sees_enough(len(self.tokens)):
            self._restore(span.start)

    def append(self, tokens: list[int], control: Control = Control()) -> bool:
        """Decode reply tokens, with logits for each. False if cancelled, and none was added."""
        assert len(self.tokens) + len(tokens) <= self.context.size, "no room was made"
        is_routed = self._route(Router.generate, len(tokens), control)
        return is_routed and self._decode(tokens, control, all_logits=True)

    def rewind(self, length: int) -> None:
        """Keep at most `length` tokens: fewer if the model's memory cannot stop just there."""
        if length >= len(self.tokens):
            return
        length = runs.whole(self.tokens, length)
        if self.rewinds_freely and self._sees_enough(length):
            self._truncate(length)
        else:
            self._restore(length)

    def drop_shifted(self) -> None:
        """Leave no trace of evicted text."""
        self.rewind(self._unshifted)

    def export(self) -> Contents:
        if self._is_lost:
            return Contents([], 0, np.empty(0, np.uint8))
        self._finish_shift()  # or the state would have new positions and old keys
        self._route(Router.settle, 0)
        embeddings = self._vision.export(self.tokens) if self._vision else {}
        return Contents(list(self.tokens), self._unshifted, self.context.save(), embeddings)

    def adopt(self, contents: Contents) -> None:
        """Take on what was exported from a like context, or failing that be empty."""
        self._truncate(0)
        if self._vision:
            self._vision.adopt(contents.embeddings)
        size = len(contents.tokens)
        end = runs.position(contents.tokens, size)
        fits = 0 < size <= self.context.size and not self._is_lost
        if fits:
            self._route(Router.settle, size)
        if fits and self._load(contents.state) and self.context.positions().stop == end:
            self.tokens = list(contents.tokens)
            self.tokens_reused = self._extent = size
            self._shifted_from = contents.unshifted if contents.unshifted < size else None
        else:
            self._truncate(0)

    @property
    def _unshifted(self) -> int:
        return len(self.tokens) if self._shifted_from is None else self._shifted_from

    @property
    def _is_lost(self) -> bool:
        return self.context.model.placement.is_lost

    def _recover(self, control: Control) -> bool:
        """Start again, empty, on workers that have come back. False if cancelled meanwhile."""
        assert self._reopen
        self._truncate(0)
        try:
            self.context.become(self._reopen(control.cancelled))
        except Cancelled:
            return False
        return True

    def _batch_size(self, control: Control) -> int:
        size = self.context.batch
        # The kernels for long prefills win only on full batches, and a step can still be aborted.
        if control.seconds and not (self._router and self._router.is_in_bulk):
            timely = control.seconds / self.seconds_per_token if self.seconds_per_token else 0
            size = min(size, max(_FULL_SPEED_BATCH, int(timely) // _SMALL_BATCH * _SMALL_BATCH))
        return size

    def _route(self, work: router.Work, count: int, control: Control = Control()) -> bool:
        """Move to the fastest context for `count` more tokens. False if cancelled meanwhile."""
        if not self._router:
            return True
        self._finish_shift()
        began = time.perf_counter()
        try:
            if work(self._router, len(self.tokens), count, control.cancelled):
                self._has_logits, self._extent = False, len(self.tokens)
        except Cancelled:
            return False
        if work is Router.prefill:
            self.seconds_read += time.perf_counter() - began
        return True

    def _prefill(self, tokens: list[int], control: Control) -> bool:
        began, is_typical = time.perf_counter(), self._pending_from is None
        if is_image := runs.is_head(tokens[0]):
            assert self._vision
            try:
                self._vision.encode(tokens[0], control.cancelled)
            except Cancelled:
                return False
        if not self._decode(tokens, control):
            return False
        seconds = time.perf_counter() - began
        is_typical = is_typical and len(tokens) >= _SMALL_BATCH
        if not is_image and (is_typical or not self.seconds_per_token):
            self.seconds_per_token = seconds / len(tokens)
        self.seconds_read += seconds
        self.tokens_read += len(tokens)
        return True

    def _decode(self, tokens: list[int], control: Control, *, all_logits: bool = False) -> bool:
        self._finish_shift()
        length = len(self.tokens) + len(tokens)
        if self._packs and attended(self._extent) > attended(length + _SOON_FILLED):
            with self._emptied_on_failure():
                self.context.pack()
            self._extent = len(self.tokens)
        can_abort = len(tokens) > _SMALL_BATCH and control.cancelled is not never
        abort = control.cancelled if can_abort else None
        decoded = False
        try:
            decoded = self._add_cells(tokens, all_logits, abort)
        finally:
            if decoded:
                self.tokens += tokens
                self._has_logits, self._extent = True, max(self._extent, length)
            elif self.rewinds_freely:
                self._truncate(len(self.tokens))
            else:  # recurrent state has advanced in only some layers
                self._restore(len(self.tokens))
        return decoded

    def _add_cells(
        self, tokens: list[int], all_logits: bool, abort: Callable[[], bool] | None
    ) -> bool:
        if self._vision and runs.is_head(tokens[0]):
            return self._vision.decode(self.context, tokens[0], self._position(), abort)
        # llama.cpp cannot tell how many positions an image took under M-RoPE.
        position = self._position() if self.tokens and self.tokens[-1] < 0 else None
        return self.context.decode(tokens, position=position, all_logits=all_logits, abort=abort)

    def _position(self, length: int | None = None) -> int:
        return runs.position(self.tokens, len(self.tokens) if length is None else length)

    def _finish_shift(self) -> None:
        """Rotate the keys once, however many evictions have moved them."""
        if self._pending_from is not None:
            with self._emptied_on_failure():
                self._shift.finish(self.context, self._pending_from)
            self._pending_from = None
            if self._shift.corrections:  # loading the corrected keys packed the cells
                self._extent = len(self.tokens)

    def _load(self, state: State, *, partial: bool = False) -> bool:
        with self._emptied_on_failure():
            if partial:
                return self.context.load(state, partial=True)
            return router.load(self.context, state)

    @contextmanager
    def _emptied_on_failure(self) -> Iterator[None]:
        """For steps that rewrite the whole cache, and leave it unknown if they stop half-way."""
        try:
            yield
        except BaseException:
            self._truncate(0)
            raise

    def _sees_enough(self, length: int) -> bool:
        """Sliding-window layers overwrite old cells, which a shorter sequence may need again."""
        span = self.context.model.attention_span
        return not span or self.context.positions().start <= max(0, self._position(length) - span)

    def _checkpoint(self) -> None:
        length = len(self.tokens)
        if length and length not in self._checkpoints and self._pending_from is None:
            self._checkpoints[length] = self.context.save(partial=True)
            # The first one ends the system prompt, and is always kept.
            for old in sorted(self._checkpoints)[1:-_RECENT_CHECKPOINTS]:
                del self._checkpoints[old]

    def _restore(self, at_most: int) -> None:
        length = max((known for known in self._checkpoints if known <= at_most), default=0)
        restored = length and self._load(self._checkpoints[length], partial=True)
        self._truncate(length if restored else 0)

    def _truncate(self, length: int) -> None:
        if not (length and self.context.remove(self._position(length))):
            self.context.clear()
            length, self._pending_from = 0, None
        del self.tokens[length:]
        self.tokens_reused = min(self.tokens_reused, length)
        self._forget_after(length)
        if self._unshifted >= length:  # what is left has never moved, so it has no holes
            self._shifted_from, self._extent = None, length

    def _forget_after(self, length: int) -> None:
        self._checkpoints = {n: state for n, state in self._checkpoints.items() if n <= length}
        self._has_logits = False
