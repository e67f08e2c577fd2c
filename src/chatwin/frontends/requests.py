"""What a front end can ask of a session, each with the events that answer it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from chatwin import File, Image, Message
from chatwin.frontends.events import Event, Reopened, Returned

if TYPE_CHECKING:  # front ends start before llama.cpp has loaded
    from chatwin import Session

Request = Callable[["Session"], Iterable[Event] | None]


def send(session: Session, text: str, **more: Any) -> Iterator[Event]:
    yield from session.stream(text, **more)
    yield from _unanswered(session)


def send_piped(session: Session, piped: str | bytes, prompt: str) -> Iterator[Event]:
    """Piped text is the start of the message if it fits there, and otherwise an attached file."""
    if isinstance(piped, bytes):
        return send(session, prompt, files=[Image("standard input", piped)])
    message = "\n\n".join(filter(None, [piped.rstrip(), prompt]))
    if not piped or session.fits(message):
        return send(session, message)
    return send(session, prompt, files=[File("standard input", piped)])


def edit(session: Session, text: str) -> Iterator[Event]:
    before = session.exchange()
    yield from session.edit(text)
    if session.exchange() is before:  # it was stopped before its reply began
        yield Returned(Message.user(text), replaces_last=True)


def attach(session: Session, message: Message) -> None:
    session.attach(*message.attachments)


def reopened(session: Session) -> Iterator[Event]:
    yield Reopened(session.status().chat, session.exchanges)
    yield from _unanswered(session)


def _unanswered(session: Session) -> Iterator[Event]:
    if session.unanswered:
        yield Returned(session.unanswered)
