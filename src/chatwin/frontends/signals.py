"""Signals, turned into orderly stops."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_ctrl_c(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` instead of raising KeyboardInterrupt in the middle of some output."""
    previous = signal.signal(signal.SIGINT, lambda *_: action())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def unwind_on_termination() -> None:
    """Let `finally` blocks save the chat and restore the terminal."""
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        if known := getattr(signal, name, None):
            signal.signal(known, lambda number, _: sys.exit(128 + number))
