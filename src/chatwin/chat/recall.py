"""Chooses the passages to bring back when a message clearly refers to what has left the window.

A passage's score is the share of the message's keywords that it holds, the rarer ones weighing
more. A question about one thing scores high somewhere; a new subject scores low everywhere.
"""

import math
from collections import defaultdict
from collections.abc import Callable

from chatwin.chat import words
from chatwin.chat.chat import Chat
from chatwin.chat.passages import Passages

_MOST_PASSAGES = 2
_MOST_KEYWORDS = 12  # a longer text is a task of its own, and only its sentences are looked up
_MOST_HITS = 100
_UNSEEN_WEIGHT = 0.5  # a word new to the chat is more often a synonym than a new subject
_ENOUGH = 0.65
_ENOUGH_IF_PERSONAL = 0.3  # "my ...?" matched against what the user has said
_NEARLY_AS_GOOD = 0.8
_GOOD_ENOUGH_TO_CORRECT = 0.35


def look_up(
    index: Passages, chat: Chat, message: str, budget: int, size: Callable[[str], int]
) -> tuple[str, ...]:
    index.follow(chat)
    for query in _queries(message):
        chosen: list[str] = []
        for number in _best(index, query):  # the latest first
            passage = index.all[number]
            if passage.exchange >= chat.start or chat.exchanges[passage.exchange].pinned:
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
    scores: defaultdict[int, float] = defaultdict(float)
    matches: defaultdict[int, int] = defaultdict(int)
    total = 0.0
    for word in keywords:
        hits = index.having(word, _MOST_HITS)
        weight = math.log(2 + min(len(index.all), 10 * _MOST_HITS) / (len(hits) or 1))
        total += weight if hits else weight * _UNSEEN_WEIGHT
        for number in hits:
            scores[number] += weight
            matches[number] += 1

    told = {number: score for number, score in scores.items() if index.all[number].by_user}
    found = {n: s for n, s in told.items() if s >= _ENOUGH_IF_PERSONAL * total}
    if not (found and words.points_back(query)):
        # The user's own words outrank the model's, which may only be repeating a stale fact.
        found = {n: s for n, s in scores.items() if s >= _ENOUGH * total and matches[n] > 1}
        found = {n: s for n, s in found.items() if n in told} or found
    if not found:
        return []

    top = max(found.values())
    best = sorted(
        (n for n in found if found[n] >= _NEARLY_AS_GOOD * top), key=lambda n: (found[n], n)
    )
    corrections = [
        number
        for number, score in told.items()
        if number >= best[-1]
        and score >= _GOOD_ENOUGH_TO_CORRECT * top
        and words.tells_of_a_change(index.all[number].text)
    ]
    if corrections and max(corrections) > min(best):
        return [max(corrections)]
    return sorted(best[-_MOST_PASSAGES:], reverse=True)
