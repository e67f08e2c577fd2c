"""How a fetch reports its progress and is cancelled, whatever it is waiting for.

A blocked socket cannot be interrupted from another thread. So each network call runs on a thread
of its own, which a cancelled fetch abandons. Files, locks and callbacks stay on the caller's
thread, so an abandoned call holds nothing that the next fetch needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from chatwin import waiting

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
        waiting.check(self.cancelled)

    def wait_for[Result](self, call: Callable[[], Result]) -> Result:
        return waiting.in_thread(call, self.cancelled, THREAD_NAME)
