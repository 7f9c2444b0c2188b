"""Erasing all that is kept under a tag: a user's runs, conversations, memories and spend."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from rabbet.agent.conversations import forget_in_memory
from rabbet.blocking import block_on
from rabbet.durable.facts import OVER
from rabbet.durable.scope import current_scope
from rabbet.errors import Refused
from rabbet.runtime.stopping import put_away, stop
from rabbet.runtime.takeover import StoredRun
from rabbet.store import Erased, Store, UnknownRun, erasing, pruning
from rabbet.store.current import store_for
from rabbet.store.recorder import current_recorder
from rabbet.store.tags import Tag, lock_name, one_tag

TURN_SECONDS = 30
"""How long to wait for a turn of `prompt` or `stream`, which nothing can stop from outside."""
_ROUNDS = 5


async def erase(
    tag: Mapping[str, str], *, store: str | Path | None = None, dry_run: bool = False
) -> Erased:
    """Delete the runs, conversations, memories and spend of a tag, for good.

    Runs that are still going are stopped first. If it fails, calling it again finishes the work.

    Args:
        tag: One tag, as in `{"user": "u1"}`.
        store: The store. By default that of `record()`, RABBET_STORE, or the user's own.
        dry_run: Only say what would go.

    Raises:
        Refused: A turn with the tag is still going on, or is the one that called this.
    """
    one, scope = one_tag(tag), current_scope.get()
    if scope and one in scope.tags.items() and not dry_run:
        raise Refused("a run cannot erase its own tag: call `erase` once it has ended")
    opened = store_for(scope, store)
    found = await _find(opened, one)
    if dry_run:
        return found
    runs, conversations, memories = set[str](), set(forget_in_memory(one)), 0
    for _ in range(_ROUNDS):  # What was going on may have added more before it ended.
        memories += await _delete(opened, one, found)
        runs.update(found.runs)
        conversations.update(found.conversations)
        if (found := await _find(opened, one)) == Erased([], [], 0):
            await asyncio.to_thread(opened.writer.use, lambda db: db.scrub())
            return Erased(sorted(runs), sorted(conversations), memories)
    raise Refused("new turns keep coming with this tag: stop starting them, and erase again")


def erase_sync(
    tag: Mapping[str, str], *, store: str | Path | None = None, dry_run: bool = False
) -> Erased:
    """`erase`, for code that is not async.

    Args:
        tag: One tag, as in `{"user": "u1"}`.
        store: The store.
        dry_run: Only say what would go.
    """
    return block_on(erase(tag, store=store, dry_run=dry_run))


async def _find(store: Store, tag: Tag) -> Erased:
    if recorder := current_recorder():
        await asyncio.to_thread(recorder.flush)
    return await store._reader.submit(partial(erasing.find, tag=tag))


async def _delete(store: Store, tag: Tag, found: Erased) -> int:
    """Gives the number of memories that went."""
    write = store.writer.submit
    await write(partial(erasing.note_conversations, tag=tag, conversations=found.conversations))
    for start in range(0, len(found.runs), pruning.BATCH):
        runs = found.runs[start : start + pruning.BATCH]
        await asyncio.gather(*(_end(store, run) for run in runs))
        await write(partial(erasing.delete_runs, runs=runs))
    busy = await asyncio.gather(*(_forget(store, id) for id in found.conversations))
    memories = await write(partial(erasing.delete_rest, tag=tag), lock_name(tag))
    if id := next(filter(None, busy), None):
        raise Refused(f"a turn of the conversation {id!r} is going on: erase again once it ends")
    return memories


async def _end(store: Store, run: str) -> None:
    """A holder that does not respond is fenced out when its run is deleted."""
    with suppress(UnknownRun):
        summary = await store.summary(run)
        if summary.resumable and summary.status not in OVER:
            with suppress(Refused):
                await stop(run, store=store.place)
        if summary.kind == "flow" and summary.status != "done":
            with suppress(Refused):  # Once it is gone, nothing would know of its worktrees.
                await put_away(await StoredRun.find(store, run), for_good=True)


async def _forget(store: Store, id: str) -> str | None:
    """Gives the id back if a turn still has the conversation, and so would add to it."""
    try:
        async with asyncio.timeout(TURN_SECONDS), store.conversations.hold(id):
            await store.conversations.erase(id)
    except TimeoutError:
        return id
    return None
