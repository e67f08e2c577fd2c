"""Shifts keys to new positions, correctly, on models where llama.cpp alone does not.

llama.cpp's K-shift applies `attn_factor` or YaRN's scale to every key again. That, and any other
mistake, shows in the keys of a lone token. It attends only to itself, so its keys at two positions
differ by the rotation alone, however coarse the weights are. A shift that cancels out gives a
correction for each layer, and a real shift then verifies it.
"""

import os
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chatwin import memo
from chatwin.engine.tuning import hardware
from chatwin.llama import kshift, state
from chatwin.llama.context import Context, State
from chatwin.llama.header import Header
from chatwin.llama.library import failure

TOLERANCE = 0.05  # the relative error of the keys in the worst layer
# Each shift requantises a q8_0 key, so it must survive a whole passage through the window.
_SHIFTS = {"f16": 2, "q8_0": 32}
_DISTANCE = 1024
_COPIES = 1.5  # a correction holds the cache's keys and values, and its old keys

Keys = NDArray[np.float32]
_Layer = tuple[NDArray[np.int32], state.Rows]  # its cells' positions and keys


@dataclass(frozen=True)
class Correction:
    """What one layer's keys need after a K-shift."""

    scale: float  # what the K-shift multiplies the rotary dimensions by
    unscaled: list[int]  # the other dimensions

    @property
    def is_needed(self) -> bool:
        return self.scale != 1

    def apply(self, keys: state.Rows, old: state.Rows, unmoved: NDArray[np.bool_]) -> None:
        bits = state.magnitudes(keys).view(np.uint16)
        bits[:] = _quotients(self.scale).take(bits)
        keys[:, self.unscaled] = old[:, self.unscaled]
        keys[unmoved] = old[unmoved]  # pinned keys would otherwise gather rounding for ever


@dataclass(frozen=True)
class Shift:
    corrections: tuple[Correction, ...] = ()  # one for each layer, or none if llama.cpp is right

    def finish(self, context: Context, start: int) -> None:
        """Make the keys match the positions that `Context.shift` gave those from `start` on."""
        if not self.corrections:
            kshift.flush(context)
            return
        before = self._old_keys(context)
        kshift.flush(context)
        saved = context.save()
        for number, (positions, keys) in enumerate(_layers(saved)):
            if number in before:
                old_positions, old = before.pop(number)
                if len(old) > len(keys):  # the flush took a cell that had left a sliding window
                    old = old[np.isin(old_positions, positions)]
                self.corrections[number].apply(keys, old, positions < start)
        context.clear()
        if not context.load(saved):
            raise failure("Making room in the window failed", "Send the message again.")

    def _old_keys(self, context: Context) -> dict[int, _Layer]:
        """Copies, so that the rest of this state is freed before the next is saved."""
        return {
            number: (positions.copy(), keys.copy())
            for number, (positions, keys) in enumerate(_layers(context.save()))
            if self.corrections[number].is_needed
        }


def verified(context: Context, header: Header, cache_key: str) -> Shift | None:
    """How to shift in this context, or None if the kept text must be prefilled again."""
    if not context.offers_shift or (context.cache_type != "f16" and not _shifts_quantised(header)):
        return None
    verdict = memo.found_once("k-shift", cache_key, lambda: _verdict(context))
    corrections = tuple(Correction(**layer) for layer in verdict["corrections"])
    if corrections and _COPIES * verdict["cell_bytes"] * context.size > hardware.usable_memory():
        return None
    return Shift(corrections) if verdict["sound"] else None


def _shifts_quantised(header: Header) -> bool:
    """llama.cpp crashes on quantised keys unless it has a Hadamard matrix that fits them."""
    fits = header.rotates_whole_keys and all(size % 64 == 0 for size in header.head_sizes)
    return fits and "LLAMA_ATTN_ROT_DISABLE" not in os.environ


def _verdict(context: Context) -> dict[str, Any]:
    probe = Probe(context)
    try:
        shift = probe.learn()
        sound = probe.error(shift) < TOLERANCE
    except state.LayoutError:
        shift, sound = Shift(), False
    return {"sound": sound, "cell_bytes": len(probe.context.save())} | asdict(shift)


class Probe:
    """Works in a small context of its own, as a K-shift passes over every cell, used or not."""

    def __init__(self, like: Context) -> None:
        self.context = Context(
            like.model,
            size=2,
            threads=hardware.usable_cores(),
            batch=1,
            # Saving transposed values takes a round trip to a worker for every dimension.
            flash=like.cache_type != "f16" or (like.flash and bool(like.model.placement.addresses)),
            cache_type=like.cache_type,
        )
        # A model with learnt position embeddings has none beyond its window.
        self._distance = min(_DISTANCE, like.size - 2)

    def learn(self) -> Shift:
        context = self.context
        before = self._alone(context.model.vocab_size // 3, self._distance)
        context.shift(0, 1)  # a shift that cancels out does all but rotate
        context.shift(0, -1)
        kshift.flush(context)
        corrections = tuple(map(self._explain, before, self._keys()))
        return Shift(corrections if any(layer.is_needed for layer in corrections) else ())

    def error(self, shift: Shift) -> float:
        """How far a token's keys are, after sliding to the start, from those decoded there."""
        context, token = self.context, self.context.model.vocab_size // 2
        near = self._alone(token, 0)
        self._alone(token, self._distance)
        for left in range(_SHIFTS[context.cache_type], 0, -1):
            context.shift(0, -(context.positions().start // left))
            shift.finish(context, 0)
        return float(np.max(list(map(key_error, near, self._keys()))))

    def _explain(self, before: Keys, after: Keys) -> Correction:
        scaled = after != before
        scale = float(np.median(after[scaled] / before[scaled])) if scaled.any() else 1.0
        is_partial = scale != 1 and self.context.cache_type == "f16"
        unscaled = np.flatnonzero(~scaled & (before != 0)).tolist() if is_partial else []
        return Correction(scale, unscaled)

    def _alone(self, token: int, position: int) -> list[Keys]:
        kshift.decode_alone(self.context, token, position)
        return self._keys()

    def _keys(self) -> list[Keys]:
        return [state.floats(keys).ravel() for _, keys in _layers(self.context.save())]


def _layers(saved: State) -> list[_Layer]:
    blocks = state.parse(saved)
    if not all(block.keys for block in blocks):  # shifting a cache with no layers aborts
        raise state.LayoutError
    return [(block.positions, keys) for block in blocks for keys in block.keys]


def key_error(expected: Keys, actual: Keys) -> float:
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1))


@cache
def _quotients(scale: float) -> NDArray[np.uint16]:
    """Every f16 divided by `scale`, bits to bits. A look-up is quicker than numpy's f16."""
    numbers = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        return (numbers.astype(np.float32) / scale).astype(np.float16).view(np.uint16)
