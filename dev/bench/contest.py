"""What every contender is given, and what is measured of it."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import psutil

from chatwin.models import names
from chatwin.text import columns
from dev.harness import SMOLLM2_LARGE, SMOLLM3

SERVER = "llama-server"
SUBJECTS = [SMOLLM2_LARGE, SMOLLM3, names.STARTER]


@dataclass(frozen=True)
class Rules:
    model: Path
    scratch: Path
    threads: int
    ctx: int = 2048
    system_prompt: str = ""
    max_tokens: int = 128
    temp: float = 0
    seed: int = 1
    scale: int = 1  # multiplies a part's number of rounds


@dataclass(frozen=True)
class Timing:
    text: str
    tokens: int
    wait: float  # from sending to the first text
    generating: float  # from the first text to the last
    total: float  # from sending until the contender is free again
    prefilled: int = 0


class Contender(Protocol):
    pid: int

    def ask(self, message: str) -> Timing: ...
    def clear(self) -> None: ...


@contextmanager
def running(makers: Mapping[str, Callable[[], Any]]) -> Iterator[dict[str, Any]]:
    """Starts contenders one after another, and stops them all at the end."""
    with ExitStack() as stack:
        yield {name: stack.enter_context(closing(make())) for name, make in makers.items()}


def timed(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def take_turns(
    contenders: Mapping[str, Contender],
    messages: Iterable[str],
    *,
    fresh: bool = False,
    burst: int = 1,
) -> dict[str, list[Timing]]:
    """A round for each `burst` of messages, with a different contender going first in each.

    Work that a contender has put off until it is idle counts towards the last of its turns.
    """
    timings: dict[str, list[Timing]] = {name: [] for name in contenders}
    order, remaining = list(contenders), iter(messages)
    while some := list(islice(remaining, burst)):
        for name in order:
            if fresh:
                contenders[name].clear()
            *earlier, last = map(contenders[name].ask, some)
            put_off = timed(getattr(contenders[name], "finish_work", lambda: None))
            timings[name] += [*earlier, replace(last, total=last.total + put_off)]
        order.append(order.pop(0))
        print(".", end="", file=sys.stderr, flush=True)
    return timings


def medians(timers: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, float]:
    """Of each timer's seconds, over rounds in which they all take a turn."""
    seconds = [[timer() for timer in timers.values()] for _ in range(rounds)]
    return dict(zip(timers, map(statistics.median, zip(*seconds, strict=True)), strict=True))


def rate(timings: Iterable[Timing]) -> float:
    """Tokens a second. The first token is part of the wait."""
    timed = [timing for timing in timings if timing.tokens > 1]
    return sum(t.tokens - 1 for t in timed) / sum(t.generating for t in timed)


def mean_wait(timings: Iterable[Timing]) -> float:
    return statistics.mean(timing.wait for timing in timings)


def megabytes(pid: int) -> float:
    """Resident memory, child processes included."""
    process = psutil.Process(pid)
    return sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]) / 1e6


def report(title: str, rows: list[tuple[str, ...]]) -> None:
    print(f"\n\n{title}\n{columns(rows)}", flush=True)


def verdict(
    what: str, figure: float, target: float, unit: str = "x", *, most: bool = False
) -> None:
    met = figure <= target if most else figure >= target
    bound = f"at {'most' if most else 'least'} {target:g}{unit}"
    print(f"{'met   ' if met else 'MISSED'} {what}: {figure:.2f}{unit} ({bound})", flush=True)


def against_server(what: str, seconds: Mapping[str, float], ours: str, target: float) -> None:
    """How many times faster `ours` is. The first llama-server in `seconds` has its defaults."""
    servers = [name for name in seconds if name.startswith(SERVER)]
    best = min(servers, key=seconds.__getitem__)
    verdict(f"{what}, against {servers[0]}", seconds[servers[0]] / seconds[ours], target)
    print(f"       against its best, {best}: {seconds[best] / seconds[ours]:.2f}x", flush=True)
