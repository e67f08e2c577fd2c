"""Keeps a chat's KV cache in the context that is fastest for the work at hand.

On a CPU no single setting wins everything, and a context's settings are fixed for its life:

- Repacked weights generate fastest. Mapped ones load sooner and may prefill faster, by themselves
  or through OpenBLAS.
- Flash attention wins in a shallow window and for long prefills. Deep in the window it is much
  slower for the small batches of messages and draft tokens.

So the router opens another context when the work calls for it, and carries the cache across.
It goes by counts of tokens and by remembered timings, never by the clock: kernels differ in
rounding, and a seeded reply must repeat.
"""

from collections.abc import Callable
from dataclasses import replace

from chatwin import memo
from chatwin.engine import memory
from chatwin.engine.engine import Engine
from chatwin.engine.tuning import costs, hardware
from chatwin.engine.tuning.settings import Settings
from chatwin.errors import never
from chatwin.llama import library, state
from chatwin.llama.context import Context, State, attended

_SHALLOW = 512  # tokens in the window, up to which flash attention wins for every batch
_LONG_PREFILL, FULL_TILE = 128, 64  # tokens; flash attention is tiled only from 64 on
_LEAST_WORK = 5e10  # tokens x bytes of weights; less takes about as long as measuring it
_BULK_BATCH, _BLAS_BATCH = 256, 512
_MOVE_SECONDS, _BYTES_A_SECOND = 0.05, 2e9  # a rough price for opening and filling contexts
_REPACKED_A_SECOND = 1e9  # bytes
_REPAYS_MOVING = 32  # generated tokens; a shorter reply leaves the move to the time between turns
_CELLS_A_TOKEN = 64  # moving this many costs about what a token loses on the wrong kernels
_REPAYS_REPACKING = 128  # generated tokens; both sides of that bargain grow with the weights


