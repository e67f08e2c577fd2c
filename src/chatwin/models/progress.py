"""How a fetch reports its progress and is cancelled, whatever it is waiting for.

A blocked socket cannot be interrupted from another thread. So each network call runs on a thread
of its own, which a cancelled fetch abandons. Files, locks and callbacks stay on the caller's
thread, so an abandoned call holds nothing that the next fetch needs.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from chatwin.errors import Cancelled

POLL_SECONDS = 0.05
THREAD_NAME = "chatwin-fetch"


class Report(Protocol):
    def __call__(self, text: str, done: int = 0, total: int = 0, /) -> None:
        """Takes a message, or with a `total`, how many bytes of a step are done."""


def silent(text: str, done: int = 0, total: int = 0) -> None:
    pass


@dataclass(frozen=True)
class Progress:
    cancelled: Callable[[], bool]
    report: Report

    def check(self) -> None:
        if self.cancelled():
            raise Cancelled

    def wait_for[Result](self, call: Callable[[], Result]) -> Result:
        from concurrent.futures import Future, wait

        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        self.check()
        # Unlike an executor's thread, a daemon does not delay the exit.
        threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()
        while not wait([outcome], POLL_SECONDS).done:
            self.check()
        return outcome.result()
