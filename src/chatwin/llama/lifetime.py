"""Frees llama.cpp's objects when they are dropped, and those that are left at exit.

Metal aborts the process if a model or context is still alive when the library unloads. A daemon
thread may be using one at that moment, so exit first waits for the calls in progress, and turns
every later call into `SystemExit`, which ends a thread in silence.
"""

import functools
import time
import weakref
from collections.abc import Callable
from threading import Thread, get_ident

_inside: list[int] = []  # a thread's id for each guarded call that it is in
_closed = False
_alive: dict[object, tuple[Callable[[int], object], int, object]] = {}  # oldest first


class Owned:
    """Keep this for as long as `handle` is used. `needs` is freed only after it."""

    def __init__(self, handle: int, free: Callable[[int], object], needs: object = None) -> None:
        _alive[key := object()] = free, handle, needs
        weakref.finalize(self, _dropped, key).atexit = False


def guarded[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Nothing is freed at exit while `function` runs."""

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        _inside.append(thread := get_ident())
        try:
            if _closed and _inside.count(thread) == 1:
                raise SystemExit
            return function(*arguments, **keywords)
        finally:
            _inside.remove(thread)

    return call


def abandon(thread: Thread) -> None:
    """Exit is not to wait for this thread, whose call will never return."""
    while thread.ident in _inside:
        _inside.remove(thread.ident)


def close(patience: float) -> None:
    """Free everything, newest first, unless a call runs on for `patience` seconds."""
    global _closed
    _closed, deadline = True, time.monotonic() + patience
    while _inside:
        if time.monotonic() > deadline:
            return
        time.sleep(0.005)
    _inside.append(get_ident())  # lets our own calls through
    while _alive:
        _, (free, handle, _) = _alive.popitem()
        free(handle)
    _inside.remove(get_ident())


def _dropped(key: object) -> None:
    _inside.append(thread := get_ident())
    try:
        if not _closed:
            free, handle, _needs = _alive.pop(key)
            free(handle)
    finally:
        _inside.remove(thread)
