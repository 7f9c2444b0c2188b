"""Stopping a run from outside, and clearing up after one that no process holds."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from rabbet.blocking import block_on
from rabbet.durable.facts import OVER, Ended
from rabbet.durable.halts import uninterrupted
from rabbet.durable.journal import Lease
from rabbet.durable.waits import left_in_doubt
from rabbet.durable.walk import STOPPED
from rabbet.errors import Refused
from rabbet.events import Failure
from rabbet.runtime.programs import FlowProgram
from rabbet.runtime.takeover import StoredRun
from rabbet.store import RunHeld, Store, open_store

_POLL_SECONDS = 0.05
_HOLDER_SECONDS = 30
_WORKERS_SECONDS = 10


async def stop(run: str, *, store: str | Path | None = None) -> list[str]:
    """End a run, in whatever process it is running. Once this returns, no further call starts.

    Args:
        run: The run's id, or a unique prefix of it.
        store: The store that has the run.

    Returns:
        The git branches that hold work which did not land.

    Raises:
        Refused: The run ended by itself first, or its process does not respond.
    """
    return await stop_because(STOPPED.message, run, open_store(store))


async def stop_because(why: str, run: str, store: Store) -> list[str]:
    """`stop`, with the message for a run that no process is driving."""
    stored = await StoredRun.find(store, run)
    opened, run = stored.store, stored.id
    await opened.ask_to_stop(run)
    lease = await (_from_workers if stored.options.temporal else _from_holder)(opened, run)
    try:
        if (status := (await opened.summary(run)).status) in ("done", "failed"):
            raise Refused(f"run {run} ended before it could be stopped: it is {status}")
        branches = await put_away(stored)
        if status not in OVER:
            doubts = (each.wait for each in await opened.waits(run) if each.wait.kind == "doubt")
            error = Failure("stopped", ". ".join([why, *map(left_in_doubt, doubts)]))
            await opened.append(run, [Ended("", "stopped", error=error)], lease)
    finally:
        await uninterrupted(opened.release(lease))
    return branches


def stop_sync(run: str, *, store: str | Path | None = None) -> list[str]:
    """`stop`, for code that is not async.

    Args:
        run: The run's id, or a unique prefix of it.
        store: The store that has the run.
    """
    return block_on(stop(run, store=store))


async def put_away(stored: StoredRun, *, for_good: bool = False) -> list[str]:
    """Remove a run's worktrees, and give the branches that then hold their work."""
    program = stored.program()
    return await program.put_away(for_good=for_good) if isinstance(program, FlowProgram) else []


async def _from_holder(store: Store, run: str) -> Lease:
    deadline = time.monotonic() + _HOLDER_SECONDS
    while time.monotonic() < deadline:
        with suppress(RunHeld):
            return await store.acquire(run)
        await asyncio.sleep(_POLL_SECONDS)
    raise Refused(f"run {run} is asked to stop, and its process has not yet done so")


async def _from_workers(store: Store, run: str) -> Lease:
    """If no worker hears the stop, taking the lease fences the workflow out."""
    deadline = time.monotonic() + _WORKERS_SECONDS
    while (await store.summary(run)).status == "running" and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    return await store.acquire(run, force=True)
