"""Short measurements of this machine, as costs differ severalfold between processors."""

import math
import os
import statistics
import time
from collections.abc import Callable
from ctypes import c_char_p, c_void_p
from itertools import pairwise

import psutil

from chatwin import memo, waiting
from chatwin.engine.tuning import hardware
from chatwin.engine.tuning.settings import Settings
from chatwin.llama.context import MAX_OUTPUTS, Context
from chatwin.llama.library import declare
from chatwin.llama.model import Model

_TILE = 4  # the kernels take this many tokens at a time, and 7 cost more than 8
_FEW, _MANY = _TILE, 4 * _TILE
_ROUNDS = 3
_PATIENCE = 1.0  # seconds; no round begins after this
_LEAST_LAYERS, _LAYER_PATIENCE = 3, 0.15  # the first layer only pays for touching memory
_QUIET = 0.8  # of the time of the cores that we use
_GLANCE, _TICKS = 0.05, 0.02  # seconds; the system counts idle time only in ticks

_node_name = declare("ggml_get_name", c_char_p, c_void_p)


def remembered[Figures](key: str, threads: int, measure: Callable[[], Figures]) -> Figures:
    """Figures that were taken on a busy machine serve only until it is found quiet."""
    known = memo.look_up("timings", key)
    if known is None or (not known["quiet"] and _watched(lambda: time.sleep(_GLANCE), threads)[1]):
        figures, quiet = _watched(measure, threads)
        memo.note("timings", key, known := {"figures": figures, "quiet": quiet})
    found: Figures = known["figures"]
    return found


def prefill_seconds(model: Model, kernels: Settings, cancelled: Callable[[], bool]) -> float:
    """The time for a token of a full batch, from the first few layers alone."""
    ends: list[float] = []

    def on_node(node: int, is_asking: bool, _: object) -> bool:
        if not is_asking:
            ends.append(time.perf_counter())
        return not is_asking or bool(_node_name(node).startswith(b"l_out-"))

    def is_enough() -> bool:
        return cancelled() or (len(ends) >= _LEAST_LAYERS and ends[-1] - ends[0] > _LAYER_PATIENCE)

    context = kernels.context(model, kernels.batch, on_node=on_node)
    began = time.perf_counter()
    context.decode([n % model.vocab_size for n in range(kernels.batch)], abort=is_enough)
    waiting.check(cancelled)
    if len(ends) < 2:  # this architecture names its nodes otherwise, so it ran whole
        return (time.perf_counter() - began) / kernels.batch
    return statistics.median(b - a for a, b in pairwise(ends)) * model.layers / kernels.batch


def batch_costs(context: Context) -> dict[int, float]:
    """The time of each batch worth drafting, in single tokens. The context is left empty."""
    if context.model.is_recurrent or context.batch < _FEW:
        return {}  # recurrent memory cannot take a wrong draft token back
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
            least[size] = min(least[size], time.perf_counter() - began)
        context.clear()
        if time.perf_counter() > deadline:
            break
    return least


def _watched[Figures](work: Callable[[], Figures], threads: int) -> tuple[Figures, bool]:
    """The result of `work`, and whether other programs left it the cores."""
    began, had = time.monotonic(), _spare_seconds()
    result = work()
    wanted = min(threads, hardware.usable_cores()) * (time.monotonic() - began)
    return result, _spare_seconds() - had + _TICKS > _QUIET * wanted


def _spare_seconds() -> float:
    """The time that our cores have spent idle, or on us."""
    cores = dict(enumerate(psutil.cpu_times(percpu=True)))
    ours = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else cores
    return time.process_time() + sum(float(t.idle) for n, t in cores.items() if n in ours)
