"""What a front end can ask of a session, each with the events that answer it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from chatwin import Message, events
from chatwin.frontends.events import Event, Reopened, Returned

if TYPE_CHECKING:  # front ends start before llama.cpp has loaded
    from chatwin import Session

Request = Callable[["Session"], Iterable[Event] | None]


def send(session: "Session", text: str) -> Iterator[Event]:
    yield from session.stream(text)
    yield from _unanswered(session)


def edit(session: "Session", text: str) -> Iterator[Event]:
    before = session.exchange()
    yield from session.edit(text)
    if session.exchange() is before:  # it was stopped before its reply began
        yield Returned(Message.user(text), replaces_last=True)


def attach(session: "Session", message: Message) -> None:
    session.attach(*message.attachments)


def reopened(session: "Session") -> Iterator[Event]:
    yield Reopened(session.status().chat, session.exchanges)
    yield from _unanswered(session)


def tell(text: str) -> Request:
    return lambda _: [events.Info(text)]


def _unanswered(session: "Session") -> Iterator[Event]:
    if session.unanswered:
        yield Returned(session.unanswered)
