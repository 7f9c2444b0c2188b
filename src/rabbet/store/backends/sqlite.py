"""The store in a SQLite file, which several processes may use at once."""

import errno
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from rabbet.errors import StoreError
from rabbet.store import migrations
from rabbet.store.backends.database import Connection, TextIndex, Work, WriteState
from rabbet.store.backends.file_locks import FileLocks
from rabbet.store.backends.text_index import Fts5Index

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"Rabt")
BUSY_SECONDS = 10
CHECKPOINT_PAGES = 1000
"""The length of the write-ahead log at which it is copied into the file; SQLite's default."""

_MERGE_INDEX = "INSERT INTO grams (grams) VALUES ('optimize')"
"""Until its parts are merged, FTS5 keeps what was deleted, with a note that it was."""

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
_OS_CURES: dict[int | None, str] = {
    errno.ENOSPC: _NO_ROOM,
    errno.EDQUOT: _NO_ROOM,
    errno.EBUSY: _CURES[sqlite3.SQLITE_BUSY],
    errno.EMFILE: "raise `ulimit -n`, or run less at once",
}
_DAMAGED = "the file may be damaged: restore it from a backup, or set RABBET_STORE to a new path"


class SQLiteConnection:
    text_index: TextIndex = Fts5Index()

    def __init__(self, driver: sqlite3.Connection, locks: FileLocks) -> None:
        self._driver = driver
        self._locks = locks
        self._cursor = driver.cursor()

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return self._cursor.execute(sql, values).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._cursor.executemany(sql, rows)

    def lock(self, names: Iterable[str]) -> None:
        """A writer already has the whole file to itself."""

    def now(self) -> float:
        return time.time()

    def version(self) -> object:
        return self, self.execute("PRAGMA data_version")

    def read(self, work: Work[T]) -> T:
        with self._locks.reading():
            return self._transact("BEGIN", work)

    def write(self, work: Work[T], state: WriteState) -> T:
        with self._locks.writing():
            result = self._transact("BEGIN IMMEDIATE", work)
            # The write has committed, so it must not fail now. The next one will try this again.
            with suppress(sqlite3.Error, OSError):
                if self._locks.wal_pages() >= CHECKPOINT_PAGES:
                    with self._locks.checkpointing(wait=False):
                        self.execute("PRAGMA wal_checkpoint(PASSIVE)")
        return result

    def compact(self) -> None:
        with self._locks.writing():
            self.execute(_MERGE_INDEX)
            self._driver.executescript("PRAGMA incremental_vacuum")
            with suppress(OSError), self._locks.checkpointing(wait=True):
                self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def scrub(self) -> None:
        """Pages in use hold old copies of rows too, so the whole file is written anew."""
        with self._locks.writing():
            self.execute(_MERGE_INDEX)
            self.execute("VACUUM")
            with self._locks.checkpointing(wait=True):
                [(is_busy, _, _)] = self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if is_busy:
            raise StoreError(
                "the rows are deleted, but another program's read keeps them in the store's files; "
                "end its transaction, and erase again"
            )

    def close(self) -> None:
        # Without the lock it closes while still marked in use, which leaves the log in place.
        with closing(self._locks), closing(self._driver), self._locks.opening_or_closing():
            self._locks.unmark_in_use()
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
        with ExitStack() as on_failure:
            locks = on_failure.enter_context(closing(FileLocks(self._path, BUSY_SECONDS)))
            with locks.opening_or_closing():
                version = self._peek(locks)
                if version == 0:
                    self._path.chmod(0o600)  # SQLite gives the -wal and -shm files the same mode.
                db = SQLiteConnection(on_failure.enter_context(self._open("mode=rw")), locks)
                # Setting a new file up writes to it, while another process may be migrating it.
                with locks.writing() if version == 0 else nullcontext():
                    _configure(db, is_new=version == 0)
                if locks.mark_in_use():
                    db.execute("PRAGMA wal_autocheckpoint = 0")  # `write` does it, under a lock.
            on_failure.callback(db.close)
            if version < len(migrations.STEPS):
                db.write(self._migrate, WriteState())
            self._inode = self._path.stat().st_ino
            on_failure.pop_all()
        return db

    def is_transient(self, error: Exception) -> bool:
        return error.errno in _OS_CURES if isinstance(error, OSError) else _code(error) in _CURES

    def explain(self, error: Exception) -> StoreError:
        if _code(error) == sqlite3.SQLITE_NOTADB:
            return migrations.not_a_store(self.target, "it is no SQLite database")
        if isinstance(error, OSError):
            cause, cure = error.strerror, _OS_CURES.get(error.errno, _NO_ACCESS)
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

    def _peek(self, locks: FileLocks) -> int:
        """The version, read without changing the file or leaving others beside it."""
        size = self._path.stat().st_size
        if size == 1:  # SQLite would take it for an empty database.
            raise migrations.not_a_store(self.target, "it is no SQLite database")
        if not Path(f"{self._path}-wal").exists():
            # This takes no lock, so it fails if a writer arrives meanwhile.
            with suppress(sqlite3.DatabaseError), self._open("immutable=1") as driver:
                return SQLiteConnection(driver, locks).read(self._version)
        with self._open("mode=ro") as driver:
            return SQLiteConnection(driver, locks).read(self._version)

    def _open(self, mode: str) -> closing[sqlite3.Connection]:
        return closing(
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
        migrations.migrate(db, self._version(db), migrations.SQLITE)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(migrations.STEPS)}")


def _configure(db: Connection, *, is_new: bool) -> None:
    db.execute("PRAGMA synchronous = FULL")
    db.execute(f"PRAGMA journal_size_limit = {16 << 20}")
    if is_new:
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA user_version")  # A new file gets its -wal and -shm at the first read.


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
