"""Watching for the answers and stops that other processes write, with one query for all runs."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from rabbet.durable.journal import Lease, Listener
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

    async def after_append(self, lease: Lease, head: entries.Head) -> None:
        if listener := self._listeners.get(lease):
            listener.wrote(head.seq)
            await self._pass_on(lease, listener, head.last_signal)

    async def _poll(self, leases: set[Lease]) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            # Taken before the query, so that a lease which the query lacks has really been lost.
            watched = [(lease, self._listeners[lease]) for lease in leases]
            with suppress(StoreError):  # If the store stays down, the next write will say so.
                held = await self._reader.submit(_last_signals)
                for lease, listener in watched:
                    if lease in held:
                        await self._pass_on(lease, listener, held[lease])
                    else:
                        listener.lose_lease()

    async def _pass_on(self, lease: Lease, listener: Listener, last_signal: int) -> None:
        if last_signal > listener.heard:
            read = partial(entries.signals, run=lease.run, after=listener.heard)
            listener.hear(await self._reader.submit(read))


def _last_signals(db: Connection) -> dict[Lease, int]:
    return {Lease(run, visit, fence): last or 0 for run, visit, fence, last in db.execute(_HELD)}
