"""Scores numbered texts by the share of a query's keywords that they hold, weighted by IDF.

This is BM25 without term counts, which say little in short texts, and scaled to lie between 0 and
1, so that a threshold means the same in any chat.
"""

import math
import sqlite3
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from chatwin.search import wording

_STEM = 5  # letters; Porter knows only English endings
_MOST_KEYWORDS = 64
_UNSEEN = 0.5  # a word that no text has is as often a synonym as a new subject
_IN_PREVIOUS, _IN_NEXT = 0.5, 0.25  # a text often leaves its subject to its neighbours


class Keywords:
    def __init__(self, most_hits: int) -> None:
        """A word counts only in the last `most_hits` texts that have it, which bounds a query."""
        self._count, self._most_hits = 0, most_hits
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE texts USING fts5 (text, content = '', columnsize = 0, "
            f"prefix = {_STEM}, tokenize = 'porter unicode61 remove_diacritics 2')"
        )

    def extend(self, texts: list[str]) -> None:
        self._write("INSERT INTO texts (rowid, text) VALUES (?, ?)", texts, self._count)
        self._count += len(texts)

    def pop(self, texts: list[str]) -> None:
        """The index keeps no copy, so it must be given the last texts again to remove them."""
        delete = "INSERT INTO texts (texts, rowid, text) VALUES ('delete', ?, ?)"
        self._write(delete, texts, self._count - len(texts))
        self._count -= len(texts)

    def scores(self, query: str) -> NDArray[np.float32]:
        total, scores = 0.0, np.zeros(self._count + 2, np.float32)
        for word in wording.keywords(query)[-_MOST_KEYWORDS:]:
            rows = self._having(word)
            among = self._count - rows[-1] if len(rows) == self._most_hits else self._count
            weight = math.log(1 + (among + 1) / (len(rows) + 0.5)) * (1 if len(rows) else _UNSEEN)
            before = [scores[rows + offset] for offset in range(3)]
            for offset, share in (0, _IN_NEXT), (2, _IN_PREVIOUS), (1, 1):
                scores[rows + offset] = before[offset] + share * weight
            total += weight
        return scores[1:-1] / (total or 1)

    def _having(self, word: str) -> NDArray[np.int64]:
        forms = f'"{word}" OR "{word[:_STEM]}"*' if len(word) > _STEM + 1 else f'"{word}"'
        (rows,) = self._db.execute(
            "SELECT group_concat(rowid) FROM "
            "(SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rowid DESC LIMIT ?)",
            (forms, self._most_hits),
        ).fetchone()
        return np.fromstring(rows or "", np.int64, sep=",")

    def _write(self, statement: str, texts: Iterable[str], first: int) -> None:
        with self._db:
            self._db.executemany(statement, enumerate(map(wording.spaced, texts), first))
