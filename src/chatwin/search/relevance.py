"""Decides which hits a message should be given, if any. docs/window.md has the measurements."""

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document
from chatwin.search import wording
from chatwin.search.chunks import Chunk, Source
from chatwin.search.corpus import Corpus, Hit

_LONGEST_QUERY = 400  # characters
_ENOUGH_IF_PERSONAL, _ENOUGH = 0.35, 1.0
_REPLY_PENALTY = 0.2  # the model may only be guessing, or repeating a stale fact
_NEARLY_AS_GOOD = 0.6
_SAME_SUBJECT = 0.45
_CORRECTION_MARGIN = 0.4


def query_of(text: str) -> str:
    """A long message has its question at the start or at the end."""
    half = _LONGEST_QUERY // 2
    return text if len(text) <= _LONGEST_QUERY else f"{text[:half]}\n{text[-half:]}"


def is_hidden(chat: Chat, source: Source, start: int = 0) -> bool:
    """Whether the model cannot see the source's text at that offset."""
    if isinstance(source.file, Document):
        return True
    if source.exchange >= len(chat.exchanges):
        return False
    exchange = chat.exchanges[source.exchange]
    return (
        (source.exchange < chat.start and source.exchange not in chat.pins)
        or 0 < source.message <= exchange.dropped
        or (exchange.messages[source.message] is exchange.reply and start < exchange.cut)
    )


def worth_recalling(hits: list[Hit], query: str, chat: Chat, corpus: Corpus) -> list[Chunk]:
    is_personal = wording.is_personal(query)
    hits = [
        hit._replace(score=hit.score - _REPLY_PENALTY * (hit.chunk.source.role == "assistant"))
        for hit in hits[:40]
        if not wording.only_asks(hit.chunk.text)
    ]
    hits.sort(key=lambda hit: -hit.score)
    hits = [hit for hit in hits if not any(_corrects(other, hit, corpus) for other in hits)]
    hidden = [hit for hit in hits if is_hidden(chat, hit.chunk.source, hit.chunk.start)]
    if not hidden or hidden[0].score < (_ENOUGH_IF_PERSONAL if is_personal else _ENOUGH):
        return []
    return [hit.chunk for hit in hidden if hit.score >= _NEARLY_AS_GOOD * hidden[0].score]


def _corrects(later: Hit, earlier: Hit, corpus: Corpus) -> bool:
    return (
        later.number > earlier.number
        and later.chunk.source.role == "user"
        and later.score >= _CORRECTION_MARGIN * earlier.score
        and wording.tells_of_a_change(later.chunk.text)
        and (corpus.similarity(later.number, earlier.number) or 1) >= _SAME_SUBJECT
    )


def concerns_files(hits: list[Hit]) -> bool:
    return bool(hits) and hits[0].score > 0.3
