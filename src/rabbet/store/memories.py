"""The table of memories. Each belongs to one value of one tag, such as `user=u1`."""

import os
import time
from array import array
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from hashlib import sha256

from msgspec import Struct

from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection
from rabbet.store.codec import plain
from rabbet.store.errors import no_such_run
from rabbet.store.journal import entries
from rabbet.store.tags import Tag, lock_name

_OWN = "tag = ? AND value = ?"
_KEPT = f"{_OWN} AND forgotten_by IS NULL"
_TRACE_SECONDS = 30 * 86400
"""How long a forgotten memory's id is kept, for a call that is made again after a crash."""


class Remembered(Struct, frozen=True):
    """One memory.

    Attributes:
        id: What to delete it by.
        text: What was remembered.
        time: When, in Unix seconds.
    """

    id: str
    text: str
    time: float


class Memories:
    def __init__(self, reader: Channel, writer: Channel) -> None:
        self._reader = reader
        self._writer = writer

    async def add(
        self, owner: Tag, text: str, most: int, key: str | None = None, run: str | None = None
    ) -> Remembered | None:
        """Gives None if the owner has `most` already. The same `key` or text adds nothing more.

        `run` is the run that asks. One that has been erased must leave nothing new behind.
        """
        text = plain(text)
        id = sha256(f"{key}\n{text}".encode() if key else os.urandom(16)).hexdigest()[:12]

        def write(db: Connection) -> Remembered | None:
            if run and not entries.has(db, run):
                raise no_such_run(run)
            same = f"SELECT id, time FROM memories WHERE {_OWN} AND (id = ? OR text = ?)"
            for known, when in db.execute(same, (*owner, id, text)):
                return Remembered(known, text, when)
            if db.execute(f"SELECT count(*) FROM memories WHERE {_KEPT}", owner)[0][0] >= most:
                return None
            now = time.time()
            sql = "INSERT INTO memories (tag, value, id, time, text) VALUES (?, ?, ?, ?, ?)"
            db.execute(sql, (*owner, id, now, text))
            return Remembered(id, text, now)

        return await self._writer.submit(write, lock_name(owner))

    async def delete(self, owner: Tag, id: str, key: str | None = None) -> bool:
        """Whether there was such a memory. The same `key` gets the same answer again."""

        def write(db: Connection) -> bool:
            now = time.time()
            old = f"DELETE FROM memories WHERE {_OWN} AND forgotten_by IS NOT NULL AND time < ?"
            db.execute(old, (*owner, now - _TRACE_SECONDS))
            mine = f"{_OWN} AND id = ? AND (forgotten_by IS NULL OR forgotten_by = ?)"
            values = (*owner, plain(id), key)
            if not db.execute(f"SELECT 1 FROM memories WHERE {mine}", values):
                return False
            emptied = "text = '', model = NULL, vector = NULL, time = ?, forgotten_by = ?"
            db.execute(f"UPDATE memories SET {emptied} WHERE {mine}", (now, key or "", *values))
            return True

        return await self._writer.submit(write, lock_name(owner))

    async def all(self, owner: Tag) -> list[Remembered]:
        """Newest first."""
        sql = f"SELECT id, text, time FROM memories WHERE {_KEPT} ORDER BY time DESC, id"
        rows = await self._reader.submit(lambda db: db.execute(sql, owner))
        return [Remembered(*row) for row in rows]

    async def vectors(self, owner: Tag, model: str) -> dict[str, Sequence[float]]:
        """The embeddings that `model` has made, by their memories' ids."""
        sql = f"SELECT id, vector FROM memories WHERE {_KEPT} AND model = ?"
        rows = await self._reader.submit(lambda db: db.execute(sql, (*owner, model)))
        return {id: array("f", b64decode(vector)) for id, vector in rows}

    async def keep_vectors(
        self, owner: Tag, model: str, vectors: Mapping[str, Sequence[float]]
    ) -> None:
        sql = f"UPDATE memories SET model = ?, vector = ? WHERE {_KEPT} AND id = ?"
        rows = [
            (model, b64encode(array("f", vector)).decode(), *owner, id)
            for id, vector in vectors.items()
        ]
        await self._writer.submit(lambda db: db.execute_many(sql, rows), lock_name(owner))
