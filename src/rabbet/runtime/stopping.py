"""Ending a run from outside, and clearing up after one that no process holds."""

import asyncio
from contextlib import suppress
from pathlib import Path

from rabbet.durable.journal import Lease
from rabbet.errors import Refused
from rabbet.flow.check import check_snapshot
from rabbet.flow.survey import uses_copies
from rabbet.flow.walk.endings import STOPPED
from rabbet.runtime.holding import POLL_SECONDS
from rabbet.runtime.takeover import launch_of
from rabbet.store import RunHeld, Store, open_store
from rabbet.store.facts import Ended, StopAsked
from rabbet.store.journal.waits import OVER
from rabbet.workspace import Copies

_HOLDER_SECONDS = 30
_WORKERS_SECONDS = 10


async def stop(run: str, *, store: str | Path | None = None) -> list[str]:
    """End a run, and give the git branches that hold work which did not land.

    If a live process holds it, that process is asked to, and is waited for.
    """
    opened = open_store(store)
    run = await opened.find(run)
    if (status := (await opened.summary(run)).status) in OVER:
        raise Refused(f"run {run} has already ended: it is {status}")
    _, options = launch_of(run, await opened.read_turns(run, ""))
    await opened.append(run, [StopAsked("")], None)
    lease = await (_from_workers if options.temporal else _from_holder)(opened, run)
    try:
        branches = await put_away(opened, run)
        if (await opened.summary(run)).status not in OVER:
            await opened.append(run, [Ended("", "stopped", error=STOPPED)], lease)
    finally:
        await opened.release(lease)
    return branches


async def put_away(store: Store, run: str, *, for_good: bool = False) -> list[str]:
    """Remove a flow's worktrees, and give the branches that then hold their work."""
    launched, options = launch_of(run, await store.read_turns(run, ""))
    if not (Path(options.tree).is_dir() and uses_copies(check_snapshot(launched.snapshot))):
        return []
    copies = Copies(Path(options.tree), run)
    branches = await copies.shelve()
    if for_good:
        await copies.forget()
    return list(branches.values())


async def _from_holder(store: Store, run: str) -> Lease:
    for _ in range(int(_HOLDER_SECONDS / POLL_SECONDS)):
        with suppress(RunHeld):
            return await store.acquire(run)
        await asyncio.sleep(POLL_SECONDS)
    raise Refused(f"run {run} is asked to stop, and its process has not yet done so")


async def _from_workers(store: Store, run: str) -> Lease:
    """If no worker hears the stop, taking the lease fences the workflow out."""
    for _ in range(int(_WORKERS_SECONDS / POLL_SECONDS)):
        if (await store.summary(run)).status != "running":
            break
        await asyncio.sleep(POLL_SECONDS)
    return await store.acquire(run, force=True)
