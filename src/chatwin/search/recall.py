"""Chooses the passages to bring back when a message clearly refers to what has left the window.

A passage's score is the share of the message's keywords that it holds, the rarer ones weighing
more. A question about one thing scores high somewhere; a new subject scores low everywhere.
"""

import math
from collections import defaultdict
from collections.abc import Callable

from chatwin.chat.chat import Chat
from chatwin.search import words
from chatwin.search.passages import Passages

_MOST_PASSAGES = 2
_MOST_KEYWORDS = 12  # a longer text is a task of its own, and only its sentences are looked up
_MOST_HITS = 100
_UNSEEN_WEIGHT = 0.5  # a word new to the chat is more often a synonym than a new subject
_ENOUGH = 0.65
_ENOUGH_IF_PERSONAL = 0.3  # "my ...?" matched against what the user has said
_ENOUGH_IF_ASKED = 0.45  # any other question, against the same
_NEARLY_AS_GOOD = 0.8
_FIRST_PERSON = 1.5
_SAME_SUBJECT = 0.4  # of the best passage's score, in keywords that a correction shares with it


def look_up(
    index: Passages, chat: Chat, message: str, budget: int, size: Callable[[str], int]
) -> tuple[str, ...]:
    index.follow(chat)
    for query in _queries(message):
        chosen: list[str] = []
        for number in _best(index, query):  # the latest first
            passage = index.all[number]
            if passage.exchange >= chat.start or passage.exchange in chat.pins:
                break  # the model can see this one, and anything older could only mislead it
            if passage.text not in chosen and size("\n".join([*chosen, passage.text])) <= budget:
                chosen.insert(0, passage.text)
        if chosen:
            return tuple(chosen)
    return ()


def _queries(message: str) -> list[str]:
    sentences = list(words.sentences(message[-600:]))
    asking = [s for s in sentences if words.points_back(s) and words.is_question(s)]
    return [message] if len(sentences) < 2 else [message[-600:], *asking[-2:]]


def _best(index: Passages, query: str) -> list[int]:
    keywords = words.keywords(query)
    if len(keywords) > _MOST_KEYWORDS:
        return []
    matched, scores = _match(index, keywords)
    told = {n for n in matched if index.all[n].by_user and not "".join(matched[n]).isdigit()}

    found, points_back = set(), words.points_back(query)
    if points_back:
        found = {n for n in told if scores[n] >= _ENOUGH_IF_PERSONAL}
    elif words.is_question(query.strip()):
        found = {n for n in told if scores[n] >= _ENOUGH_IF_ASKED}
    if not found:
        found = {n for n in matched if scores[n] >= _ENOUGH and len(matched[n]) > 1}
        found = found & told or found  # the model may only be repeating a stale fact
    if not found:
        return []

    if points_back:  # "my brother" is not the brother in a pasted riddle
        scores |= {
            n: scores[n] * _FIRST_PERSON for n in found if words.is_personal(index.all[n].text)
        }
    *_, best = ranked = sorted(found, key=lambda n: (scores[n], n))
    subject = matched[best]
    least_shared = _SAME_SUBJECT * sum(subject.values())
    corrections = [
        n
        for n in told
        if n >= best
        and sum(subject.get(word, 0) for word in matched[n]) >= least_shared
        and words.tells_of_a_change(index.all[n].text)
    ]
    if corrections:
        return [max(corrections)]
    close = [n for n in ranked[-_MOST_PASSAGES:] if scores[n] >= _NEARLY_AS_GOOD * scores[best]]
    return sorted(close, reverse=True)


def _match(
    index: Passages, keywords: list[str]
) -> tuple[dict[int, dict[str, float]], dict[int, float]]:
    """For each passage that has any of the keywords: their shares of the weight, and the sum."""
    hits = {word: index.having(word, _MOST_HITS) for word in keywords}
    size = min(len(index.all), 10 * _MOST_HITS)
    weights = {
        word: math.log(2 + size / len(found)) if found else math.log(2 + size) * _UNSEEN_WEIGHT
        for word, found in hits.items()
    }
    total = sum(weights.values())
    matched: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for word, found in hits.items():
        for number in found:
            matched[number][word] = weights[word] / total
    return matched, {number: sum(shares.values()) for number, shares in matched.items()}
