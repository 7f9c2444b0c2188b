"""Watching for the answers and stops that other processes write, with one query for all runs."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from rabbet.durable.journal import Fact, Lease, Listener
from rabbet.errors import StoreError
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection
from rabbet.store.journal import entries

POLL_SECONDS = 0.25

_HELD = """
SELECT run, visit, fence,
    (SELECT max(seq) FROM facts WHERE facts.run = leases.run AND fact IN ('answered', 'stop-asked'))
FROM leases
"""


class Watcher:
    """Each event loop that holds runs has one task, which polls for all of them."""

    def __init__(self, reader: Channel) -> None:
        self._reader = reader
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

    async def _poll(self, leases: set[Lease]) -> None:
        version, watched = None, set[Lease]()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            version = version if leases <= watched else None  # A new one has not been looked at.
            # Taken before the query, so that a lease which the query lacks has really been lost.
            watched = leases.copy()
            with suppress(StoreError):  # If the store stays down, the next write will say so.
                latest, held = await self._reader.submit(partial(_last_signals, unless=version))
                if held is not None:
                    await self._tell(watched, held)
                version = latest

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


def _last_signals(db: Connection, unless: object) -> tuple[object, dict[Lease, int] | None]:
    """The store's version and, if that has changed, the last signal to each lease's run."""
    if (version := db.version()) == unless:
        return version, None
    rows = db.execute(_HELD)
    return version, {Lease(run, visit, fence): last or 0 for run, visit, fence, last in rows}
