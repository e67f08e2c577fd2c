"""Asking a session what it would be given, without changing its chat."""

import statistics
from collections.abc import Iterable
from contextlib import closing, suppress

from chatwin import NoAnswer, Session, events


def opening(session: Session, message: str, files: Iterable = ()) -> events.Event | None:
    """How the reply would begin: with passages, by going through a text, or with neither."""
    length, first = len(session.exchanges), None
    with suppress(NoAnswer), closing(session.stream(message, files=files)) as stream:
        kinds = events.Recalled | events.Whole | events.Text
        first = next((event for event in stream if isinstance(event, kinds)), None)
    if len(session.exchanges) > length:
        session.undo()
    return first


def recalled(session: Session, message: str, files: Iterable = ()) -> tuple[str, ...]:
    return getattr(opening(session, message, files), "texts", ())


def work_ahead(session: Session) -> None:
    """What the terminal does while the user reads and types."""
    session.prefill()
    for _ in session.prefill_typed("", lambda text: True):
        pass


def percent(outcomes: Iterable[bool]) -> float:
    return 100 * statistics.mean(outcomes)
