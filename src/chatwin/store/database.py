"""Opening the SQLite database, and its schema."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chatwin import paths
from chatwin.errors import ChatwinError

# Only ever append: a database at version N has had the first N of these.
MIGRATIONS = (
    """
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
    """,
)


class StoreError(ChatwinError):
    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.passing = passing  # such as a full disk: writing again can do no harm


def location() -> Path:
    return paths.data() / "chats.db"


def connect() -> sqlite3.Connection:
    path = location()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # SQLite gives its journals the mode of this file
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
    connection = sqlite3.connect(path, timeout=10, isolation_level=None)
    if _version(connection) < len(MIGRATIONS):
        from filelock import FileLock  # slow to import, and seldom needed

        with FileLock(path.with_suffix(".lock"), mode=0o600):
            connection.execute("PRAGMA journal_mode = WAL")
            done = _version(connection)
            for version, script in enumerate(MIGRATIONS[done:], done + 1):
                connection.executescript(f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT")
    # With WAL, NORMAL survives a killed process without waiting for the disk on every commit.
    connection.executescript(
        "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
    )
    return connection


def _version(connection: sqlite3.Connection) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        connection.close()
        raise StoreError(f"{location()} was written by a newer chatwin. Upgrade to open it.")
    return int(version)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        reason = getattr(error, "strerror", error)
        raise StoreError(f"Cannot use {location()}: {reason}.", passing=True) from error
    except sqlite3.DatabaseError as error:
        raise StoreError(
            f"{location()} is damaged ({error}), and is left as it is. Move it away to start anew."
        ) from error
