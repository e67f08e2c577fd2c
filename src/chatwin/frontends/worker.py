"""The one thread that owns the session. Front ends hand it requests and follow its events.

The main thread stays free for keys and signals, which a decode would hold up.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import chatwin
from chatwin import Cancelled, ChatwinError, WindowFull, events
from chatwin.advice import Place, worded
from chatwin.frontends import commands, requests
from chatwin.frontends.events import Answer, Asked, Ended, Error, Event, Full, Interrupted, Pending
from chatwin.frontends.frames import Frames
from chatwin.frontends.requests import Request
from chatwin.frontends.signals import on_ctrl_c

if TYPE_CHECKING:
    from chatwin import Session

_POLL_SECONDS, _AT_ONCE = 0.1, 0.02
_WORTH_A_BATCH = 16  # tokens
_Item = Request | str | None  # a request, the text that is being typed, or the order to stop


@dataclass
class Outcome:
    exit_status: int | None = None
    failed: bool = False
    interrupted: bool = False
    replied: bool = False


class Worker:
    """Opening the session counts as the first request, so it too ends in `Status` or `Ended`."""

    def __init__(
        self,
        keywords: dict[str, Any],
        files: Sequence[str] = (),
        *,
        prefills: bool = False,
        can_ask: bool = False,
    ) -> None:
        """With `prefills`, each request ends by prefilling the window.

        `can_ask` says that there is a person to ask whether a tool may run.
        """
        self._always: set[str] = set()
        keywords = {**keywords, "approve": self._approve if can_ask else None}
        self.on_event: Callable[[], object] = lambda: None  # called on the worker's thread
        self._keywords, self._files, self._prefills = keywords, files, prefills
        self._inbox: SimpleQueue[_Item] = SimpleQueue()
        self._outbox: SimpleQueue[Event | BaseException] = SimpleQueue()
        self._frames = Frames(self._post)
        self._place: Place = "shell" if keywords.get("one_shot") else "chat"
        self._is_open = self._is_cancelled = self._is_closing = False
        self._wants: Callable[[str], bool] = _anything  # of the text that is being prefilled
        self._unfinished = 1
        self._thread = threading.Thread(target=self._run, name="chatwin-worker", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def submit(self, request: Request, wants: Callable[[str], bool] | None = None) -> None:
        self._wants, self._is_cancelled = wants or _nothing, False
        self._unfinished += 1
        self._inbox.put(request)

    def send(self, text: str) -> None:
        self.submit(partial(requests.send, text=text), text.startswith)

    def command(self, line: str) -> None:
        self.submit(partial(commands.run, line=line))

    def refuse(self, error: ChatwinError) -> None:
        """Report bad input in its turn, like any other failed request."""
        self.submit(lambda _: [Error(str(error))])

    def typed(self, text: str) -> None:
        self._wants = _anything
        self._inbox.put(text)

    def interrupt(self) -> None:
        self._is_cancelled, self._wants = True, _nothing
        if not self._is_open:  # the model goes on loading, but nobody need wait for it
            self._outbox.put(Cancelled())

    def follow(self, show: Callable[[Event], None], *, wait: bool = True) -> Outcome:
        """Show events until every request is done; without `wait`, those that have arrived."""
        self.start()
        outcome = Outcome()
        with on_ctrl_c(self.interrupt):
            while self._unfinished if wait else not self._outbox.empty():
                match event := self._outbox.get():
                    case Cancelled():
                        if self._withdraw_requests():
                            show(Interrupted())
                            return Outcome(interrupted=True)
                        continue
                    case BaseException():
                        raise event
                    case events.Status():
                        self._unfinished -= 1
                    case Ended():
                        self._unfinished, outcome.exit_status = 0, event.status
                    case Error():
                        outcome.failed = True
                    case events.Reply():
                        outcome.replied, outcome.interrupted = True, event.stop == "interrupted"
                    case Interrupted():
                        outcome.interrupted = True
                show(event)
        return outcome

    def close(self) -> list[str]:
        """Stop any wait, and close the session. Returns the errors that nobody has seen."""
        self._is_closing, self._wants = True, _nothing
        self._inbox.put(None)
        if self._thread.is_alive():
            self._thread.join()
        unseen = (self._outbox.get() for _ in range(self._outbox.qsize()))
        return [event.message for event in unseen if isinstance(event, Error)]

    def _withdraw_requests(self) -> bool:
        if self._is_open:
            return False
        with suppress(Empty):
            while True:
                self._unfinished -= callable(self._inbox.get_nowait())
        return True

    # The worker's own thread

    def _post(self, event: Event | BaseException) -> None:
        self._outbox.put(event)
        self.on_event()

    def _emit(self, event: Event) -> None:
        if type(event) is events.Info:
            event = events.Info(worded(event.text, self._place))
        self._frames.add(event)

    def _should_stop(self) -> bool:
        return self._is_closing or (self._is_cancelled and self._is_open)

    def _approve(self, name: str, arguments: dict[str, Any]) -> bool:
        if name in self._always:
            return True
        answers: SimpleQueue[Answer] = SimpleQueue()
        self._emit(Asked(answers.put))
        while not self._should_stop():
            with suppress(Empty):
                if (answer := answers.get(timeout=_POLL_SECONDS)) == "stop":
                    break
                self._always |= {name} if answer == "always" else set()
                return answer != "no"
        raise Cancelled

    def _run(self) -> None:
        try:
            keywords = {**self._keywords, "on_event": self._emit, "cancelled": self._should_stop}
            with chatwin.Session(**keywords) as session:
                if self._files:
                    session.attach(*self._files)
                self._is_open = True
                self._serve(session, requests.reopened if keywords.get("resume") else _no_request)
        except Cancelled as cancelled:
            self._emit(Ended(cancelled.status))
        except ChatwinError as error:
            self._emit(Error(worded(error.message, "shell")))  # there is no chat to /set in
            self._emit(Ended(error.status))
        except BaseException as bug:
            self._post(bug)

    def _serve(self, session: Session, item: _Item) -> None:
        while item is not None:
            if isinstance(item, str):
                item = self._work_ahead(self._steps(session, item))
                continue
            last_reply = session.last_reply
            if not self._carry_out(session, item):
                return
            item = self._finish(session, has_replied=session.last_reply is not last_reply)

    def _finish(self, session: Session, *, has_replied: bool) -> _Item:
        """End a request with its status, and wait for what comes next."""
        prefills = self._prefills and not self._is_cancelled
        if prefills:
            # The few tokens that close a reply cost a whole pass over the weights. If the next
            # message follows at once, they share a batch with it instead.
            at_least = _WORTH_A_BATCH if has_replied else 0
            self._carry_out(session, lambda session: session.prefill(at_least=at_least))
        self._emit(session.status())
        if prefills and has_replied:
            with suppress(Empty):
                return self._inbox.get(timeout=_AT_ONCE)
            with suppress(ChatwinError):
                session.prefill()
        return self._inbox.get()

    def _carry_out(self, session: Session, request: Request) -> bool:
        """False if it ends the chat."""
        event: Event | None = None
        try:
            for event in request(session) or ():
                self._emit(event)
        except WindowFull as full:
            self._emit(Full(full.ctx, worded(full.advice, "shell")))
            self._emit(event := Ended(full.status))
        except Cancelled:
            self._emit(Interrupted())
        except ChatwinError as error:
            self._emit(Error(worded(error.message, self._place)))
        return not isinstance(event, Ended)

    def _steps(self, session: Session, typed: str) -> Iterator[float]:
        text = "" if commands.is_command(typed) else typed
        self._emit(Pending(session.count_tokens(text)))
        yield from session.prefill_typed(text, lambda text: self._wants(text))

    def _work_ahead(self, steps: Iterator[float]) -> _Item:
        """Take steps until something arrives, so that only the latest input is worked on."""
        # Input that cannot be prefilled is refused, with the reason, if it is ever sent.
        with suppress(ChatwinError):
            for pause in steps if self._inbox.empty() else ():
                with suppress(Empty):
                    return self._inbox.get(timeout=pause)
        return self._inbox.get()


def _no_request(session: Session) -> None:
    pass


def _anything(text: str) -> bool:
    return True


def _nothing(text: str) -> bool:
    return False
