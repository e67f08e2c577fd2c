"""`chatwin tune`: times each setting against the rule's choice, and remembers clear winners."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chatwin import memo
from chatwin.engine import slot
from chatwin.engine.cache import Contents
from chatwin.engine.tuning.settings import Settings, by_rule, tuning_key
from chatwin.llama import library
from chatwin.options import Options, spell
from chatwin.text import columns

_ROUNDS = 3
_CLEAR_WIN = 0.97  # of the rule's time, in every round
_MESSAGE, _FILE, _GENERATED = 40, 256, 16  # tokens timed
_REPLY, _TURNS_PER_FILE = 128, 4  # what a typical turn is made of
_TIMED, _DEEPEST = _MESSAGE + _FILE + _GENERATED + 3, 1536


@dataclass(frozen=True)
class _Timing:
    """Seconds a token."""

    message: float
    file: float
    generation: float

    @property
    def turn(self) -> float:
        return (
            self.message * _MESSAGE + self.file * _FILE / _TURNS_PER_FILE + self.generation * _REPLY
        )


def tune(path: Path, options: Options, tell: Callable[[str], None]) -> str:
    options = Options(model=str(path), ctx=options.ctx, template=options.template)
    bench = _Bench(options)
    key = tuning_key(bench.slot.engine.identity)
    memo.note("tuning", key, {})  # earlier winners must not take part in every trial
    rule = by_rule(options, bench.slot.ctx)
    trials: list[dict[str, Any]] = [{}, *_alternatives(rule)]
    depths = (0, max(0, min(_DEEPEST, bench.slot.ctx - _TIMED)))

    timings: list[list[list[_Timing]]] = [[] for _ in trials]  # by trial, round and depth
    for number in range(_ROUNDS):
        tell(f"Round {number + 1} of {_ROUNDS}")
        for trial, rounds in zip(trials, timings, strict=True):
            rounds.append([bench.time(trial, depth) for depth in depths])

    totals = [[sum(timing.turn for timing in both) for both in rounds] for rounds in timings]
    ratios = [[ours / rules for ours, rules in zip(t, totals[0], strict=True)] for t in totals]
    winners: dict[str, Any] = {}
    for trial, by_round in sorted(zip(trials, ratios, strict=True), key=lambda pair: -sum(pair[1])):
        winners |= trial if max(by_round) < _CLEAR_WIN else {}
    memo.note("tuning", key, winners)

    rows = [
        (_label(trial) or "auto", *_rates(rounds), f"{statistics.median(by_round):.2f}x")
        for trial, rounds, by_round in zip(trials, timings, ratios, strict=True)
    ]
    heading = ("SETTING", "READ A MESSAGE", "READ A FILE", "WRITE", "TIME FOR AN EXCHANGE")
    verdict = "Nothing clearly beats auto, so nothing changes."
    if winners:
        verdict = f"From now on, this model runs with {_label(winners)}."
    return (
        f"Tokens a second, with the window empty / holding {depths[1]:,} tokens. "
        f"auto is threads {rule.threads}, batch {rule.batch}.\n"
        f"{columns([heading, *rows])}\n{verdict}"
    )


def _alternatives(rule: Settings) -> list[dict[str, Any]]:
    threads = {max(1, rule.threads // 2), max(1, rule.threads - 1)} - {rule.threads}
    return [
        *({"threads": count} for count in sorted(threads)),
        *({"batch": size} for size in (64, 128, 256) if size != rule.batch),
        {"flash": True},
        {"flash": False},
        *([{"blas": True, "batch": _FILE}] if library.HAS_BLAS else []),
    ]


def _label(trial: dict[str, Any]) -> str:
    return ", ".join(
        f"{name.replace('flash', 'flash-attn')} {spell(value)}" for name, value in trial.items()
    )


def _rates(rounds: list[list[_Timing]]) -> list[str]:
    return [
        " / ".join(
            f"{1 / statistics.median(getattr(timing, work) for timing in at_depth):.1f}"
            for at_depth in zip(*rounds, strict=True)
        )
        for work in ("message", "file", "generation")
    ]


class _Bench:
    """Times a real slot, so that `auto` has all that the router does for it."""

    def __init__(self, options: Options) -> None:
        self.slot = slot.load(options)
        self._options = replace(options, ctx=max(self.slot.ctx, _TIMED))
        self._filled: dict[tuple[str, int], Contents] = {}

    def time(self, trial: dict[str, Any], depth: int) -> _Timing:
        asked: dict[str, Any] = {
            name.replace("flash", "flash_attn"): spell(value) if type(value) is bool else value
            for name, value in trial.items()
        }
        self.slot = slot.load(replace(self._options, **asked), self.slot)
        cache, key = self.slot.cache, (self.slot.cache_key, depth)
        cache.rewind(0)
        if key in self._filled:
            cache.adopt(self._filled[key])
        else:
            self._add(depth)
            self._filled[key] = cache.export()
        self._add(2)  # the first decode pays for touching memory
        message = self._add(_MESSAGE)
        generation = statistics.median(self._add(1) for _ in range(_GENERATED))
        return _Timing(message, self._add(_FILE), generation)

    def _add(self, count: int) -> float:
        cache, vocabulary = self.slot.cache, self.slot.engine.model.vocab_size
        tokens = [(100 + 7 * index) % vocabulary for index in range(count)]
        began = time.perf_counter()
        cache.sync(cache.tokens + tokens)
        return (time.perf_counter() - began) / max(1, count)
