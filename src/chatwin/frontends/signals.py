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
    # A signal that the parent chose to ignore, as nohup does SIGHUP, stays ignored.
    heeded = [number for number in _TERMINATIONS if signal.getsignal(number) != signal.SIG_IGN]
    return _handling(heeded, lambda number: leave(128 + number))


def on_resume(action: Callable[[], None]) -> AbstractContextManager[None]:
    """Call `action` when the process goes on after Ctrl-Z. Windows has no such signal."""
    return _handling([signal.SIGCONT], lambda _: action())


@contextmanager
def _handling(numbers: Sequence[int], action: Callable[[int], None]) -> Iterator[None]:
    previous = {n: signal.signal(n, lambda number, _: action(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
