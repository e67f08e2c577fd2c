"""The one thread that owns the model. Front ends hand it requests and read its events."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from chatwin.conversation import commands
from chatwin.conversation.commands import Request
from chatwin.conversation.start import Start
from chatwin.errors import ChatwinError
from chatwin.events import Ended, Error, Event, Ready

if TYPE_CHECKING:
    from chatwin.conversation.conversation import Conversation


@dataclass(frozen=True)
class _Draft:
    text: str


_STOP = None


def _anything(text: str) -> bool:
    return True


def _nothing(text: str) -> bool:
    return False


class Worker:
    """Starting counts as the first request, so it too ends in `Ready` or `Ended`."""

    def __init__(self, start: Start, *, settles: bool = False) -> None:
        """With `settles`, each request ends by reading the window, so `Ready` means idle."""
        self.on_event: Callable[[], object] = lambda: None  # called on the worker's thread
        self._start, self._settles = start, settles
        self._inbox: SimpleQueue[Request | _Draft | None] = SimpleQueue()
        self._events: SimpleQueue[Event | BaseException] = SimpleQueue()
        self._cancel = threading.Event()
        self._wants: Callable[[str], bool] = _anything  # of a draft that is being read ahead
        self._unfinished = 1
        self._thread = threading.Thread(target=self._run, name="chatwin-worker", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def submit(self, request: Request, wants: Callable[[str], bool] = _nothing) -> None:
        self._wants = wants
        self._cancel.clear()
        self._unfinished += 1
        self._inbox.put(request)

    def send(self, message: str) -> None:
        self.submit(lambda conversation: conversation.send(message), message.startswith)

    def command(self, line: str) -> None:
        try:
            self.submit(commands.request(line))
        except ChatwinError as error:
            self.refuse(error)

    def refuse(self, error: ChatwinError) -> None:
        """Report bad input in its turn, like any other failed request."""
        self.submit(lambda conversation: conversation.emit(Error(str(error))))

    def draft(self, text: str) -> None:
        self._wants = _anything
        self._inbox.put(_Draft(text))

    def interrupt(self) -> None:
        self._cancel.set()

    def events(self, *, wait: bool = True) -> Iterator[Event]:
        """Events until every request is done; without `wait`, those that have arrived."""
        self.start()
        while self._unfinished if wait else not self._events.empty():
            event = self._events.get()
            if isinstance(event, BaseException):
                raise event
            if isinstance(event, Ready | Ended):
                self._unfinished = self._unfinished - 1 if isinstance(event, Ready) else 0
            yield event

    def close(self) -> None:
        """Stop any reply, and wait until the chat is saved."""
        self.interrupt()
        self._wants = _nothing
        self._inbox.put(_STOP)
        if self._thread.is_alive():
            self._thread.join()

    # The worker's own thread

    def _emit(self, event: Event | BaseException) -> None:
        self._events.put(event)
        self.on_event()

    def _run(self) -> None:
        try:
            conversation = self._open()
            self._serve(conversation)
            conversation.leave()
        except ChatwinError as error:
            self._emit(Error(str(error)))
            self._emit(Ended(error.status))
        except BaseException as bug:
            self._emit(bug)

    def _open(self) -> "Conversation":
        # Loading llama.cpp is slow, so it happens here while the prompt already takes keys.
        from chatwin.conversation.conversation import Conversation

        return Conversation(self._start, self._emit, self._cancel.is_set)

    def _serve(self, conversation: "Conversation") -> None:
        from chatwin.conversation import read_ahead

        item: Request | _Draft | None = lambda conversation: None  # noqa: E731
        while item is not _STOP:
            if isinstance(item, _Draft):
                steps = read_ahead.steps(conversation, item.text, lambda text: self._wants(text))
                item = self._idle(steps)
                continue
            last_reply = conversation.last_reply
            try:
                item(conversation)
            except ChatwinError as error:
                self._emit(Error(str(error)))
            if conversation.exit_status is not None:
                self._emit(Ended(conversation.exit_status))
                return
            if self._settles:
                read_ahead.settle(conversation)
                if conversation.last_reply is last_reply:  # that reading was for no reply
                    conversation.session.cache.restart_tally()
            self._emit(conversation.status())
            item = self._inbox.get()

    def _idle(self, steps: Iterator[float]) -> Request | _Draft | None:
        """Take steps until something arrives, so that only the latest draft is worked on."""
        # A draft that cannot be read is refused, with the reason, if it is ever sent.
        with suppress(ChatwinError):
            for pause in steps if self._inbox.empty() else ():
                with suppress(Empty):
                    return self._inbox.get(timeout=pause)
        return self._inbox.get()
