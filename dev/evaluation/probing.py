"""Asking a session what it would be given, without changing its chat."""

import statistics
from collections.abc import Iterable
from contextlib import closing, suppress

from chatwin import NoAnswer, Session, events


def recalled(session: Session, message: str, files: Iterable = ()) -> tuple[str, ...]:
    """The passages for a message. One that would have all of a text gone through gets none."""
    length, texts = len(session.exchanges), ()
    with suppress(NoAnswer), closing(session.stream(message, files=files)) as stream:
        for event in stream:
            if isinstance(event, events.Recalled | events.Whole | events.Text):
                texts = getattr(event, "texts", ())
                break
    if len(session.exchanges) > length:
        session.undo()
    return texts


def work_ahead(session: Session) -> None:
    """What the terminal does while the user reads and types."""
    session.prefill()
    for _ in session.prefill_typed("", lambda text: True):
        pass


def percent(outcomes: Iterable[bool]) -> float:
    return 100 * statistics.mean(outcomes)
