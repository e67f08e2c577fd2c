"""Brings back passages that have left the window, when a message clearly refers to them.

FTS5 stems the words and finds candidates. A passage is recalled only if it holds most of what a
sentence of the message is about, each word weighing more the rarer it is in this chat.
"""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import is_not

from chatwin.chat.chat import Chat, Exchange
from chatwin.sequences import common_length

_PASSAGE_LENGTH = 240  # characters
_MOST_PASSAGES = 3
_MOST_KEYWORDS = 40
_MOST_HITS = 200  # per keyword; one that has more tells passages apart too little to matter
_ENOUGH = 0.5


@dataclass(frozen=True)
class _Passage:
    position: int
    by_user: bool
    text: str


class Recall:
    """An index in memory that follows the chat, so it never holds what was undone or cleared."""

    def __init__(self) -> None:
        self._indexed: tuple[Exchange, ...] = ()
        self._passages: list[_Passage] = []
        self._db = sqlite3.connect(":memory:", isolation_level=None)
        self._db.execute(
            "CREATE VIRTUAL TABLE passages USING fts5 "
            "(text, detail = none, tokenize = 'porter unicode61 remove_diacritics 2')"
        )

    def follow(self, chat: Chat, at_most: int | None = None) -> bool:
        """Index up to `at_most` more exchanges. True once the index has caught up."""
        same = common_length(self._indexed, chat.exchanges, is_not)
        self._indexed = chat.exchanges[: at_most and same + at_most]
        while self._passages and self._passages[-1].position >= same:
            self._passages.pop()
        first = len(self._passages)
        for position, exchange in enumerate(self._indexed[same:], same):
            for by_user, text in ((True, exchange.user), (False, exchange.reply)):
                self._passages += (_Passage(position, by_user, part) for part in _split(text))
        with self._db:
            self._db.execute("BEGIN")
            self._db.execute("DELETE FROM passages WHERE rowid >= ?", (first,))
            self._db.executemany(
                "INSERT INTO passages (rowid, text) VALUES (?, ?)",
                enumerate((passage.text for passage in self._passages[first:]), first),
            )
        return len(self._indexed) == len(chat.exchanges)

    def look_up(
        self, chat: Chat, message: str, budget: int, size: Callable[[str], int]
    ) -> tuple[str, ...]:
        return ()


def _split(text: str) -> Iterator[str]:
    yield text
