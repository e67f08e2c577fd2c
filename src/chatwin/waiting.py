"""Waits that end in `Cancelled` as soon as the caller's `cancelled()` says so."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from chatwin.errors import Cancelled

if TYPE_CHECKING:  # it imports logging, which is slow
    from concurrent.futures import Future

POLL_SECONDS = 0.05


def check(cancelled: Callable[[], bool]) -> None:
    if cancelled():
        raise Cancelled


def result_of[Result](future: Future[Result], cancelled: Callable[[], bool]) -> Result:
    from concurrent.futures import wait

    while not wait([future], POLL_SECONDS).done:
        check(cancelled)
    return future.result()


def in_thread[Result](
    call: Callable[[], Result], cancelled: Callable[[], bool], name: str
) -> Result:
    """For a call that cannot be stopped. Once cancelled, it is left to end by itself."""
    from concurrent.futures import Future

    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    check(cancelled)
    # Unlike an executor's thread, a daemon does not delay the exit.
    threading.Thread(target=run, name=name, daemon=True).start()
    return result_of(outcome, cancelled)


@contextmanager
def holding(lock: threading.Lock, cancelled: Callable[[], bool]) -> Iterator[None]:
    while not lock.acquire(timeout=POLL_SECONDS):
        check(cancelled)
    try:
        yield
    finally:
        lock.release()
