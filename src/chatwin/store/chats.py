"""Saved chats: writing, finding and deleting them."""

import json
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from operator import is_not
from typing import Any

from chatwin.chat.chat import Chat, Exchange
from chatwin.errors import ChatwinError
from chatwin.options import Options
from chatwin.sequences import common_length
from chatwin.store import database, snapshots
from chatwin.text import columns, first_words, printable

_SUMMARY = "chats.id, updated, length, title"
# The index splits at spaces, so it cannot find a word in Thai, Japanese or Chinese.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")


@dataclass(frozen=True)
class Saved:
    chat: Chat
    revision: int


@dataclass(frozen=True)
class Summary:
    id: str
    updated: float
    length: int
    title: str


def listing(summaries: list[Summary]) -> str:
    rows = [
        (s.id, time.strftime("%Y-%m-%d %H:%M", time.localtime(s.updated)), str(s.length), s.title)
        for s in summaries
    ]
    return columns([("ID", "UPDATED", "TURNS", "TITLE"), *rows]) if rows else "No chats found."


class Chats:
    """Connects on first use, and creates nothing until there is something to write."""

    def __init__(self) -> None:
        self._connection: sqlite3.Connection | None = None

    def write(self, chat: Chat, previous: Saved | None) -> Saved | None:
        """Write what changed since `previous`. None if another process has written since."""
        revision, old = (previous.revision, previous.chat.exchanges) if previous else (0, ())
        same = common_length(old, chat.exchanges, is_not)
        with self._transaction("IMMEDIATE") as db:
            current = db.execute("SELECT revision FROM chats WHERE id = ?", (chat.id,)).fetchone()
            if (current or (0,)) != (revision,):
                return None
            db.execute(
                "INSERT INTO chats VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) "
                "ON CONFLICT DO UPDATE "
                "SET (revision, updated, title, length, start, date, unanswered, options) "
                "= (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
                (chat.id, revision + 1, time.time(), *_chat_row(chat)),
            )
            db.execute("DELETE FROM exchanges WHERE chat = ? AND position >= ?", (chat.id, same))
            db.executemany(
                "INSERT INTO exchanges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    (chat.id, n, *_exchange_row(e))
                    for n, e in enumerate(chat.exchanges[same:], same)
                ),
            )
        return Saved(chat, revision + 1)

    def read(self, id_start: str | None, defaults: Options) -> Saved:
        """The chat whose id starts so, or with None the latest."""
        chat_id = self.find(id_start)
        with self._transaction("DEFERRED") as db:
            revision, start, date, unanswered, options = db.execute(
                "SELECT revision, start, date, unanswered, options FROM chats WHERE id = ?",
                (chat_id,),
            ).fetchone()
            rows = db.execute(
                "SELECT user, reply, thinking, stop, recalled, pinned, cut FROM exchanges "
                "WHERE chat = ? ORDER BY position",
                (chat_id,),
            )
            exchanges = tuple(
                Exchange(user, reply, thinking, stop, tuple(json.loads(recalled)), bool(pin), cut)
                for user, reply, thinking, stop, recalled, pin, cut in rows
            )
        settings = replace(defaults, **json.loads(options))
        chat = Chat(settings, chat_id, datetime.fromisoformat(date), exchanges, start, unanswered)
        return Saved(chat, revision)

    def find(self, id_start: str | None) -> str:
        ids = self._query(
            "SELECT id FROM chats WHERE instr(id, ?) = 1 ORDER BY updated DESC LIMIT 2",
            printable(id_start or ""),
        )
        if not ids or (id_start is not None and not id_start.isalnum()):
            named = "no saved chat" if id_start is None else f"no chat {first_words(id_start)!r}"
            raise ChatwinError(f"There is {named}. `chatwin chats` lists them.")
        if id_start and len(ids) > 1:
            raise ChatwinError(f"Several chats start with {id_start}. Give more of the id.")
        return str(ids[0][0])

    def recent(self, most: int = -1) -> list[Summary]:
        rows = self._query(f"SELECT {_SUMMARY} FROM chats ORDER BY updated DESC LIMIT ?", most)
        return [Summary(*row) for row in rows]

    def search(self, text: str) -> list[Summary]:
        """The chats with an exchange that has all the words. Nothing in `text` is an operator."""
        words = [word for word in re.split(r'[\s"\0]', text) if any(map(str.isalnum, word))]
        if words and not _UNSPACED.search(text):
            matching = "id IN (SELECT rowid FROM search WHERE search MATCH ?1)"
            query = " ".join(f'"{word}"' for word in words)
        else:
            matching, query = "instr(user, ?1) OR instr(reply, ?1)", text
        rows = self._query(
            f"SELECT {_SUMMARY} FROM chats WHERE instr(lower(unanswered), lower(?2)) "
            f"OR id IN (SELECT chat FROM exchanges WHERE {matching}) ORDER BY updated DESC",
            query,
            text,
        )
        return [Summary(*row) for row in rows]

    def prompts(self) -> list[str]:
        """Recent messages for the editor's history, newest first, whole files left out."""
        rows = self._query(
            "SELECT user FROM exchanges WHERE length(user) < 10000 ORDER BY id DESC LIMIT 1000"
        )
        return list(dict.fromkeys(user for (user,) in rows))

    def delete(self, chat_id: str) -> None:
        with self._transaction("IMMEDIATE") as db:
            db.execute("DELETE FROM chats WHERE id = ?", (chat_id,))
            # Until its segments are merged, the index keeps deleted words.
            db.execute("INSERT INTO search (search) VALUES ('optimize')")
        snapshots.delete(chat_id)
        if self._query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise ChatwinError(
                f"Deleted {chat_id}, but its text stays in the write-ahead log until the other "
                f"program that is reading {database.location()} closes it."
            )

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        self._connection = self._connection or database.connect()
        return self._connection

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        with database.explained():
            if not database.location().exists():
                return []
            return self._connect().execute(sql, parameters).fetchall()

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        with database.explained(), self._connect() as connection:
            connection.execute(f"BEGIN {kind}")
            yield connection


def _chat_row(chat: Chat) -> tuple[object, ...]:
    date, options = chat.date.isoformat(), json.dumps(chat.options.of_chat())
    return chat.title, len(chat.exchanges), chat.start, date, chat.unanswered, options


def _exchange_row(e: Exchange) -> tuple[object, ...]:
    return e.user, e.reply, e.thinking, e.stop, json.dumps(e.recalled), e.pinned, e.cut
