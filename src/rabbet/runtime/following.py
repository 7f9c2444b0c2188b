"""Following a run as it goes, from its journal and, in the process that drives it, from memory."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from typing import Any, Protocol, TypeVar

from rabbet.durable.journal import Entry
from rabbet.durable.live import LiveText
from rabbet.runtime.supervisor import Driving, Supervisor
from rabbet.store import RunHeld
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
    supervisor: Supervisor, run: str, reader: Reader[Chunk]
) -> AsyncGenerator[list[Chunk], None]:
    """Yield what is new each time that there is some, until the run ends or waits."""
    if reader.partial and (driving := supervisor.driving.get(run)):
        driving.live.is_partial = True  # Now, before the run's first request is made.
    return _follow(supervisor, run, reader)


async def _follow(
    supervisor: Supervisor, run: str, reader: Reader[Chunk]
) -> AsyncGenerator[list[Chunk], None]:
    was_interrupted = False
    while True:
        state = not was_interrupted and await supervisor.state_of(run)
        live = state.live if isinstance(state, Driving) else None
        change = live and live.next_change()
        while (not live or not reader.seq or reader.seq < live.seq) and (
            page := await supervisor.store.read_page(run, reader.seq)
        ):
            if chunks := [chunk for entry in page for chunk in reader.read(entry)]:
                yield chunks
        if not state:
            return
        if not (isinstance(state, Driving) and change):
            await asyncio.sleep(POLL_SECONDS)
            continue
        if chunks := list(reader.read_live(state.live)):
            yield chunks
        news: list[asyncio.Future[Any]] = [change, state.task]
        await asyncio.wait(news, return_when=asyncio.FIRST_COMPLETED)
        if state.task.done() and not state.task.cancelled():
            try:
                was_interrupted = state.task.result().status == "interrupted"
            except RunHeld:
                await asyncio.sleep(POLL_SECONDS)
