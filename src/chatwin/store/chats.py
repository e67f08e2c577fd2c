"""Saved chats: writing, finding and erasing them."""

import re
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from operator import is_not
from typing import Any

from chatwin.advice import Advice
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange
from chatwin.errors import ChatwinError
from chatwin.options import Options
from chatwin.sequences import common_length
from chatwin.store import database, rows, snapshots
from chatwin.store.excerpts import Marker, excerpt, marked_exactly
from chatwin.text import first_words, printable

# The index splits at spaces, so it cannot find a word in Thai, Japanese or Chinese.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")
_MOST_EXCERPTS = 500  # marking one takes ten times as long as finding its chat
_PARTS = "FROM parts JOIN exchanges ON exchanges.id = exchange"
_IS_SAID = "kind NOT IN ('passage', 'note', 'reasoning')"
# Deleting an indexed part empties the index, so only a search adds to it: what is taken back has
# then seldom been indexed.
_FILL_INDEX = (
    "INSERT INTO search (rowid, name, text) SELECT id, name, text FROM parts "
    f"WHERE id NOT IN (SELECT id FROM search_docsize) AND {_IS_SAID}"
)


@dataclass(frozen=True)
class Saved:
    chat: Chat
    revision: int


@dataclass(frozen=True)
class SavedChat:
    id: str
    updated: float
    length: int
    title: str
    excerpt: tuple[str, ...] = ()  # of a search's latest chats: plain and matching text by turns


class Conflict(Exception):
    """Another process has changed or deleted the chat since this one last wrote it."""

    def __init__(self, *, was_deleted: bool) -> None:
        self.was_deleted = was_deleted


class Chats:
    def __init__(self) -> None:
        self._database = database.Database()

    def write(self, chat: Chat, previous: Saved | None = None) -> Saved:
        """Write what has changed since `previous`, and erase whatever was taken back."""
        revision, old = (previous.revision, previous.chat.everything) if previous else (0, ())
        new = chat.everything
        same = common_length(old, new, is_not)
        erases = len(new) < len(old) or not all(map(Exchange.extends, new[same:], old[same:]))
        if erases:
            with suppress(OSError):
                snapshots.discard(snapshots.chat_name(chat.id))
        with self._database.writing() as db:
            if (current := _revision(db, chat.id)) != revision:
                raise Conflict(was_deleted=not current)
            summary = chat.id, revision + 1, time.time(), chat.title, len(chat.exchanges)
            db.execute(
                "INSERT INTO chats VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) "
                "DO UPDATE SET (revision, updated, title, length, fields) = (?2, ?3, ?4, ?5, ?6)",
                (*summary, rows.chat_fields(chat)),
            )
            db.execute(
                "DELETE FROM exchanges WHERE chat = ? AND position >= ?", (chat.id, len(new))
            )
            for position in range(same, len(new)):
                if old[position : position + 1] == (new[position],):
                    continue
                before = rows.part_rows(old[position]) if position < len(old) else []
                _write_exchange(db, chat.id, position, new[position], before)
            if not new:
                db.execute("DELETE FROM chats WHERE id = ?", (chat.id,))
        if erases:
            with suppress(database.StoreError):  # the write stands, and closing empties the log too
                self._database.empty_log()
        return Saved(chat, revision + 1 if new else 0)

    def read(self, id_start: str | None, defaults: Options) -> Saved:
        """The chat whose id starts so, or with None the latest."""
        with self._database.reading() as db:
            chat_id = _find(db, id_start)
            query = "SELECT revision, length, fields FROM chats WHERE id = ?"
            revision, length, fields = db.execute(query, [chat_id]).fetchone()
            parts = db.execute(
                "SELECT exchanges.position, exchanges.fields, "
                f"message, role, kind, name, text, data, parts.fields {_PARTS} "
                "WHERE chat = ? ORDER BY exchanges.position, parts.position",
                [chat_id],
            )
            try:
                return Saved(rows.chat_from(chat_id, length, fields, parts, defaults), revision)
            except (KeyError, TypeError) as error:  # a kind of part, or a field, that is unknown
                message = f"Chat {chat_id} was written by a newer chatwin. Upgrade to open it."
                raise ChatwinError(message) from error

    def find(self, id_start: str | None) -> str:
        with self._database.reading() as db:
            return _find(db, id_start)

    def is_current(self, saved: Saved) -> bool:
        with self._database.reading() as db:
            return _revision(db, saved.chat.id) == saved.revision > 0

    def is_deleted(self, saved: Saved) -> bool:
        with self._database.reading() as db:
            return saved.revision > 0 and not _revision(db, saved.chat.id)

    def recent(self, most: int = -1) -> list[SavedChat]:
        query = "SELECT id, updated, length, title FROM chats ORDER BY updated DESC LIMIT ?"
        return [SavedChat(*row) for row in self._query(query, most)]

    def search(self, text: str, most: int | None = None) -> list[SavedChat]:
        """The chats whose title, or one exchange, has all the words. No word is an operator."""
        words = [word for word in re.split(r'[\s"\0]', text) if any(map(str.isalnum, word))]
        if uses_index := bool(words) and not _UNSPACED.search(text):
            having = "parts.id IN (SELECT rowid FROM search WHERE search MATCH ?)"
            terms = [f'"{word}"' for word in words]
        else:
            having, terms = f"instr(text, ?) AND {_IS_SAID}", [text]

        def matching(db: sqlite3.Connection) -> dict[str, int]:
            db.execute(_FILL_INDEX)
            return _best_parts(db, having, terms)

        parts = self._database.indexing(matching)
        found = [c for c in self.recent() if c.id in parts or _has_all(c.title, words)][:most]
        query = "SELECT coalesce(name || ': ', '') || coalesce(text, '') FROM parts WHERE id = ?"
        with self._database.reading() as db, closing(Marker(terms)) as marker:
            for n, chat in enumerate(found[:_MOST_EXCERPTS]):
                for (said,) in db.execute(query, [parts.get(chat.id)]):
                    marked = marker.marked(said) if uses_index else marked_exactly(said, text)
                    found[n] = replace(chat, excerpt=excerpt(marked))
        return found

    def prompts(self) -> list[str]:
        """What the user typed lately, newest first."""
        typed = self._query(
            "SELECT text FROM parts WHERE role = 'user' AND kind = 'text' "
            "AND length(text) BETWEEN 1 AND 10000 ORDER BY id DESC LIMIT 1000"
        )
        return list(dict.fromkeys(text for (text,) in typed))

    def delete(self, chat_id: str) -> None:
        with suppress(OSError):  # first, since on a full disk this makes room for the rest
            snapshots.delete(chat_id)
        with self._database.writing() as db:
            db.execute("DELETE FROM chats WHERE id = ?", (chat_id,))
        snapshots.delete(chat_id)
        if not self._database.empty_log():
            raise ChatwinError(
                f"Deleted {chat_id}, but its text stays on disk until the other "
                f"program that is reading {database.location()} closes it."
            )

    def close(self) -> None:
        self._database.close()

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        with self._database.reading() as db:
            return db.execute(sql, parameters).fetchall()


