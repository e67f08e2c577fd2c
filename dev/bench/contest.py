"""What every contender is given, and what is measured of it."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import psutil

from chatwin.text import columns


@dataclass(frozen=True)
class Rules:
    model: Path
    scratch: Path
    threads: int
    ctx: int = 2048
    role: str = ""
    max_tokens: int = 128
    temp: float = 0
    seed: int = 1
    trim: int = 256  # the least that llama-server's client drops, as chatwin's --slide-by


@dataclass(frozen=True)
class Timing:
    text: str
    tokens: int
    wait: float  # from sending to the first text
    writing: float  # from the first text to the last
    total: float  # from sending until the contender is free again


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
    contenders: Mapping[str, Contender], messages: Iterable[str], *, fresh: bool = False
) -> dict[str, list[Timing]]:
    """A round for each message, with a different contender going first in each."""
    timings: dict[str, list[Timing]] = {name: [] for name in contenders}
    order = list(contenders)
    for message in messages:
        for name in order:
            if fresh:
                contenders[name].clear()
            timings[name].append(contenders[name].ask(message))
        order.append(order.pop(0))
        print(".", end="", file=sys.stderr, flush=True)
    return timings


def rate(timings: Iterable[Timing]) -> float:
    """Tokens a second. The first token is part of the wait."""
    timed = [timing for timing in timings if timing.tokens > 1]
    return sum(t.tokens - 1 for t in timed) / sum(t.writing for t in timed)


def mean_wait(timings: Iterable[Timing]) -> float:
    return statistics.mean(timing.wait for timing in timings)


def best(pick: Callable[..., float], figures: Mapping[str, float], *peers: str) -> float:
    """The `min` or `max` of these peers' figures, whichever way they were run."""
    return pick(figure for name, figure in figures.items() if name.startswith(peers))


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
