"""The store in PostgreSQL, in a schema of its own, for several machines.

Nothing outlasts a transaction: no setting, lock or prepared statement. A pooler such as PgBouncer
may give the server's connection to another application as soon as the transaction ends.
"""

import itertools
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from rabbet.errors import StoreError
from rabbet.store import migrations
from rabbet.store.backends.database import Connection, TextIndex, Work, WriteState
from rabbet.store.backends.text_index import GinIndex

T = TypeVar("T")

_LOCK_SPACE = int.from_bytes(b"Rabt")
_LOCKS = 256
"""Names share this many advisory locks, so that a large batch cannot fill the server's table."""
_DEFAULTS = {"connect_timeout": 10, "tcp_user_timeout": 30_000, "application_name": "rabbet"}
_SETTINGS = (
    "SET LOCAL search_path = rabbet; SET LOCAL jit = off; "
    # A client that freezes in mid-write must not keep its runs locked for ever.
    "SET LOCAL idle_in_transaction_session_timeout = '20s'"
)
_BOOKKEEPING = """
CREATE TABLE version (version INTEGER NOT NULL);
INSERT INTO version VALUES (0);
CREATE TABLE receipts (writer TEXT PRIMARY KEY, receipt BIGINT NOT NULL, time TIMESTAMPTZ NOT NULL)
"""
_RECORD_RECEIPT = """
INSERT INTO receipts VALUES (?, ?, now())
ON CONFLICT (writer) DO UPDATE SET receipt = excluded.receipt, time = excluded.time
WHERE receipts.receipt < excluded.receipt RETURNING 1
"""


class PostgresConnection:
    text_index: TextIndex = GinIndex()

    def __init__(self, driver: psycopg.Connection[Any], database: "Postgres") -> None:
        self._driver = driver
        self._cursor = driver.cursor()
        self._database = database

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        cursor = self._cursor.execute(_dialect(sql), _without_nul(values) or None)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._cursor.executemany(_dialect(sql), map(_without_nul, rows))

    def lock(self, names: Iterable[str]) -> None:
        # Always in one order, so that two batches cannot wait for each other.
        if keys := sorted({_lock_key(name) for name in names}):
            self.execute(
                f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, key) FROM unnest(?::int[]) AS key",
                [keys],
            )

    def now(self) -> float:
        return float(self.execute("SELECT extract(epoch FROM clock_timestamp())")[0][0])

    def version(self) -> object:
        return self.execute("SELECT txid_current_snapshot()::text")

    def read(self, work: Work[T]) -> T:
        return self.transact("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", work)

    def write(self, work: Work[T], state: WriteState) -> T:
        """Each write also stores its serial number, called a receipt.

        If the connection breaks after the commit, the retry finds the receipt and skips the work.
        """
        if state.receipt is None:
            state.receipt = next(self._database.receipts)

        def once(db: Connection) -> T:
            if db.execute(
                _RECORD_RECEIPT, [f"{self._database.writer}/{os.getpid()}", state.receipt]
            ):
                state.result = work(db)
            return cast(T, state.result)

        return self.transact("BEGIN ISOLATION LEVEL READ COMMITTED", once)

    def compact(self) -> None:
        # VACUUM cannot run in a transaction, so there is no search path here.
        self.execute("DELETE FROM rabbet.receipts WHERE time < now() - interval '1 day'")
        self._vacuum("runs", "facts", "waits", "parcels", "tallies", "rollups", "passages")

    def scrub(self) -> None:
        """VACUUM FULL would rewrite the files, but it keeps every other process out meanwhile."""
        self.compact()
        self._vacuum("run_tags", "messages", "conversations", "memories", "tag_spend", "tag_links")

    def _vacuum(self, *tables: str) -> None:
        self.execute(f"VACUUM (ANALYZE) {', '.join(f'rabbet.{table}' for table in tables)}")

    def close(self) -> None:
        self._driver.close()

    def transact(self, begin: str, work: Work[T]) -> T:
        try:
            self.execute(f"{begin}; {_SETTINGS}")
            result = work(self)
            self._driver.commit()
        except BaseException:
            with suppress(psycopg.Error):
                self._driver.rollback()
            raise
        return result


