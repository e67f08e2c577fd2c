"""The format of chats.db, as the migrations that build it. Version N has had the first N of them.

Only ever append to the list. In version 2 a chat has exchanges, and an exchange has the parts of
its messages, in order. A part is a row with its kind, so a new kind of part needs no migration.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Iterator

_VERSION_1 = """
CREATE TABLE chats (
    id TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,  -- counts writes, so that a second writer is noticed
    updated REAL NOT NULL,
    title TEXT NOT NULL,
    length INTEGER NOT NULL,
    start INTEGER NOT NULL,
    date TEXT NOT NULL,
    unanswered TEXT NOT NULL,
    options TEXT NOT NULL
);
CREATE INDEX chats_by_update ON chats (updated);
CREATE TABLE exchanges (
    id INTEGER PRIMARY KEY,
    chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
    position INTEGER NOT NULL,
    user TEXT NOT NULL,
    reply TEXT NOT NULL,
    thinking TEXT NOT NULL,
    stop TEXT NOT NULL,
    recalled TEXT NOT NULL,
    pinned INTEGER NOT NULL,
    cut INTEGER NOT NULL,
    UNIQUE (chat, position)
);
CREATE VIRTUAL TABLE search USING fts5 (
    user, reply, content = exchanges, content_rowid = id,
    tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE TRIGGER index_exchange AFTER INSERT ON exchanges BEGIN
    INSERT INTO search (rowid, user, reply) VALUES (new.id, new.user, new.reply);
END;
CREATE TRIGGER unindex_exchange AFTER DELETE ON exchanges BEGIN
    INSERT INTO search (search, rowid, user, reply)
    VALUES ('delete', old.id, old.user, old.reply);
END;
"""

_VERSION_2 = """
DROP TRIGGER index_exchange;
DROP TRIGGER unindex_exchange;
DROP TABLE search;
ALTER TABLE exchanges RENAME TO old_exchanges;
ALTER TABLE chats RENAME TO old_chats;
DROP INDEX chats_by_update;
CREATE TABLE chats (
    id TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,  -- counts writes, so that a second writer is noticed
    updated REAL NOT NULL,
    title TEXT NOT NULL,
    length INTEGER NOT NULL,  -- an exchange at this position is an unanswered message
    fields TEXT NOT NULL  -- JSON: date, start, pins, options
);
CREATE INDEX chats_by_update ON chats (updated);
CREATE TABLE exchanges (
    id INTEGER PRIMARY KEY,
    chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
    position INTEGER NOT NULL,
    fields TEXT NOT NULL,  -- JSON: stop, cut, and how many steps were dropped
    UNIQUE (chat, position)
);
CREATE TABLE parts (
    id INTEGER PRIMARY KEY,
    exchange INTEGER NOT NULL REFERENCES exchanges ON DELETE CASCADE,
    position INTEGER NOT NULL,
    message INTEGER NOT NULL,  -- which of the exchange's messages it belongs to
    role TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT,
    text TEXT,
    data BLOB,
    fields TEXT,  -- JSON: whatever else this kind of part has
    UNIQUE (exchange, position)
);
CREATE VIRTUAL TABLE search USING fts5 (
    name, text, content = parts, content_rowid = id,
    tokenize = 'porter unicode61 remove_diacritics 2'
);
-- A search adds the parts that are new. FTS5 lists those that it has in search_docsize.
-- It keeps the words of a deleted row, at times even after 'optimize', so it is emptied instead.
CREATE TRIGGER unindex_part AFTER DELETE ON parts
WHEN old.id IN (SELECT id FROM search_docsize) BEGIN
    INSERT INTO search (search) VALUES ('delete-all');
END;
"""

# Version 1 kept a message's files in its text, in this form.
_FENCED_FILE = re.compile(r"([^\n]{1,255}):\n(`{3,}+)\n(.*?)\n\2\n\n", re.DOTALL)

_OldPart = tuple[int, str, str, str | None, str]  # message, role, kind, name, text


def _to_version_1(db: sqlite3.Connection) -> None:
    _execute_script(db, _VERSION_1)


def _to_version_2(db: sqlite3.Connection) -> None:
    _execute_script(db, _VERSION_2)

    def add(chat: str, position: int, stop: str, cut: int, parts: list[_OldPart]) -> None:
        row = chat, position, json.dumps({"stop": stop, "cut": cut})
        exchange = db.execute("INSERT INTO exchanges VALUES (NULL, ?, ?, ?)", row).lastrowid
        db.executemany(
            "INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
            ((exchange, n, *part) for n, part in enumerate(parts)),
        )

    for *kept, start, date, unanswered, options in db.execute("SELECT * FROM old_chats"):
        chat, *_, length = kept
        pinned = db.execute("SELECT position FROM old_exchanges WHERE chat = ? AND pinned", [chat])
        pins = [position for (position,) in pinned]
        fields = {"date": date, "start": start, "pins": pins, "options": json.loads(options)}
        db.execute("INSERT INTO chats VALUES (?, ?, ?, ?, ?, ?)", (*kept, json.dumps(fields)))
        if unanswered:
            add(chat, length, "end", 0, list(_question_parts(unanswered)))
    for row in db.execute("SELECT * FROM old_exchanges ORDER BY id"):
        _, chat, position, user, reply, thinking, stop, recalled, _, cut = row
        parts = list(_question_parts(user))
        parts += [(0, "user", "passage", None, text) for text in json.loads(recalled)]
        parts += [(1, "assistant", "reasoning", None, thinking)] * bool(thinking)
        add(chat, position, stop, cut, [*parts, (1, "assistant", "text", None, reply)])
    _execute_script(db, "DROP TABLE old_exchanges;\nDROP TABLE old_chats;\n")


def _question_parts(message: str) -> Iterator[_OldPart]:
    start = 0
    while file := _FENCED_FILE.match(message, start):
        name, fence, text = file.groups()
        if fence != "`" + max(re.findall("``+", text), key=len, default="``"):
            break  # chatwin would have chosen another fence, so the user typed this one
        yield 0, "user", "file", name, text
        start = file.end()
    yield 0, "user", "text", None, message[start:]


def _execute_script(db: sqlite3.Connection, script: str) -> None:
    """Unlike `executescript`, this stays inside the open transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            db.execute(statement)
            statement = ""


MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_to_version_1, _to_version_2]
