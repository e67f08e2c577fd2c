"""Shares the model between requests, on one thread, since two decodes would fight for the cores.

The request that has had the least time takes the next step, and a newcomer starts level with it.
A step is one token. A long prefill cannot pause, but it reports progress between its batches, and
the others take their steps from inside that callback.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from chatwin import ChatwinError
from chatwin.events import Event, Info, Progress
from chatwin.frontends.server.job import Done, Job
from chatwin.frontends.server.pool import Pool, Seat
from chatwin.frontends.server.refusal import Refusal
from chatwin.text import counted, printable

MOST_WAITING = 64
_PAUSE = 0.05  # seconds without a request, after which there is time to prefill ahead

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Running:
    job: Job
    seat: Seat
    steps: Iterator[bool]
    seconds: float


class Scheduler:
    pool: Pool

    def __init__(self) -> None:
        self._waiting: deque[Job] = deque()
        self._has_news = threading.Event()  # a request has come, or a session has become free
        self._running: list[_Running] = []
        self._stack: list[_Running] = []  # those that are inside a step
        self._just_replied: list[Seat] = []
        self._charged_at = 0.0
        self._is_stopping = self._is_ahead = False

    def open(self, options: Mapping[str, Any], budget: int) -> Pool:
        self.pool = Pool(options, budget, self._on_event, self._is_cancelled)
        return self.pool

    def submit(self, job: Job) -> None:
        """This, `wake` and `stop` are for the thread that speaks HTTP."""
        if self._is_stopping:
            raise _stopping()
        if sum(not other.is_cancelled for other in self._waiting.copy()) >= MOST_WAITING:
            raise Refusal(429, "queue_full", f"{MOST_WAITING} requests are waiting. Try again.")
        self._waiting.append(job)
        self.wake()

    def wake(self) -> None:
        self._has_news.set()

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()

    def run(self) -> None:
        """Until `stop`."""
        with closing(self.pool):
            while (running := self._next()) or not self._is_stopping:
                if running:
                    self._step(running)
                elif not self._has_news.wait(_PAUSE if self._just_replied else None):
                    self._prefill_ahead()

    def _next(self) -> _Running | None:
        ready = [running for running in self._running if running not in self._stack[:-1]]
        # A client that stops a reply may ask again at once, and wants the same session.
        if stopped := next((running for running in ready if running.job.is_cancelled), None):
            return stopped
        if self._has_news.is_set():
            ready += self._admit(level=min((running.seconds for running in ready), default=0))
        return min(ready, key=lambda running: running.seconds, default=None)

    def _admit(self, level: float) -> list[_Running]:
        self._has_news.clear()
        admitted = []
        for job in self._waiting.copy():
            if job.is_cancelled or self._is_stopping:
                self._waiting.remove(job)
                self._report(job)
            elif seat := self.pool.take(job.request):
                self._waiting.remove(job)
                admitted.append(_Running(job, seat, job.steps(seat.session), level))
        self._running += admitted
        return admitted

    def _step(self, running: _Running) -> None:
        self._charged_at = time.perf_counter()
        self._stack.append(running)
        has_more = next(running.steps, False)
        self._charge()
        self._stack.pop()
        if not has_more:
            self._finish(running)

    def _finish(self, running: _Running) -> None:
        job, seat = running.job, running.seat
        self._running.remove(running)
        self.pool.release(seat, None if isinstance(job.outcome, Refusal) else job.request)
        self._just_replied = [other for other in self._just_replied if other is not seat]
        if isinstance(job.outcome, Done) and seat.holds_chat and not job.outcome.reply.calls:
            self._just_replied.append(seat)
        self._report(job)
        self.wake()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Info) and not self._stack:  # one about a request might quote it
            log.info(printable(event.text))
        if isinstance(event, Progress) and event.total and self._stack:
            # Those who came during the last batch start level with where it began.
            self._next()
            self._charge()
            while (other := self._next()) and other is not self._stack[-1]:
                self._step(other)

    def _charge(self) -> None:
        now = time.perf_counter()
        self._stack[-1].seconds += now - self._charged_at
        self._charged_at = now

    def _is_cancelled(self) -> bool:
        if self._stack:
            return self._is_stopping or self._stack[-1].job.is_cancelled
        return self._is_stopping or (self._is_ahead and bool(self._waiting))

    def _prefill_ahead(self) -> None:
        """Finish any slide and close the reply now, so that the next turn need not."""
        if self._just_replied:
            self._is_ahead = True
            with suppress(ChatwinError):
                self._just_replied.pop().session.prefill()
            self._is_ahead = False

    def _report(self, job: Job) -> None:
        if isinstance(done := job.outcome, Done):
            reply = done.reply
            log.info(
                f"200 {counted(sum(job.request.history.sizes), 'message')}, "
                f"{done.left_out:,} left out; tokens: {reply.reused_tokens:,} read before, "
                f"{reply.read_tokens:,} read now, {reply.reply_tokens:,} written; "
                f"began after {reply.wait_seconds:.2f} s"
            )
        elif job.is_cancelled:
            log.info("A client left before its reply was over.")
        job.send(job.outcome or _stopping())


def _stopping() -> Refusal:
    return Refusal(503, "stopping", "The server is stopping.")
