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
CREATE TABLE results (number INTEGER PRIMARY KEY, result TEXT, is_due INTEGER);
CREATE TABLE seen (digest TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID;
"""


class Row(Struct, frozen=True):
    number: int
    key: str
    """The start of the ids of its runs. It depends on the row's input, and not on its place."""
    given: InputRow


class Sheet:
    def __init__(self, batch: str) -> None:
        self.size = 0
        self.columns: dict[str, None] = {}
        """The table's own columns, in order."""
        self._batch = batch
        self._db = sqlite3.connect("")  # SQLite deletes its file, even after a kill.
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def add(self, row: InputRow) -> None:
        """Equal rows are told apart by their count, so each has a run of its own."""
        [(times,)] = self._db.execute(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 "
            "RETURNING times",
            (row.content,),
        )
        self.size += 1
        self.columns |= dict.fromkeys(row.columns)
        key = digest(self._batch, row.content, times)[:20]
        written = json.dumps(astuple(row))
        self._db.execute("INSERT INTO rows VALUES (?, ?, ?)", (self.size, key, written))

    def row(self, number: int) -> Row:
        [(key, row)] = self._db.execute("SELECT key, row FROM rows WHERE number = ?", (number,))
        return Row(number, key, InputRow(*json.loads(row)))

    def set_result(self, row: Row, result: dict[str, Any], *, is_due: bool = False) -> None:
        values = (row.number, json.dumps(result), is_due)
        self._db.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", values)

    def due(self) -> Iterator[Row]:
        """The rows that have work left, in order. Results may be set meanwhile."""
        sql, after = "SELECT number FROM results WHERE number > ? AND is_due ORDER BY 1 LIMIT 1", 0
        while found := self._db.execute(sql, (after,)).fetchone():
            yield self.row(after := found[0])

    def results(self) -> Iterator[tuple[int, InputRow, dict[str, Any]]]:
        sql = "SELECT number, row, result FROM results JOIN rows USING (number) ORDER BY number"
        for number, row, result in self._db.execute(sql):
            yield number, InputRow(*json.loads(row)), json.loads(result)
