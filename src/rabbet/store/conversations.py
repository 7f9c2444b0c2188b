"""Conversations that outlive the process, with one turn at a time across processes.

A turn holds a lease on its conversation. A durable run also stays the conversation's last run
while it is parked or cut off, until the next turn closes it.
"""

import asyncio
import copy
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Self

from rabbet.agent.conversations import (
    Conversations,
    SharedConversations,
    is_taken,
    one_turn_at_a_time,
    saved_part,
)
from rabbet.agent.turn import Turn
from rabbet.contexts import asynccontextmanager
from rabbet.durable.journal import Lease
from rabbet.models.messages import Message
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json, plain, to_json
from rabbet.store.journal import leases
from rabbet.store.journal.superseding import is_going, supersede
from rabbet.store.tags import link

POLL_SECONDS = 0.02

_Place = tuple[str, str]
"""A durable turn: its run, and its key."""

_MESSAGE: Any = Message
_LAST_RUN = "SELECT run, key FROM conversations WHERE conversation = ?"
_SET_LAST_RUN = (
    "INSERT INTO conversations VALUES (?, ?, ?) "
    "ON CONFLICT (conversation) DO UPDATE SET run = excluded.run, key = excluded.key"
)
_DROP_AFTER = "DELETE FROM messages WHERE conversation = ? AND seq > ?"
_CLEAR_LAST_RUN = "DELETE FROM conversations WHERE conversation = ?"


class StoredConversations(SharedConversations):
    """The table has one row for each message, so a turn writes only its own."""

    def __init__(self, reader: Channel, writer: Channel, holder: leases.LeaseHolder) -> None:
        self._reader = reader
        self._writer = writer
        self._holder = holder
        self._queues = self
        self._turn: _Place | None = None
        self._elsewhere: Conversations | None = None

    def for_turn(self, run: str, key: str, elsewhere: Conversations | None) -> Self:
        """The same, as a durable run's turn uses them. `elsewhere` keeps the messages, if given."""
        own = copy.copy(self)
        own._turn = run, key
        own._elsewhere = None if elsewhere is self else elsewhere
        return own

    async def load(self, id: str, /) -> list[Message]:
        """All of a conversation's messages, in order; none for an id that is new."""
        if self._elsewhere is not None:
            return await self._elsewhere.load(id)

        def read(db: Connection) -> list[Message]:
            sql = "SELECT body FROM messages WHERE conversation = ? ORDER BY seq"
            return [from_json(body, _MESSAGE) for (body,) in db.execute(sql, (plain(id),))]

        return await self._reader.submit(read)

    async def extend(self, id: str, messages: Sequence[Message], /) -> None:
        """Add messages at the end of a conversation."""
        if self._elsewhere is not None:
            return await self._elsewhere.extend(id, messages)
        id, now, bodies = plain(id), time.time(), [to_json(message) for message in messages]

        def write(db: Connection) -> None:
            [(last,)] = db.execute("SELECT max(seq) FROM messages WHERE conversation = ?", (id,))
            db.execute_many(
                "INSERT INTO messages VALUES (?, ?, ?, ?)",
                [(id, seq, now, body) for seq, body in enumerate(bodies, (last or 0) + 1)],
            )

        return await self._writer.submit(write, _lock_name(id))

    async def forget(self, id: str, /) -> None:
        """Delete a conversation's messages. The runs that took part in it stay."""

        def delete(db: Connection) -> None:
            db.execute("DELETE FROM messages WHERE conversation = ?", (plain(id),))
            db.execute(_CLEAR_LAST_RUN, (plain(id),))

        await self._writer.submit(delete, _lock_name(id))

    async def erase(self, id: str, /) -> None:
        """Delete a conversation's messages, and the note of whose they were."""
        await self.forget(id)
        sql = "DELETE FROM tag_links WHERE kind = 'conversation' AND id = ?"
        await self._writer.submit(lambda db: db.execute(sql, (plain(id),)), _lock_name(id))

    async def note_tags(self, id: str, tags: Mapping[str, str], /) -> None:
        """Note the tags of a turn that is about to add to the conversation."""
        work = partial(link, tags=list(tags.items()), kind="conversation", id=id)
        await self._writer.submit(work, _lock_name(id))

    @asynccontextmanager
    async def hold(self, id: str, /) -> AsyncIterator[None]:
        name = plain(id)
        async with AsyncExitStack() as stack:
            # A resumed turn has its place already, and those in the queue are waiting for it.
            is_resumed = (
                self._turn
                and is_taken(self._queues, id)
                and self._turn == await self._reader.submit(partial(_last_run, id=name))
            )
            if not is_resumed:
                await stack.enter_async_context(one_turn_at_a_time(self._queues, id))
            while not (
                taken := await self._holder.take(_lock_name(id), partial(self._take, id=name))
            ):
                await asyncio.sleep(POLL_SECONDS)
            lease, unfinished = taken
            try:
                if unfinished:
                    await self._add_rest(id, unfinished)
                    await self._writer.submit(partial(self._become_last, id=name), lease.run)
                yield
            finally:
                releasing = self._holder.release_soon(lease)
                if not self._turn:  # A run's next write waits for it anyway.
                    await asyncio.wait([releasing])

    def _take(self, db: Connection, id: str) -> tuple[Lease, Turn | None] | None:
        """If it is free: its lease, and its last durable turn if that is unfinished."""
        last, unfinished = _last_run(db, id), None
        if last is None or last != self._turn:
            if leases.live_holder(db, _lock_name(id)) or (last and is_going(db, last[0])):
                return None
            unfinished = supersede(db, *last) if last else None
        if unfinished and unfinished.was_refused and unfinished.position is not None:
            # Left in, its message would have every later turn refused too.
            db.execute(_DROP_AFTER, (id, unfinished.position))
            unfinished = None
        if last != self._turn and not unfinished:
            self._become_last(db, id)
        return leases.take_name(db, _lock_name(id)), unfinished

    async def _add_rest(self, id: str, turn: Turn) -> None:
        """Add what an unfinished run had not yet added of its turn."""
        stored = await self.load(id)
        saved = 0 if turn.position is None else saved_part(stored, turn.position, turn.messages)
        if rest := turn.messages[saved:]:
            await self.extend(id, rest)

    def _become_last(self, db: Connection, id: str) -> None:
        db.execute(
            *((_SET_LAST_RUN, (id, *self._turn)) if self._turn else (_CLEAR_LAST_RUN, (id,)))
        )


def _last_run(db: Connection, id: str) -> _Place | None:
    """The durable run that had the conversation's last turn, and that turn's key."""
    return next(((run, key) for run, key in db.execute(_LAST_RUN, (id,))), None)


def _lock_name(id: str) -> str:
    return f"conversation {plain(id)}"
