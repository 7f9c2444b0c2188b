"""Following a run as it goes, from its journal and, in the process that drives it, from memory."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from typing import Any, Protocol, TypeVar

from rabbet.durable.journal import Entry
from rabbet.durable.live import LiveText
from rabbet.runtime.supervisor import Driving, Supervisor
from rabbet.store import RunHeld, Store
from rabbet.store.journal.entries import PAGE
from rabbet.store.watcher import POLL_SECONDS

Chunk = TypeVar("Chunk", covariant=True)


class Reader(Protocol[Chunk]):
    """Turns a run into chunks, as `StreamReader` does."""

    @property
    def seq(self) -> int:
        """The last entry that it has been given."""

    @property
    def partial(self) -> bool:
        """Whether it wants reasoning, and typed answers as they are written."""

    def read(self, entry: Entry) -> Iterable[Chunk]: ...

    def read_live(self, live: LiveText) -> Iterable[Chunk]: ...


def follow(
    supervisor: Supervisor, run: str, reader: Reader[Chunk], pause: float = 0
) -> AsyncGenerator[list[Chunk], None]:
    """Yield what is new each time that there is some, until the run ends or waits.

    After a piece of a reply it lets `pause` seconds pass, so that the next pieces come together.
    """
    if reader.partial and (driving := supervisor.driving.get(run)):
        driving.live.is_partial = True  # Now, before the run's first request is made.
    return _follow(supervisor, run, reader, pause)


async def _follow(
    supervisor: Supervisor, run: str, reader: Reader[Chunk], pause: float
) -> AsyncGenerator[list[Chunk], None]:
    has_ended, whole = False, None
    while True:
        state = not has_ended and await supervisor.state_of(run)
        live = state.live if isinstance(state, Driving) else whole
        change = live and live.next_change()
        while page := await _next_page(supervisor.store, run, reader.seq, live):
            if chunks := [chunk for entry in page for chunk in reader.read(entry)]:
                yield chunks
            if not live and len(page) < PAGE:
                break
        if not state:
            return
        if not (isinstance(state, Driving) and change):
            await asyncio.sleep(POLL_SECONDS)
            continue
        if chunks := list(reader.read_live(state.live)):
            yield chunks
            if pause:
                await asyncio.wait([state.task], timeout=pause)
        news: list[asyncio.Future[Any]] = [change, state.task]
        if state.task.done() or not change.done():
            await asyncio.wait(news, return_when=asyncio.FIRST_COMPLETED)
        if state.task.done() and not state.task.cancelled():
            try:
                has_ended = state.task.result().status not in ("waiting", "running")
                whole = state.live if has_ended and state.live.has_ended else None
            except RunHeld:
                await asyncio.sleep(POLL_SECONDS)


async def _next_page(store: Store, run: str, after: int, live: LiveText | None) -> list[Entry]:
    if live and after and after >= live.seq:
        return []
    return (live and live.entries_after(after)) or await store.read_page(run, after)
