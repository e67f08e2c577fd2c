"""`chatwin tune`: times each setting against the rule's choice, and remembers clear winners."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from chatwin import memo
from chatwin.engine.engine import identify
from chatwin.engine.tuning.settings import Settings, by_rule, tuning_key, window_size
from chatwin.llama import library
from chatwin.llama.context import Context, State
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from chatwin.models.local import LocalModel
from chatwin.options import Options, spell
from chatwin.text import columns

_ROUNDS = 3
_CLEAR_WIN = 0.97  # of the rule's time, in every round
_MESSAGE, _FILE, _WRITTEN = 40, 256, 16  # tokens timed
_REPLY, _TURNS_PER_FILE = 128, 4  # what a typical turn is made of
_DEEPEST = 1536


@dataclass(frozen=True)
class _Timing:
    """Seconds a token."""

    message: float
    file: float
    write: float

    @property
    def turn(self) -> float:
        return self.message * _MESSAGE + self.file * _FILE / _TURNS_PER_FILE + self.write * _REPLY


def tune(path: Path, options: Options, tell: Callable[[str], None]) -> str:
    ctx = window_size(options.ctx, Header.read(path), path.stem)
    rule = by_rule(replace(options, blas="auto"), ctx)
    trials: list[dict[str, Any]] = [{}, *_alternatives(rule)]
    depths = (0, max(0, min(_DEEPEST, ctx - _MESSAGE - _FILE - _WRITTEN)))
    bench = _Bench(path, rule.gpu_layers, depths[-1] + _MESSAGE + _FILE + _WRITTEN)

    timings: list[list[list[_Timing]]] = [[] for _ in trials]  # by trial, round and depth
    for number in range(_ROUNDS):
        tell(f"Round {number + 1} of {_ROUNDS}")
        for trial, rounds in zip(trials, timings, strict=True):
            rounds.append([bench.time(replace(rule, **trial), depth) for depth in depths])

    totals = [[sum(timing.turn for timing in both) for both in rounds] for rounds in timings]
    ratios = [[ours / rules for ours, rules in zip(t, totals[0], strict=True)] for t in totals]
    winners: dict[str, Any] = {}
    for trial, by_round in sorted(zip(trials, ratios, strict=True), key=lambda pair: -sum(pair[1])):
        winners |= trial if max(by_round) < _CLEAR_WIN else {}
    memo.note("tuning", tuning_key(identify(LocalModel.at(path))), winners)

    rows = [
        (_label(trial) or "auto", *_rates(rounds), f"{statistics.median(by_round):.2f}x")
        for trial, rounds, by_round in zip(trials, timings, ratios, strict=True)
    ]
    heading = ("SETTING", f"READ {_MESSAGE}", f"READ {_FILE}", "WRITE", "TIME FOR A TURN")
    verdict = f"Remembered: {_label(winners)}." if winners else "Nothing clearly beats auto."
    return (
        f"Tokens a second, with {depths[0]} / {depths[1]:,} in the window. "
        f"auto is {_label(vars(rule))}.\n{columns([heading, *rows])}\n{verdict}"
    )


def _alternatives(rule: Settings) -> list[dict[str, Any]]:
    threads = {max(1, rule.threads // 2), max(1, rule.threads - 1)} - {rule.threads}
    return [
        *({"threads": count} for count in sorted(threads)),
        *({"batch": size} for size in (64, 128, 256) if size != rule.batch),
        {"flash": not rule.flash},
        *([{"blas": True, "batch": _FILE}] if library.HAS_BLAS else []),
    ]


def _label(trial: dict[str, Any]) -> str:
    return ", ".join(
        f"{name.replace('flash', 'flash-attn')} {spell(value)}"
        for name, value in trial.items()
        if name != "gpu_layers"
    )


def _rates(rounds: list[list[_Timing]]) -> list[str]:
    return [
        " / ".join(
            f"{1 / statistics.median(getattr(timing, work) for timing in at_depth):.1f}"
            for at_depth in zip(*rounds, strict=True)
        )
        for work in ("message", "file", "write")
    ]


class _Bench:
    def __init__(self, path: Path, gpu_layers: int, size: int) -> None:
        self._size = size
        self._model = cache(lambda blas: Model(path, blas=blas, gpu_layers=gpu_layers))
        self._filled: dict[tuple[bool, int], State] = {}

    def time(self, settings: Settings, depth: int) -> _Timing:
        context = settings.context(self._model(settings.blas), self._size)
        _read(context, 2)  # the first decode pays for touching memory
        context.clear()
        if depth and (state := self._filled.get((settings.flash, depth))) is not None:
            context.load(state)
        elif depth:
            _read(context, depth)
            self._filled[settings.flash, depth] = context.save()
        message, file = _read(context, _MESSAGE), _read(context, _FILE)
        return _Timing(message, file, statistics.median(_read(context, 1) for _ in range(_WRITTEN)))


def _read(context: Context, count: int) -> float:
    tokens = [(100 + 7 * index) % context.model.vocab_size for index in range(count)]
    began = time.perf_counter()
    for start in range(0, count, context.batch):
        context.decode(tokens[start : start + context.batch])
    context.logits()  # a GPU is done only once these have arrived
    return (time.perf_counter() - began) / count
