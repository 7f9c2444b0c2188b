"""The store in one file, which several processes may use at once."""

import errno
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from rabbet.errors import StoreError
from rabbet.store import migrations
from rabbet.store.backends.database import Connection, Tries, Work

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"Rabt")
BUSY_SECONDS = 10

_NO_ROOM = "free some disk space (`rabbet prune` deletes old runs)"
_NO_ACCESS = "make the file and its folder writable, or set RABBET_STORE to a path that is"
_CURES = {
    sqlite3.SQLITE_FULL: _NO_ROOM,
    sqlite3.SQLITE_IOERR: f"the disk may be full or failing: {_NO_ROOM}",
    sqlite3.SQLITE_BUSY: "end the other program's transaction, which keeps it locked",
    sqlite3.SQLITE_PROTOCOL: "keep the store on a local disk",
    sqlite3.SQLITE_READONLY: _NO_ACCESS,
    sqlite3.SQLITE_CANTOPEN: _NO_ACCESS,
}
_DAMAGED = "the file may be damaged: restore it from a backup, or set RABBET_STORE to a new path"


class SQLiteConnection:
    def __init__(self, driver: sqlite3.Connection) -> None:
        self._driver = driver
        self._cursor = driver.cursor()

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return self._cursor.execute(sql, values).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._cursor.executemany(sql, rows)

    def lock(self, names: Iterable[str]) -> None:
        """A writer already has the whole file to itself."""

    def now(self) -> float:
        return time.time()

    def read(self, work: Work[T]) -> T:
        return self._transact("BEGIN", work)

    def write(self, work: Work[T], tries: Tries) -> T:
        return self._transact("BEGIN IMMEDIATE", work)

    def compact(self) -> None:
        self._driver.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._driver.close()

    def _transact(self, begin: str, work: Work[T]) -> T:
        try:
            self._cursor.execute(begin)
            result = work(self)
            self._cursor.execute("COMMIT")
        except BaseException:
            self._driver.rollback()
            raise
        return result


class SQLite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)
    pauses: Sequence[float] = (0.01, 0.03, 0.1, 0.3, 0.6)

    def __init__(self, path: Path) -> None:
        self.target = str(path)
        self._path = path
        self._inode: int | None = None

    def connect(self) -> Connection:
        self._create()
        version = self._peek()
        if version == 0:
            self._path.chmod(0o600)  # SQLite gives the -wal and -shm files the same mode.
        db = self._open("mode=rw")
        try:
            db.execute("PRAGMA synchronous = FULL")
            db.execute(f"PRAGMA journal_size_limit = {16 << 20}")
            if version == 0:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("PRAGMA journal_mode = WAL")
            if version < len(migrations.STEPS):
                db.write(self._migrate, Tries())
            self._inode = self._path.stat().st_ino
        except BaseException:
            db.close()
            raise
        return db

    def may_pass(self, error: Exception) -> bool:
        return _code(error) in _CURES

    def explain(self, error: Exception) -> StoreError:
        if _code(error) == sqlite3.SQLITE_NOTADB:
            return migrations.not_a_store(self.target, "it is no SQLite database")
        if isinstance(error, OSError):
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cause, cure = error.strerror, _NO_ROOM if full else _NO_ACCESS
        else:
            cause, cure = str(error), _CURES.get(_code(error), _DAMAGED)
        return StoreError(f"cannot use the store {self.target}: {cause}; {cure}")

    def replaced(self) -> bool:
        try:
            return self._path.stat().st_ino != self._inode
        except OSError:
            return True

    def _create(self) -> None:
        # Never open a file that exists: closing it would drop the locks SQLite holds on it.
        with suppress(FileExistsError):
            self._path.parent.mkdir(mode=0o700, parents=True)
        with suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)
        if not self._path.is_file():
            what = "it is a folder" if self._path.is_dir() else "it is no ordinary file"
            raise migrations.not_a_store(self.target, what)

    def _peek(self) -> int:
        """The version, read without changing the file or leaving others beside it."""
        size = self._path.stat().st_size
        if size == 1:  # SQLite would take it for an empty database.
            raise migrations.not_a_store(self.target, "it is no SQLite database")
        if not Path(f"{self._path}-wal").exists():
            # This takes no lock, so it fails if a writer arrives meanwhile.
            with suppress(sqlite3.DatabaseError), closing(self._open("immutable=1")) as db:
                return db.read(self._version)
        with closing(self._open("mode=ro")) as db:
            return db.read(self._version)

    def _open(self, mode: str) -> SQLiteConnection:
        return SQLiteConnection(
            sqlite3.connect(
                f"{self._path.as_uri()}?{mode}",
                uri=True,
                timeout=BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        )

    def _version(self, db: Connection) -> int:
        [(owner,)] = db.execute("PRAGMA application_id")
        [(version,)] = db.execute("PRAGMA user_version")
        if owner != APPLICATION_ID and (
            owner or version or db.execute("SELECT 1 FROM sqlite_master LIMIT 1")
        ):
            raise migrations.not_a_store(self.target, "it is another program's SQLite database")
        migrations.check_version(version, self.target)
        return int(version)

    def _migrate(self, db: Connection) -> None:
        # Asked again under the lock, since another process may have got here first.
        migrations.migrate(db, self._version(db), "TEXT")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(migrations.STEPS)}")


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
