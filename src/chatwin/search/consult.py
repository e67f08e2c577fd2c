"""Chooses the parts of the chat's documents that a message should be given.

Someone who has attached a document is probably asking about it, so only a message that is clearly
about something else goes without.
"""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Document, Message, Passage
from chatwin.search import intent, scope, wording
from chatwin.search.chunks import Chunk
from chatwin.search.corpus import Corpus, Hit
from chatwin.search.embedder import Embedder

SHORTLIST = 40
_LOOSE_MATCH, _CLOSE_MATCH = 0.33, 0.5
_SHORT_QUESTION = 130  # characters; a longer message matches something loosely in any document
_MOST_BEHIND = 0.4  # the best score; weaker passages only distract a model, and cost a wait
_LIKELY, _LIKELY_IF_EARLIER = 0.6, 0.5  # that a message is about all of a document
_OWN_BONUS = 0.3  # for the documents of this very message
_MOST_FOLLOW_UPS = 4  # in a row, on one question


def needs_all(files: Corpus, chat: Chat, message: Message, embedder: Embedder | None) -> bool:
    """Whether it is likelier to be about all of the documents than about the best passage."""
    query, asked = wording.query_of(message.text), intent.of(message.text, embedder)
    if _named_places(files, chat, query):
        return False
    best = max((hit.score for hit in _ranked(files, chat, query, embedder)), default=0)
    if not message.all(Document):
        return _is_related(message, best) and asked.document > max(_LIKELY_IF_EARLIER, best)
    is_vague = best < _LOOSE_MATCH and scope.is_brief(query)
    return is_vague or asked.document / (asked.document + asked.lookup) > max(_LIKELY, best)


def choose(
    files: Corpus, chat: Chat, message: Message, embedder: Embedder | None
) -> Iterable[Chunk]:
    """The best first."""

    def preference(hit: Hit) -> float:
        is_own = hit.chunk.source.exchange == len(chat.exchanges) and hit.chunk.is_hidden(chat)
        return hit.score + _OWN_BONUS * is_own

    def leading(hits: list[Hit]) -> list[Chunk]:
        hits = sorted(hits, key=preference, reverse=True)
        return [hit.chunk for hit in hits if preference(hit) >= preference(hits[0]) - _MOST_BEHIND]

    query, has_document = wording.query_of(message.text), bool(message.all(Document))
    hits = _ranked(files, chat, query, embedder)
    named, found = _named_places(files, chat, query), leading(hits)
    is_related = _is_related(message, hits[0].score if hits else 0)
    # In "And what time is it in Lisbon?", two words that the files lack make a new subject.
    may_follow_up = not has_document and (is_related or len(wording.keywords(query)) < 2)
    if subject := may_follow_up and _followed_up(chat, query):
        both = zip_longest(leading(_ranked(files, chat, f"{subject} {query}", embedder)), found)
        found = list(filter(None, chain.from_iterable(both)))
    elif not (has_document or named or is_related):
        return []
    if named or found:
        return [*named, *found]
    # With no match at all, the start of a document at least shows what it is.
    latest = next(source for source in reversed(files.sources) if source.is_searched(chat))
    return islice((chunk for chunk in files.chunks if chunk.source is latest), SHORTLIST)


def _ranked(files: Corpus, chat: Chat, text: str, embedder: Embedder | None) -> list[Hit]:
    if not wording.keywords(text):
        return []
    return files.rank(text, embedder, SHORTLIST, lambda source: source.is_searched(chat))


def _is_related(message: Message, best: float) -> bool:
    is_short_question = wording.asks(message.text) and len(message.text) <= _SHORT_QUESTION
    enough = _LOOSE_MATCH if is_short_question else _CLOSE_MATCH
    return best >= enough or wording.names_a_file(wording.query_of(message.text))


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
