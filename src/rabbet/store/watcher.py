"""Watching for the answers and stops that other processes write, with one query for all runs.

The same query says which runs a dashboard is showing, and so wants the replies in flight of.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import Struct

from rabbet.durable.journal import Draft, Fact, Lease, Listener
from rabbet.errors import StoreError
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection
from rabbet.store.journal import drafts, entries

POLL_SECONDS = 0.25

_HELD = """
SELECT run, visit, fence, watched,
    (SELECT max(seq) FROM facts WHERE facts.run = leases.run AND fact IN ('answered', 'stop-asked'))
FROM leases
"""


class _Held(Struct):
    last_signals: dict[Lease, int] = {}
    shown_until: dict[Lease, float] = {}
    """Until when a dashboard wants a lease's drafts, by this process's monotonic clock."""


class Watcher:
    """Each event loop that holds runs has one task, which polls for all of them."""

    def __init__(self, reader: Channel, writer: Channel) -> None:
        self._reader = reader
        self._writer = writer
        self._listeners: dict[Lease, Listener] = {}
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[asyncio.Task[None], set[Lease]]] = {}

    @contextmanager
    def watch(self, lease: Lease, listener: Listener) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            leases: set[Lease] = set()
            self._by_loop[loop] = loop.create_task(self._poll(leases)), leases
        task, leases = self._by_loop[loop]
        leases.add(lease)
        self._listeners[lease] = listener
        try:
            yield
        finally:
            del self._listeners[lease]
            leases.remove(lease)
            if not leases:
                task.cancel()
                del self._by_loop[loop]

    async def after_append(self, lease: Lease, head: entries.Head, facts: Sequence[Fact]) -> None:
        if listener := self._listeners.get(lease):
            listener.wrote(head.seq, facts)
            await self._pass_on(lease, listener, head.last_signal)

    def after_last(self, lease: Lease, head: entries.Head, facts: Sequence[Fact]) -> None:
        """The holder has let go, so it has no use for signals."""
        if listener := self._listeners.get(lease):
            listener.wrote(head.seq, facts)

    async def _poll(self, leases: set[Lease]) -> None:
        version, watched = None, set[Lease]()
        shown_until: dict[Lease, float] = {}
        published: dict[Lease, list[Draft]] = {}
        while True:
            await asyncio.sleep(POLL_SECONDS)
            version = version if leases <= watched else None  # A new one has not been looked at.
            # Taken before the query, so that a lease which the query lacks has really been lost.
            watched = leases.copy()
            with suppress(StoreError):  # If the store stays down, the next write will say so.
                latest, held = await self._reader.submit(partial(_read_held, unless=version))
                if held is not None:
                    await self._tell(watched, held.last_signals)
                    shown_until = held.shown_until
                version = latest
                published = await self._publish(watched, shown_until, published)

    async def _publish(
        self, own: set[Lease], shown_until: dict[Lease, float], before: dict[Lease, list[Draft]]
    ) -> dict[Lease, list[Draft]]:
        """Write the drafts that are wanted, and take back those that no longer are."""
        wanted = {
            lease: listener.drafts()
            for lease, until in shown_until.items()
            if lease in own
            and until > time.monotonic()
            and (listener := self._listeners.get(lease))
        }
        for lease in {*wanted, *before}:
            if (now := wanted.get(lease, [])) != before.get(lease, []):
                await self._writer.submit(partial(drafts.write, lease=lease, drafts=now), lease.run)
        return wanted

    async def _tell(self, leases: set[Lease], held: dict[Lease, int]) -> None:
        for lease in leases:
            if listener := self._listeners.get(lease):
                if lease in held:
                    await self._pass_on(lease, listener, held[lease])
                else:
                    listener.lose_lease()

    async def _pass_on(self, lease: Lease, listener: Listener, last_signal: int) -> None:
        if last_signal > listener.heard:
            read = partial(entries.signals, run=lease.run, after=listener.heard)
            listener.hear(await self._reader.submit(read))


def _read_held(db: Connection, unless: object) -> tuple[object, _Held | None]:
    """The store's version and, if that has changed, the news for each lease."""
    if (version := db.version()) == unless:
        return version, None
    rows, held = db.execute(_HELD), _Held()
    offset = time.monotonic() - db.now() if any(row[3] for row in rows) else 0
    for run, visit, fence, watched, last in rows:
        lease = Lease(run, visit, fence)
        held.last_signals[lease] = last or 0
        if watched:
            held.shown_until[lease] = watched + offset
    return version, held
