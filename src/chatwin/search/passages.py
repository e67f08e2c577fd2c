"""A full-text index of a chat's passages. It lives in memory and follows the chat, so it never
holds another chat, or what was undone."""

import sqlite3
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from operator import is_not

from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.search import words
from chatwin.sequences import common_length

_LENGTH = 200  # characters
_STEM = 5  # letters; Porter knows only English endings


@dataclass(frozen=True)
class Passage:
    exchange: int
    by_user: bool
    text: str


class Passages:
    def __init__(self) -> None:
        self.all: list[Passage] = []
        self._indexed: tuple[Exchange, ...] = ()
        self._db = sqlite3.connect(":memory:")
        self._db.execute(
            "CREATE VIRTUAL TABLE passages USING fts5 (user, reply, detail = column, "
            f"prefix = {_STEM}, tokenize = 'porter unicode61 remove_diacritics 2')"
        )

    def follow(self, chat: Chat, at_most: int | None = None) -> bool:
        """Index up to `at_most` more exchanges. True once the index has caught up."""
        same = common_length(self._indexed, chat.exchanges, is_not)
        self._indexed = chat.exchanges[: at_most and same + at_most]
        while self.all and self.all[-1].exchange >= same:
            self.all.pop()
        first = len(self.all)
        for index, exchange in enumerate(self._indexed[same:], same):
            # A question holds the very words of a later one, and none of its answer.
            told = (
                s for s in words.sentences(exchange.question.content) if not words.is_question(s)
            )
            self.all += (Passage(index, True, text) for text in _packed(told))
            answered = words.sentences(exchange.reply.text)
            self.all += (Passage(index, False, text) for text in _packed(answered))
        with self._db:
            self._db.execute("DELETE FROM passages WHERE rowid >= ?", (first,))
            self._db.executemany(
                "INSERT INTO passages (rowid, user, reply) VALUES (?, ?, ?)",
                (
                    (number, *((p.text, "") if p.by_user else ("", p.text)))
                    for number, p in enumerate(self.all[first:], first)
                ),
            )
        return len(self._indexed) == len(chat.exchanges)

    def having(self, word: str, most: int) -> list[int]:
        """The numbers of the latest passages with a form of `word`: `most` for each speaker."""
        forms = f'"{word}" OR "{word[:_STEM]}"*' if len(word) > _STEM + 1 else f'"{word}"'
        query = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rowid DESC LIMIT ?"
        return [
            number
            for speaker in ("user", "reply")
            for (number,) in self._db.execute(query, (f"{speaker}: ({forms})", most))
        ]


def _packed(sentences: Iterator[str]) -> Iterator[str]:
    passage = ""
    for sentence in sentences:
        for part in [sentence] if len(sentence) <= _LENGTH else textwrap.wrap(sentence, _LENGTH):
            if passage and len(passage) + len(part) >= _LENGTH:
                yield passage
                passage = ""
            passage = f"{passage} {part}".lstrip()
    if passage:
        yield passage
