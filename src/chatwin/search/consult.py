"""Chooses the parts of the chat's documents that a message should be given.

Someone who has attached a document is probably asking about it, so only a message that is clearly
about something else goes without.
"""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document, Message, Passage
from chatwin.search import wording
from chatwin.search.chunks import Chunk
from chatwin.search.corpus import Corpus, Hit
from chatwin.search.embedder import Embedder

SHORTLIST = 40
_ENOUGH_IF_ASKED, _ENOUGH = 0.33, 0.5
_OWN_BONUS = 0.3  # for the documents of this very message
_MOST_FOLLOW_UPS = 4  # in a row, on one question


def choose(
    files: Corpus, chat: Chat, message: Message, embedder: Embedder | None
) -> Iterable[Chunk]:
    """The best first."""

    def rank(text: str) -> list[Hit]:
        return files.rank(text, embedder, SHORTLIST, lambda source: source.is_searched(chat))

    def is_own(chunk: Chunk) -> bool:
        return chunk.source.exchange == len(chat.exchanges) and chunk.is_hidden(chat)

    query, has_document = wording.query_of(message.text), bool(message.all(Document))
    hits = rank(query) if wording.keywords(query) else []
    subject = None if has_document else _followed_up(chat, query)
    named = _named_places(files, chat, query)
    enough = _ENOUGH_IF_ASKED if wording.asks(query) else _ENOUGH
    is_related = bool(hits and hits[0].score >= enough) or wording.names_a_file(query)
    if not (has_document or subject or named or is_related):
        return []

    hits.sort(key=lambda hit: -hit.score - _OWN_BONUS * is_own(hit.chunk))
    if subject:
        both = zip_longest(rank(f"{subject} {query}"), hits)
        hits = list(filter(None, chain.from_iterable(both)))
    if hits:
        return chain(named, (hit.chunk for hit in hits))
    # With no match at all, the start of a document at least shows what it is.
    latest = next(source for source in reversed(files.sources) if source.is_searched(chat))
    return named or islice((chunk for chunk in files.chunks if chunk.source is latest), SHORTLIST)


def _followed_up(chat: Chat, query: str) -> str | None:
    """The question about a file that this one leaves its subject to."""
    if wording.is_follow_up(query):
        for exchange in reversed(chat.exchanges[-_MOST_FOLLOW_UPS:]):
            asked = exchange.question
            if not asked.attachments and not any(found.file for found in asked.all(Passage)):
                break
            if asked.attachments or not wording.is_follow_up(asked.text):
                return wording.query_of(asked.text)
    return None


def _named_places(files: Corpus, chat: Chat, query: str) -> list[Chunk]:
    """The page or line that it asks for by number, in the files it names or else the latest."""
    page, line = wording.page_named(query), wording.line_named(query)
    if not page and not line:
        return []
    hidden = [source for source in files.sources if source.is_searched(chat)]
    meant = [source for source in hidden if source.name.rpartition("/")[2] in query] or hidden
    if page:
        found = [chunk for chunk in files.chunks if chunk.page == page]
    else:
        found = [c for c in files.chunks if not c.page and c.line <= line <= c.last_line]
    latest = next((s for s in reversed(meant) if any(c.source is s for c in found)), None)
    return [chunk for chunk in found if chunk.source is latest]
