"""Signals, turned into orderly stops."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

_TERMINATIONS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)
]


def on_ctrl_c(action: Callable[[], None]) -> AbstractContextManager[None]:
    """Call `action` instead of raising KeyboardInterrupt in the middle of some output."""
    return _handling([signal.SIGINT], lambda _: action())


def on_termination(leave: Callable[[int], None]) -> AbstractContextManager[None]:
    """Call `leave` with the exit status that the signal stands for."""
    return _handling(_TERMINATIONS, lambda number: leave(128 + number))


@contextmanager
def _handling(numbers: Sequence[int], action: Callable[[int], None]) -> Iterator[None]:
    previous = {n: signal.signal(n, lambda number, _: action(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
