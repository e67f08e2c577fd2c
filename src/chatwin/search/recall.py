"""Chooses what to bring back of the exchanges that have left the window, if anything.

A needless recall costs a wait and can mislead the model, so the best hit has to clear a threshold.
The thresholds were fitted on the data that `make eval ARGS=--tuning` reports.
"""

from chatwin.chat.chat import Chat
from chatwin.search import wording
from chatwin.search.chunks import Chunk
from chatwin.search.corpus import Corpus, Hit
from chatwin.search.embedder import Embedder

_SHORTLIST = 3  # few, since every turn pays for it until the vectors have caught up
_ENOUGH = (1.0, 0.65, 0.42)  # for a message that is neither, one or both of asking and personal
_MARGIN, _LEAST = 0.45, 0.35  # the others must score this near to the best, and this much
_REPLY_PENALTY = 0.3  # the model may only be guessing, or repeating a stale fact
_PERSONAL_BONUS = 0.1  # "my brother" is not the brother in a pasted riddle
_MOST_CONSIDERED, _MOST_PASSAGES = 32, 6
_RELATED, _SAME_SUBJECT = 0.45, 0.55  # the cosine similarity of a statement and its correction
_RIVAL = 0.5  # the share of a statement's score that its replacement must have


def choose(said: Corpus, chat: Chat, query: str, embedder: Embedder | None) -> list[Chunk]:
    """The best first."""
    is_personal = wording.is_personal(query)
    if all(word.isdigit() for word in wording.keywords(query)):
        return []
    hits = [_weighed(hit, is_personal) for hit in said.rank(query, embedder, _SHORTLIST)]
    hits.sort(key=lambda hit: -hit.score)
    enough = _ENOUGH[is_personal + wording.asks(query)]
    if not hits or hits[0].score < enough:
        return []

    # A reply in the window proves nothing: it may well say "I don't know your dog's name".
    hits = [hit for hit in hits if hit.chunk.is_hidden(chat) or _is_users(hit)]
    telling = [hit for hit in hits[:_MOST_CONSIDERED] if _adds_to(query, hit.chunk.text)]
    least = max(_LEAST, telling[0].score - _MARGIN) if telling else 0
    hidden = [hit for hit in telling if hit.chunk.is_hidden(chat) and hit.score >= least]
    if not hidden or hidden[0].score < enough:
        return []

    changes = [hit for hit in hits if _is_users(hit) and wording.tells_of_a_change(hit.chunk.text)]
    restated = [hit for hit in telling if not hit.chunk.is_hidden(chat) and hit.score >= least]
    candidates = sorted([*changes, *restated], key=lambda hit: hit.number)
    chosen: list[Chunk] = []
    for hit in hidden[:_MOST_PASSAGES]:
        updates = [later for later in candidates if _may_update(said, later, hit)]
        current = [hit, *(later for later in updates if _replaces(said, chat, later, hit))][-1]
        if current.chunk.is_hidden(chat):
            # In doubt the model gets both, and the later one last, even if it is in the window.
            chosen += [current.chunk, *(later.chunk for later in updates[-1:])]
        elif not chosen:
            break
    return chosen


def _weighed(hit: Hit, is_personal: bool) -> Hit:
    if hit.chunk.source.role == "assistant":
        return hit._replace(score=hit.score - _REPLY_PENALTY)
    if is_personal and hit.score > _LEAST - _PERSONAL_BONUS and wording.is_personal(hit.chunk.text):
        return hit._replace(score=hit.score + _PERSONAL_BONUS)
    return hit


def _is_users(hit: Hit) -> bool:
    return hit.chunk.source.role == "user"


def _adds_to(query: str, text: str) -> bool:
    """A question has the very words of a later one, and none of its answer."""
    return not wording.only_asks(text) and text.casefold() != query.casefold()


def _may_update(said: Corpus, later: Hit, earlier: Hit) -> bool:
    return later.number > earlier.number and said.similarity(later, earlier) >= _RELATED


def _replaces(said: Corpus, chat: Chat, later: Hit, earlier: Hit) -> bool:
    # A longer passage has other facts too, so it is dropped only in favour of the window.
    is_one_fact = len(wording.sentences(earlier.chunk.text)) == 1 or not _is_users(earlier)
    return (
        (is_one_fact or not later.chunk.is_hidden(chat))
        and later.score >= _RIVAL * earlier.score
        and said.similarity(later, earlier) >= _SAME_SUBJECT
        and wording.tells_of_a_change(later.chunk.text)
    )
