"""A flow's files, and data that a run's Temporal workers share, such as large payloads.

They are kept in the table `parcels`, and pruned with the run. A queue's providers stay.
"""

from base64 import b64decode, b64encode

from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection

_KEEP = "INSERT INTO parcels VALUES (?, ?, 1, ?) ON CONFLICT DO NOTHING"
_ADD = (
    "INSERT INTO parcels VALUES "
    "(?, ?, (SELECT coalesce(max(seq), 0) + 1 FROM parcels WHERE run = ? AND name = ?), ?)"
)
_READ = "SELECT body FROM parcels WHERE run = ? AND name = ? AND seq > ? ORDER BY seq"
_CLEAR = "DELETE FROM parcels WHERE run = ? AND substr(name, 1, 5) <> 'file:'"


def write_file(db: Connection, run: str, digest: str, data: bytes) -> None:
    db.execute(_KEEP, (run, f"file:{digest}", b64encode(data).decode()))


def read_file(db: Connection, run: str, digest: str) -> bytes | None:
    rows = db.execute(_READ, (run, f"file:{digest}", 0))
    return b64decode(rows[0][0]) if rows else None


class Blobs:
    """Named series of JSON texts. They need no lease."""

    def __init__(self, reader: Channel, writer: Channel) -> None:
        self._reader = reader
        self._writer = writer

    async def keep(self, run: str, name: str, body: str) -> None:
        """Make `body` the first of its series, unless there is one."""
        await self._writer.submit(lambda db: db.execute(_KEEP, (run, name, body)), run)

    async def add(self, run: str, name: str, body: str) -> None:
        await self._writer.submit(lambda db: db.execute(_ADD, (run, name, run, name, body)), run)

    async def read(self, run: str, name: str, after: int = 0) -> list[str]:
        """The series, less its first `after`."""
        rows = await self._reader.submit(lambda db: db.execute(_READ, (run, name, after)))
        return [body for (body,) in rows]

    async def clear(self, run: str) -> None:
        """Delete all but the run's files, which a rerun needs."""
        await self._writer.submit(lambda db: db.execute(_CLEAR, (run,)), run)
