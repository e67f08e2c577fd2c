"""Marks what a search matched in a text, and cuts out the few words around that."""

import re
import sqlite3
from itertools import islice

MARK = "\ufdd0"  # a noncharacter, which goes before and after each match
_BEFORE, _AFTER = 24, 48  # characters around the start of a match
_MOST_MATCHES = 100  # that are compared
_PIECE = re.compile(r".{1,2000}\S{0,100}", re.DOTALL)


class Marker:
    """Marks terms as the search index matches them, whatever their ending, case or accents.

    SQLite's `highlight` takes quadratic time, so it gets only the best piece of a long text.
    """

    def __init__(self, terms: list[str]) -> None:
        self._query, self._db = " OR ".join(terms), sqlite3.connect(":memory:")
        tokenizer = "porter unicode61 remove_diacritics 2"
        self._db.execute(f"CREATE VIRTUAL TABLE pieces USING fts5 (text, tokenize = '{tokenizer}')")

    def marked(self, text: str) -> str:
        self._db.executemany("INSERT INTO pieces VALUES (?)", zip(_PIECE.findall(text)))
        query = "SELECT highlight(pieces, 0, ?1, ?1) FROM pieces(?2) ORDER BY rank LIMIT 1"
        best = self._db.execute(query, (MARK, self._query)).fetchall()
        self._db.rollback()
        return str(best[0][0]) if best else ""

    def close(self) -> None:
        self._db.close()


def marked_exactly(text: str, exact: str) -> str:
    return text.replace(exact, MARK + exact + MARK, 1)


def excerpt(marked: str) -> tuple[str, ...]:
    """One line, where the most different matches lie together: plain and matching text by turns."""
    matches = list(islice(re.finditer(f"{MARK}[^{MARK}]*{MARK}", marked), _MOST_MATCHES))
    if not matches:
        return ()

    def near(first: re.Match[str]) -> list[re.Match[str]]:
        return [match for match in matches if 0 <= match.start() - first.start() < _AFTER]

    shown = max(map(near, matches), key=lambda group: len({match[0].lower() for match in group}))
    start, end = shown[0].start(), shown[-1].end()
    before = marked[max(0, start - _BEFORE) : start].replace(MARK, "")
    after = marked[end : (stop := start + _AFTER)].replace(MARK, "")
    if start > _BEFORE:
        before = "…" + re.sub(r"^\S*\s+", "", before)
    if max(end, stop) < len(marked):
        after = re.sub(r"\s+\S*$", "", after) + "…"
    return tuple(" ".join((before + marked[start:end] + after).split()).split(MARK))
