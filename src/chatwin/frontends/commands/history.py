"""The chat as /history shows it."""

from typing import TYPE_CHECKING

from chatwin import Exchange
from chatwin.frontends.events import Entry, Transcript

if TYPE_CHECKING:
    from chatwin import Session


def transcript(session: Session, first: int) -> Transcript:
    marks = {share.number: "pinned" if share.pinned else "" for share in session.context().shares}
    return Transcript.of(
        [
            _entry(number, exchange, marks.get(number))
            for number, exchange in enumerate(session.exchanges[first - 1 :], first)
        ]
    )


def _entry(number: int, exchange: Exchange, mark: str | None) -> Entry:
    if mark is None:
        mark = "the model no longer sees this"
    elif exchange.cut or exchange.dropped:
        mark = "the model sees only part of this"
    results = (message for message in exchange.steps if message.role == "tool")
    return Entry(
        heading=f"{number} · {mark}" if mark else str(number),
        question="\n".join(
            [*(f"[{file.name}]" for file in exchange.question.attachments), exchange.question.text]
        ).rstrip(),
        steps=tuple(f"A tool gave: {result.gist(200)}" for result in results),
        reply=exchange.reply.text,
    )
