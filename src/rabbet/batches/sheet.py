"""A batch's rows and their results so far, in a scratch database, so that memory stays flat.

It lasts only as long as the command. The store is the record, and each command reads it again.
"""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from rabbet.batches.input_row import InputRow, digest

_TABLES = """
PRAGMA cache_size = -512;
PRAGMA journal_mode = OFF;
CREATE TABLE rows (number INTEGER PRIMARY KEY, key TEXT, row TEXT);
CREATE INDEX keys ON rows (key);
CREATE TABLE results (number INTEGER PRIMARY KEY, result TEXT, is_due INTEGER);
CREATE TABLE seen (digest TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID;
"""


class Row(Struct, frozen=True):
    number: int
    key: str
    """The start of the ids of its runs. It depends on the row's input, and not on its place."""
    given: InputRow


class Sheet:
    """In a folder, files with the same content share a key, and the first one's result."""

    def __init__(self, batch: str, *, is_folder: bool) -> None:
        self._is_folder = is_folder
        self.size = 0
        self.columns: dict[str, None] = {}
        """The table's own columns, in order."""
        self._batch = batch
        self._db = sqlite3.connect("")  # SQLite deletes its file, even after a kill.
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def add(self, row: InputRow) -> None:
        """A table's equal rows are told apart by their count, so each has a run of its own."""
        [(times,)] = self._db.execute(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 "
            "RETURNING times",
            (row.content,),
        )
        self.size += 1
        self.columns |= dict.fromkeys(row.columns)
        key = digest(self._batch, row.content, 1 if self._is_folder else times)[:20]
        written = json.dumps(astuple(row))
        self._db.execute("INSERT INTO rows VALUES (?, ?, ?)", (self.size, key, written))

    def row(self, number: int) -> Row:
        [(key, row)] = self._db.execute("SELECT key, row FROM rows WHERE number = ?", (number,))
        return Row(number, key, InputRow(*json.loads(row)))

    def has(self, key: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM rows WHERE key = ?", (key,)).fetchone())

    def is_copy(self, row: Row) -> bool:
        [(first,)] = self._db.execute("SELECT min(number) FROM rows WHERE key = ?", (row.key,))
        return bool(first != row.number)

    def sharing(self, row: Row, last: int) -> int:
        """How many rows have this one's result, up to the number `last`."""
        sql = "SELECT count(*) FROM rows WHERE key = ? AND number <= ?"
        return int(self._db.execute(sql, (row.key, last)).fetchone()[0])

    def set_result(self, row: Row, result: dict[str, Any], *, is_due: bool = False) -> None:
        values = (row.number, json.dumps(result), is_due)
        self._db.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", values)

    def due(self) -> Iterator[Row]:
        """The rows that have work left, in order. Results may be set meanwhile."""
        sql, after = "SELECT number FROM results WHERE number > ? AND is_due ORDER BY 1 LIMIT 1", 0
        while found := self._db.execute(sql, (after,)).fetchone():
            yield self.row(after := found[0])

    def results(self) -> Iterator[tuple[int, InputRow, dict[str, Any]]]:
        sql = (
            "SELECT own.number, row, result FROM rows AS own CROSS JOIN results "
            "ON results.number = (SELECT min(number) FROM rows WHERE key = own.key) ORDER BY 1"
        )
        for number, row, result in self._db.execute(sql):
            yield number, InputRow(*json.loads(row)), json.loads(result)
