"""Is a shift sound on this model? llama.cpp says yes for several on which it is not.

Attention sees only the distances between tokens, so moving all of them alike must change nothing.
"""

import numpy as np
from numpy.typing import NDArray

from chatwin import memo
from chatwin.llama.context import Context

TOLERANCE = 0.01  # rounding gives sound models up to 0.004, and unsound ones give over 0.1

_TEXT = (
    "Anna keeps a red boat, and her brother Tom keeps a green kite. When Tom lost his kite, "
    "Anna rowed out in her boat and found it."
)
_STEPS = 5
_DISTANCE = 100


def verified(context: Context, cache_key: str) -> bool:
    return memo.found_once("shift", cache_key, lambda: shift_is_sound(context))


def shift_is_sound(context: Context) -> bool:
    return context.offers_shift and shift_error(context) < TOLERANCE


def shift_error(context: Context) -> float:
    """The mean divergence that shifting causes. Takes an empty context and leaves it empty."""
    model = context.model
    tokens = ([model.bos] * model.wants_bos + model.tokenize(_TEXT))[:48]
    lead, steps = tokens[:-_STEPS], tokens[-_STEPS:]
    for start in range(0, len(lead), context.batch):
        context.decode(lead[start : start + context.batch])

    def read_steps(distance: int) -> list[NDArray[np.float32]]:
        rows = []
        for token in steps:
            context.shift(0, distance)
            context.decode([token])
            rows.append(context.logits())
        return rows

    unmoved = read_steps(0)
    context.remove(len(lead))
    moved = read_steps(_DISTANCE)
    context.clear()
    return float(np.mean(list(map(divergence, unmoved, moved))))


def divergence(expected: NDArray[np.float32], actual: NDArray[np.float32]) -> float:
    """KL divergence between the distributions of two rows of logits."""
    log_p, log_q = (
        row - np.logaddexp.reduce(row) for row in (expected.astype(float), actual.astype(float))
    )
    return float(np.sum(np.exp(log_p) * (log_p - log_q), where=np.isfinite(log_p)))
