"""The sessions, which share one model, and which of them a request goes to."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from chatwin import Cancelled, ChatwinError, Session
from chatwin.advice import worded
from chatwin.events import Notify
from chatwin.frontends.server.request import Request
from chatwin.text import counted

_MOST_SESSIONS = 8  # each has a process for its template
_SAME_CHAT = 0.5  # a request that keeps less of a chat may be another one that only begins alike

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Seat:
    session: Session
    is_busy: bool = False
    holds_chat: bool = False  # as opposed to a side request, which nothing is likely to follow
    used_at: float = 0


class Pool:
    def __init__(
        self,
        options: Mapping[str, Any],
        budget: int,
        on_event: Notify,
        cancelled: Callable[[], bool],
    ) -> None:
        """`budget` is in bytes, for all KV caches together."""
        self._keywords: dict[str, Any] = {**options, "on_event": on_event, "cancelled": cancelled}
        self._keywords |= {"save": False, "mcp": None, "whole": False}
        self._seats: list[Seat] = []
        first = self._open().session
        self.status, self.bytes_each = first.status(), first.cache_bytes
        self.size = max(1, min(_MOST_SESSIONS, budget // max(1, self.bytes_each)))
        if first.options.recall and first.options.on_full == "slide":
            # The first search fetches the embedder, which no client is to set off.
            first.add("Hello", "Hello")
            first.recall("Hello")
            first.clear()

    def close(self) -> None:
        for seat in self._seats:
            seat.session.close()

    def take(self, request: Request) -> Seat | None:
        """The session that holds this chat, or else the one with least to lose, if any is free."""
        free = [seat for seat in self._seats if not seat.is_busy]
        shares = {seat: seat.session.holds(request.history) for seat in free}
        seat = max(free, key=lambda seat: (shares[seat], seat.used_at), default=None)
        if not seat or shares[seat] < _SAME_CHAT:
            seat = self._unused() or self._least_needed(free, request)
        if seat:
            seat.is_busy = True
        return seat

    def release(self, seat: Seat, answered: Request | None) -> None:
        seat.is_busy = False
        if answered:
            seat.holds_chat, seat.used_at = answered.is_chat, time.monotonic()

    def _unused(self) -> Seat | None:
        if seat := next((s for s in self._seats if not (s.used_at or s.is_busy)), None):
            return seat
        if len(self._seats) < self.size:
            try:
                return self._open()
            except Cancelled:
                pass
            except ChatwinError as error:
                self.size = len(self._seats)
                why = worded(error.message, "shell")
                log.info(f"Keeping no more than {counted(self.size, 'chat')} ready. {why}")
        return None

    def _least_needed(self, free: list[Seat], request: Request) -> Seat | None:
        """Chats leave one session to side requests, so that a title never evicts a chat."""
        chats = sum(seat.holds_chat for seat in self._seats)
        replaces_chat = request.is_chat and chats >= self.size - 1
        return min(free, key=lambda s: (s.holds_chat != replaces_chat, s.used_at), default=None)

    def _open(self) -> Seat:
        self._seats.append(Seat(Session(**self._keywords)))
        return self._seats[-1]
