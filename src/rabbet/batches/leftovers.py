"""Stops the runs of rows that have been changed or deleted, which would act on the old values."""

from collections.abc import AsyncIterator
from contextlib import suppress

from rabbet.batches.history import History, first_effect
from rabbet.batches.notes import Notes
from rabbet.batches.sheet import Sheet
from rabbet.errors import Refused
from rabbet.runtime.batch_rows import row_key
from rabbet.runtime.stopping import stop_because
from rabbet.store import RunSummary, Store

ROW_IS_GONE = "its row was changed or deleted"

_PAGE = 500


async def stop_leftovers(store: Store, batch: str, sheet: Sheet, notes: Notes) -> bool:
    """Gives whether any of those rows has had a side effect."""
    had_effects = False
    async for run in _unfinished(store, batch):
        if (key := await row_key(store, run.run)) is None or sheet.has(key):
            continue
        with suppress(Refused):  # It has just ended by itself.
            await stop_because(ROW_IS_GONE, run.run, store)
        if (status := (await store.summary(run.run)).status) == "stopped":
            notes.add("gone", run.run)
        elif status == "running":
            raise Refused(f"run {run.run} does not stop, though {ROW_IS_GONE}: end its process")
        if visit := await first_effect(store, (await History.read(store, key)).runs):
            notes.add("had effects", f"{run.run} at {visit}")
            had_effects = True
    return had_effects


async def _unfinished(store: Store, batch: str) -> AsyncIterator[RunSummary]:
    before, statuses = None, ("waiting", "interrupted", "running")
    while page := await store.runs(
        tags={"batch": batch}, status=statuses, limit=_PAGE, before=before
    ):
        for run in page:
            yield run
        before = page[-1].cursor
