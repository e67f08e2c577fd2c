"""What a batch costs against a single token, which differs severalfold between processors."""

import time

from chatwin.llama.context import MAX_OUTPUTS, Context

_SIZES = (4, 8, 16, MAX_OUTPUTS)
_PATIENCE = 0.3  # seconds; after a batch this slow, the larger ones are worked out


def batch_costs(context: Context) -> dict[int, float]:
    """By number of tokens. Takes an empty context and leaves it empty."""
    if context.model.is_recurrent:  # it cannot take a wrong guess back, so it makes none
        return {1: 1.0}

    def timed(size: int) -> float:
        began = time.perf_counter()
        context.decode([token % context.model.vocab_size for token in range(size)], all_logits=True)
        context.logits()
        return time.perf_counter() - began

    seconds = {1: min(timed(1) for _ in range(4))}
    for size in (size for size in _SIZES if size <= context.batch):
        largest = max(seconds)
        is_slow = seconds[largest] > _PATIENCE and largest > 1
        seconds[size] = seconds[largest] * size / largest if is_slow else timed(size)
    context.clear()
    return {size: taken / seconds[1] for size, taken in seconds.items()}
