"""What a batch costs against a single token, which differs severalfold between processors."""

import math
import time

from chatwin.llama.context import MAX_OUTPUTS, Context

_TILE = 4  # the kernels take this many tokens at a time, and 7 cost more than 8
_FEW, _MANY = _TILE, 4 * _TILE
_ROUNDS = 3
_PATIENCE = 1.0  # seconds; no round begins after this


def batch_costs(context: Context) -> dict[int, float]:
    """The batches worth drafting, by size. Takes an empty context and leaves it empty."""
    if context.model.is_recurrent or context.batch < _FEW:
        return {}  # recurrent memory cannot take a wrong guess back
    many = min(_MANY, context.batch)
    seconds = _least_seconds(context, (1, _FEW, many))
    # A batch pays once to go through the weights, and then the same for each token.
    each = max(0, seconds[many] - seconds[_FEW]) / max(1, many - _FEW)
    sizes = range(_FEW, min(context.batch, MAX_OUTPUTS) + 1, _TILE)
    return {size: (seconds[_FEW] + each * (size - _FEW)) / seconds[1] for size in sizes}


def _least_seconds(context: Context, sizes: tuple[int, ...]) -> dict[int, float]:
    least, deadline = dict.fromkeys(sizes, math.inf), time.perf_counter() + _PATIENCE
    for _ in range(_ROUNDS):
        for size in (1, *sizes):  # the very first decode pays for touching memory
            began = time.perf_counter()
            context.decode([n % context.model.vocab_size for n in range(size)], all_logits=True)
            context.logits()
            least[size] = min(least[size], time.perf_counter() - began)
        context.clear()
        if time.perf_counter() > deadline:
            break
    return least