class Postgres:
    errors: tuple[type[Exception], ...] = (psycopg.Error,)
    pauses: Sequence[float] = (0, 0.1, 0.2, 0.5, 1, 1, 2, 2, 2, 3, 3, 5, 5, 5)

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            raise _bad_url() from None  # The driver's message quotes the URL, password and all.
        self.target = _display(self._settings)
        self.writer = os.urandom(8).hex()
        self.receipts = itertools.count(1)
        self._reached = False

    def connect(self) -> Connection:
        driver = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        db = PostgresConnection(driver, self)
        try:
            if db.read(self._version) < len(migrations.STEPS):
                db.transact("BEGIN ISOLATION LEVEL READ COMMITTED", self._migrate)
        except BaseException:
            db.close()
            raise
        self._reached = True
        return db

    def is_transient(self, error: Exception) -> bool:
        """Nothing is retried before the first connection: the URL is probably wrong."""
        transient = (
            psycopg.OperationalError,
            psycopg.InterfaceError,
            psycopg.errors.IdleInTransactionSessionTimeout,
        )
        too_large = isinstance(error, psycopg.errors.ProgramLimitExceeded)
        return self._reached and isinstance(error, transient) and not too_large

    def explain(self, error: Exception) -> StoreError:
        if isinstance(error, psycopg.errors.DiskFull):
            cure = "free some space on the server (`rabbet prune` deletes old runs)"
        elif isinstance(error, psycopg.errors.InsufficientPrivilege):
            cure = "let this user create, or use, the schema `rabbet`"
        else:
            cure = "check that the server is running and writable, and the URL in RABBET_STORE"
        cause = str(error).partition("\n")[0]
        return StoreError(f"cannot use the store {self.target}: {cause}; {cure}")

    def replaced(self) -> bool:
        return False

    def _version(self, db: Connection) -> int:
        rows = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'rabbet'")
        if not rows:
            return 0
        if not {("version",), ("receipts",)} <= set(rows):
            raise migrations.not_a_store(self.target, "its schema `rabbet` holds other tables")
        [(version,)] = db.execute("SELECT version FROM rabbet.version")
        migrations.check_version(version, self.target)
        return int(version)

    def _migrate(self, db: Connection) -> None:
        db.lock([""])
        version = self._version(db)
        if version == 0:
            # IF NOT EXISTS would need the right to create schemas even where one was prepared.
            if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'rabbet'"):
                db.execute("CREATE SCHEMA rabbet")
            db.execute(_BOOKKEEPING)
        migrations.migrate(db, version, migrations.POSTGRES)
        db.execute("UPDATE version SET version = ?", [len(migrations.STEPS)])


def _lock_key(name: str) -> int:
    """The whole store's lock, named "", is the last in order: a writer may take it late."""
    return zlib.crc32(name.encode(errors="replace")) % _LOCKS if name else _LOCKS


def _dialect(sql: str) -> bytes:
    return sql.replace("?", "%s").replace("instr(", "strpos(").encode()


def _without_nul(values: Sequence[Any]) -> list[Any]:
    """JSON escapes NUL, so only a key can hold one; it is looked up changed in the same way."""
    return [v.replace("\0", "\ufffd") if isinstance(v, str) else v for v in values]


def _display(settings: dict[str, Any]) -> str:
    user, host, port, name = (settings.get(key, "") for key in ("user", "host", "port", "dbname"))
    if "@" in f"{host}{port}{name}":
        raise _bad_url()  # A password with a bare @ or / has spilt into these.
    login = f"{quote(user)}@" if user else ""
    return f"postgresql://{login}{quote(host, safe=',:')}{f':{port}' if port else ''}/{name}"


def _bad_url() -> StoreError:
    return StoreError(
        "the store's URL cannot be read; write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
        " with characters such as @, / and % in the password percent-encoded"
    )