def _revision(db: sqlite3.Connection, chat_id: str) -> int:
    row = db.execute("SELECT revision FROM chats WHERE id = ?", (chat_id,)).fetchone()
    return int(row[0]) if row else 0


def _find(db: sqlite3.Connection, id_start: str | None) -> str:
    query = "SELECT id FROM chats WHERE instr(id, ?) = 1 ORDER BY updated DESC LIMIT 2"
    ids = db.execute(query, [printable(id_start or "")]).fetchall()
    if not ids or (id_start is not None and not id_start.isalnum()):
        if id_start is None:
            raise ChatwinError("There is no saved chat yet.")
        listing = Advice("`chatwin chats` lists them.", in_chat="/chats lists them.")
        raise ChatwinError(f"There is no chat {first_words(id_start)!r}. " + listing)
    if id_start and len(ids) > 1:
        raise ChatwinError(f"Several chats start with {id_start}. Give more of the id.")
    return str(ids[0][0])


def _has_all(title: str, words: list[str]) -> bool:
    patterns = (rf"(?<!\w){re.escape(word)}(?!\w)" for word in words)
    return bool(words) and all(re.search(pattern, title, re.IGNORECASE) for pattern in patterns)


def _best_parts(db: sqlite3.Connection, having: str, terms: list[str]) -> dict[str, int]:
    """For each chat with an exchange that has all the terms, the part that has the most of them."""
    query = f"SELECT chat, exchange, parts.id {_PARTS} WHERE {having}"
    hits = [db.execute(query, [term]).fetchall() for term in terms]
    exchanges = set.intersection(*({exchange for _, exchange, _ in rows} for rows in hits))
    counts = Counter(hit for rows in hits for hit in rows if hit[1] in exchanges)
    return {chat: part for (chat, _, part), _ in reversed(counts.most_common())}


def _write_exchange(
    db: sqlite3.Connection, chat_id: str, position: int, exchange: Exchange, before: list[rows.Row]
) -> None:
    """Unchanged parts stay, so that saving a growing reply does not write its files again."""
    db.execute(
        "INSERT INTO exchanges VALUES (NULL, ?1, ?2, ?3) "
        "ON CONFLICT (chat, position) DO UPDATE SET fields = ?3",
        (chat_id, position, rows.exchange_fields(exchange)),
    )
    query = "SELECT id FROM exchanges WHERE chat = ? AND position = ?"
    (row_id,) = db.execute(query, (chat_id, position)).fetchone()
    parts = rows.part_rows(exchange)
    same = common_length(before, parts)
    db.execute("DELETE FROM parts WHERE exchange = ? AND position >= ?", (row_id, same))
    db.executemany(
        "INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        ((row_id, n, *part) for n, part in enumerate(parts[same:], same)),
    )
