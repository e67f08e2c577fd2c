"""Chooses the parts of the chat's documents that a message should be given.

Someone who has attached a document is probably asking about it, so only a message that is clearly
about something else goes without. So does one that brings a document and points to no place in it:
a few passages would then pass for all of it.
"""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document, Message, Passage
from chatwin.search import scope, wording
from chatwin.search.chunks import Chunk
from chatwin.search.corpus import Corpus, Hit
from chatwin.search.embedder import Embedder

SHORTLIST = 40
_LOOSE_MATCH, _CLOSE_MATCH = 0.33, 0.5
_SHORT_QUESTION = 130  # characters; a longer message matches something loosely in any document
_MOST_BEHIND = 0.3  # the best score; weaker passages only distract a model, and cost a wait
_OWN_BONUS = 0.3  # for the documents of this very message
_MOST_FOLLOW_UPS = 4  # in a row, on one question


def choose(
    files: Corpus, chat: Chat, message: Message, embedder: Embedder | None
) -> Iterable[Chunk]:
    """The best first."""

    def rank(text: str) -> list[Hit]:
        hits = files.rank(text, embedder, SHORTLIST, lambda source: source.is_searched(chat))
        return sorted(hits, key=preference, reverse=True)

    def preference(hit: Hit) -> float:
        is_own = hit.chunk.source.exchange == len(chat.exchanges) and hit.chunk.is_hidden(chat)
        return hit.score + _OWN_BONUS * is_own

    def leading(hits: list[Hit]) -> list[Chunk]:
        return [hit.chunk for hit in hits if preference(hit) >= preference(hits[0]) - _MOST_BEHIND]

    query = wording.query_of(message.text)
    hits = rank(query) if wording.keywords(query) else []
    best = max((hit.score for hit in hits), default=0)
    named, found = _named_places(files, chat, query), leading(hits)
    if message.all(Document):
        return named if _is_vague(query, best) else [*named, *found]
    if subject := _followed_up(chat, query):
        both = zip_longest(leading(rank(f"{subject} {query}")), found)
        found = list(filter(None, chain.from_iterable(both)))
    elif not (named or wording.names_a_file(query) or best >= _enough_for(message.text)):
        return []
    if named or found:
        return [*named, *found]
    # With no match at all, the start of a document at least shows what it is.
    latest = next(source for source in reversed(files.sources) if source.is_searched(chat))
    return islice((chunk for chunk in files.chunks if chunk.source is latest), SHORTLIST)


def _is_vague(query: str, best: float) -> bool:
    """Outside English, meaning adds little to a score, so less is asked of it."""
    return best < (_CLOSE_MATCH if query.isascii() else _LOOSE_MATCH) and scope.is_brief(query)


def _enough_for(text: str) -> float:
    return _LOOSE_MATCH if wording.asks(text) and len(text) <= _SHORT_QUESTION else _CLOSE_MATCH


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