class Router:
    def __init__(
        self,
        engine: Engine,
        ctx: int,
        chosen: Settings,
        first: Settings,
        cancelled: Callable[[], bool],
    ) -> None:
        """`first` has mapped weights if they are to be repacked only once a reply runs long."""
        self._engine, self._chosen = engine, chosen
        self._window_bytes = memory.footprint(engine.header, ctx, chosen).least
        self._is_resizable = not engine.header.uses_long_rope(ctx)  # its factors go by the size
        self._switches_attention = self._is_resizable and not (
            chosen.flash or "flash" in chosen.fixed
        )
        self._until_repacking = 0 if first == chosen else _REPAYS_REPACKING
        self._bulk: Settings | None = None
        self._generated_in_bulk = 0
        self._current = first
        self._current = self._usual(0)
        self.context = self._current.context(engine.weights(first.repack, cancelled), ctx)

    def fix_attention(self, cancelled: Callable[[], bool]) -> None:
        """For a model whose saved values we cannot transpose. The cache must still be empty."""
        self._switches_attention = False
        self.settle(0, 0, cancelled)

    def prefill(self, depth: int, count: int, cancelled: Callable[[], bool]) -> bool:
        """Get ready to add `count` tokens to `depth`. True if the cache moved, losing logits."""
        self._generated_in_bulk = 0
        needed = depth + count + _REPAYS_MOVING
        if self.is_in_bulk and count >= FULL_TILE and needed <= (self._current.cells or needed):
            return False
        usual = self._usual(depth + count)
        self._bulk = self._faster_than(usual, depth, count, cancelled)
        if self._bulk and self._is_resizable:  # a smaller context opens sooner
            self._bulk = replace(self._bulk, cells=attended(needed))
        if self._bulk and self._bulk.repack:
            self._until_repacking = 0
        return self._move(self._bulk or usual, cancelled)

    def generate(self, depth: int, count: int, cancelled: Callable[[], bool]) -> bool:
        self._until_repacking -= count == 1  # batches of draft tokens gain little from it
        self._generated_in_bulk += count
        # Moving costs more the more the cache holds, so a shallow one moves back sooner.
        if self.is_in_bulk and self._generated_in_bulk < min(
            _REPAYS_MOVING, depth // _CELLS_A_TOKEN
        ):
            return False
        return self._move(self._usual(depth + count), cancelled)

    def settle(self, depth: int, count: int, cancelled: Callable[[], bool]) -> bool:
        """Go where a restored snapshot would be, so that a reply is the same after either."""
        return self._move(self._usual(depth + count), cancelled)

    @property
    def is_in_bulk(self) -> bool:
        return self._current is self._bulk

    def _usual(self, depth: int) -> Settings:
        usual = replace(self._chosen, repack=False) if self._until_repacking > 0 else self._chosen
        # The way back is at half the depth, so that small rewinds never move the cache.
        limit = _SHALLOW if self._current.flash else _SHALLOW // 2
        if self._switches_attention and depth <= limit:
            usual = replace(usual, flash=True, cells=_SHALLOW + 1)  # a K-shift needs a free cell
        return usual

    def _faster_than(
        self, usual: Settings, depth: int, count: int, cancelled: Callable[[], bool]
    ) -> Settings | None:
        """The kernels for a long prefill, if they save more than the way there and back costs."""
        if count < _LONG_PREFILL or count * self._engine.model.size < _LEAST_WORK:
            return None
        touched = self._window_bytes * (1 + 2 * depth / self.context.size)
        moving = _MOVE_SECONDS + 2 * touched / _BYTES_A_SECOND
        repacking = self._engine.model.size / _REPACKED_A_SECOND

        def seconds(kernels: Settings) -> float:
            price = moving * (kernels is not usual) + repacking * (kernels.repack > usual.repack)
            return price + count * self._seconds_a_token(kernels, cancelled)

        candidates = self._candidates(usual)
        best = min([usual, *candidates], key=seconds) if candidates else usual
        return None if best is usual else best

    def _candidates(self, usual: Settings) -> list[Settings]:
        batch, blas_batch = (
            (usual.batch,) * 2 if "batch" in usual.fixed else (_BULK_BATCH, _BLAS_BATCH)
        )
        flash = usual.flash or self._switches_attention
        base = replace(usual, flash=flash, batch=batch, cells=None)
        candidates = [base] if flash != usual.flash else []
        # The context itself may still be on mapped weights, from the last long prefill.
        if (
            usual.repack != self._chosen.repack
            or self._engine.weights(usual.repack, never).is_repacked
        ):
            candidates.append(replace(base, repack=not usual.repack))
        if library.HAS_BLAS and "blas" not in usual.fixed:
            candidates.append(replace(base, repack=False, blas=True, batch=blas_batch))
        return candidates

    def _seconds_a_token(self, kernels: Settings, cancelled: Callable[[], bool]) -> float:
        kernels = replace(kernels, cells=None)
        key = memo.digest(self._engine.identity, library.BUILD, hardware.processor(), vars(kernels))
        return costs.remembered(
            f"prefill-{key}",
            kernels.threads,
            lambda: costs.prefill_seconds(
                self._engine.weights(kernels.repack, cancelled), kernels, cancelled
            ),
        )

    def _move(self, kernels: Settings, cancelled: Callable[[], bool]) -> bool:
        """The old context is let go only once the new one holds the cache."""
        old, model = self.context, self._engine.weights(kernels.repack, cancelled)
        moves = model is not old.model or self._current != replace(
            kernels, repack=self._current.repack
        )
        if moves:
            new = kernels.context(model, old.size)
            if old.positions() and not load(new, old.save()):
                raise old.failure()
            old.become(new)
        self._current = kernels
        return moves


type Work = Callable[[Router, int, int, Callable[[], bool]], bool]


def load(context: Context, saved: State) -> bool:
    """Load a state whether or not its context had flash attention, which transposes values."""
    if context.load(saved):
        return True
    library.forget_errors()
    saved = saved if saved.flags.writeable else saved.copy()  # a snapshot is read-only
    try:
        state.lay_out_values(saved, transposed=not context.flash)
    except state.LayoutError:
        return False
    return context.load(saved)
