"""The connection to chats.db. It is made on first use, and creates nothing until a write."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from chatwin import paths
from chatwin.errors import ChatwinError
from chatwin.store.schema import MIGRATIONS

_NEARLY_FULL = 64 * 1024  # free bytes


class StoreError(ChatwinError):
    def __init__(self, message: str, *, is_temporary: bool = False) -> None:
        super().__init__(message)
        self.is_temporary = is_temporary  # such as a full disk: writing again can do no harm


def location() -> Path:
    return paths.data() / "chats.db"


class Database:
    def __init__(self) -> None:
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with _explained(), self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with _explained():
            try:
                connection = self._connect() if paths.exists(location()) else _in_memory()
            except OSError, sqlite3.OperationalError:  # even a reader writes files beside it
                connection = _in_memory()
            with connection:
                connection.execute("BEGIN")
                yield connection

    def indexing[Result](self, read: Callable[[sqlite3.Connection], Result]) -> Result:
        """`read` also updates an index. If the file cannot take that, a copy in memory does."""
        with _explained():
            if paths.exists(location()):
                with suppress(StoreError), self.writing() as connection:
                    return read(connection)
            with closing(_in_memory()) as connection:
                return read(connection)

    def empty_log(self) -> bool:
        """Remove old pages from the write-ahead log. False if another reader still needs them."""
        with _explained():
            is_busy, *_ = self._connect().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_busy

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        path = location()
        # SQLite would go on writing to a file that has been removed, and nobody could read it.
        if not (self._connection and path.exists() and path.stat().st_ino == self._inode):
            self.close()
            self._connection, self._inode = _open(path), path.stat().st_ino
        return self._connection


def _open(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # SQLite gives its journals the mode of this file
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
    connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
    try:
        # With WAL, NORMAL survives a killed process without waiting for the disk on every commit.
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        if _version(connection) < len(MIGRATIONS):
            from filelock import FileLock  # slow to import, and seldom needed

            with FileLock(path.with_suffix(".lock"), mode=0o600):
                connection.execute("PRAGMA journal_mode = WAL")
                _migrate(connection)
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        connection.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        connection.close()
        raise
    return connection


def _in_memory() -> sqlite3.Connection:
    """A copy of the database, or an empty one if there is none."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    if paths.exists(path := location()):
        log = path.with_name(f"{path.name}-wal")
        # `immutable` needs no files beside the database, but would overlook what a log holds.
        mode = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as source:
            source.backup(connection)
    _migrate(connection)
    return connection


def _migrate(connection: sqlite3.Connection) -> None:
    """All in one transaction, so that a failure leaves the database as it was."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[_version(connection) :]:
            migration(connection)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(connection: sqlite3.Connection) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise StoreError(f"{location()} was written by a newer chatwin. Upgrade to open it.")
    return int(version)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        message = f"Cannot use {location()}: {_cause(error)}."
        raise StoreError(message, is_temporary=True) from error
    except (sqlite3.DatabaseError, ValueError) as error:
        raise StoreError(
            f"{location()} is damaged ({error}), and is left as it is. Move it away to start anew."
        ) from error


def _cause(error: Exception) -> str:
    """SQLite reports a full or read-only disk as an I/O error or a file that it cannot open."""
    if (folder := location().parent).is_dir():
        if not os.access(folder, os.W_OK):
            return "its folder is read-only"
        if shutil.disk_usage(folder).free < _NEARLY_FULL:
            return "the disk is full"
    return str(getattr(error, "strerror", error))
