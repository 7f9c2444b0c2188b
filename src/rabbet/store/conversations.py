"""Conversations that outlive the process. One row a message, so a turn writes only its own."""

import time
from collections.abc import Sequence
from typing import Any

from rabbet.models.messages import Message
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json, plain, to_json

_MESSAGE: Any = Message


class StoredConversations:
    def __init__(self, reader: Channel, writer: Channel) -> None:
        self._reader = reader
        self._writer = writer

    async def load(self, id: str, /) -> list[Message]:
        def read(db: Connection) -> list[Message]:
            sql = "SELECT body FROM messages WHERE conversation = ? ORDER BY seq"
            return [from_json(body, _MESSAGE) for (body,) in db.execute(sql, (plain(id),))]

        return await self._reader.submit(read)

    async def extend(self, id: str, messages: Sequence[Message], /) -> None:
        id, now, bodies = plain(id), time.time(), [to_json(message) for message in messages]

        def write(db: Connection) -> None:
            [(last,)] = db.execute("SELECT max(seq) FROM messages WHERE conversation = ?", (id,))
            db.execute_many(
                "INSERT INTO messages VALUES (?, ?, ?, ?)",
                [(id, seq, now, body) for seq, body in enumerate(bodies, (last or 0) + 1)],
            )

        await self._writer.submit(write, f"conversation {id}")

    async def forget(self, id: str, /) -> None:
        await self._writer.submit(
            lambda db: db.execute("DELETE FROM messages WHERE conversation = ?", (plain(id),)),
            f"conversation {plain(id)}",
        )
