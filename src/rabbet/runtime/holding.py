"""A process's spell as the holder of a run: from taking its lease to letting go of it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent import Budget
from rabbet.agent.run import spend_of
from rabbet.durable.budget import Meter
from rabbet.durable.journal import Entry, Lease
from rabbet.durable.scope import current_scope
from rabbet.errors import StoreError
from rabbet.events import Failure, Observer, Spend, observers
from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.survey import uses_copies
from rabbet.flow.walk import Walk
from rabbet.runtime.driver import Driver
from rabbet.runtime.log import RunLog
from rabbet.runtime.perform.performer import Hooks, LivePerformer
from rabbet.runtime.perform.tree import Tree
from rabbet.runtime.report import FlowReporter
from rabbet.runtime.result import Run
from rabbet.runtime.reuse.earlier import Earlier
from rabbet.runtime.reuse.reusing import Reusing
from rabbet.store import Store
from rabbet.store.facts import Ended, Launched, Options
from rabbet.workspace import GitError

POLL_SECONDS = 0.25


class Holding(Struct, kw_only=True):
    store: Store
    lease: Lease
    flow: CheckedFlow
    launched: Launched
    options: Options
    walk: Walk
    hooks: Hooks
    entries: Sequence[Entry] = ()
    """The journal so far, for a resume."""
    earlier: Earlier | None = None
    """The run that this one is a rerun of."""
    observer: Observer | None = None
    notes: tuple[str, ...] = ()


async def hold(holding: Holding) -> Run:
    """Drive the run as far as it can go, then say in the journal where it stands."""
    lease, options, outer = holding.lease, holding.options, current_scope.get()
    runs = (*(outer.runs if outer else ()), lease.run)
    meter = Meter(
        Budget(tokens=options.max_tokens, usd=options.max_usd), outer.meter if outer else None
    )
    meter.carry_over(spend_of([entry.fact for entry in holding.entries]))
    log = RunLog(holding.store, lease, holding.entries)
    performer = LivePerformer(holding.launched, options, log, meter, holding.hooks, runs)
    report = FlowReporter(holding.flow.name, runs)
    reusing = holding.earlier and Reusing(performer, holding.earlier, log)
    driver = Driver(holding.walk, reusing or performer, log, report.tell)

    unsubscribe = holding.observer and observers.subscribe(holding.observer, run=lease.run)
    report.started(holding.launched.input, resumed=bool(holding.entries))
    listening = asyncio.create_task(_listen(holding.store, log, driver))
    fields: dict[str, Any] = {"status": "interrupted"}
    try:
        await driver.drive()
        fields = driver.standing()
    except StoreError as error:
        fields["error"] = _store_failure(error, lease.run)
    finally:
        listening.cancel()
        if reusing:
            fields |= {"reused": tuple(log.reused), "saved": sum(log.reused.values(), Spend())}
        run = Run(id=lease.run, spend=meter.spend, notes=holding.notes, **fields)
        run = await let_go(holding.store, lease, holding.flow, performer.tree, log, run)
        report.ended(run)
        if unsubscribe:
            unsubscribe()
    return run


async def _listen(store: Store, log: RunLog, driver: Driver) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with suppress(StoreError):  # If it stays down, the next write will say so.
            signals = await store.signals(log.run, log.seq)
            log.seq = signals[-1].seq if signals else log.seq
            driver.hear(signals)


async def let_go(
    store: Store, lease: Lease, flow: CheckedFlow, tree: Tree, log: RunLog, run: Run
) -> Run:
    try:
        # A run that waits keeps its worktrees, with the ignored files that a branch cannot hold.
        if uses_copies(flow) and run.status != "waiting":
            run = replace(run, branches=await tree.put_away(for_good=run.ok))
    except GitError as error:
        run = replace(run, notes=(*run.notes, f"the run's copies could not be put away: {error}"))
    try:
        await log.write([Ended("", run.status, run.output, run.error, run.path)])
    except StoreError as error:
        if run.status != "interrupted":
            run = replace(run, status="interrupted", error=_store_failure(error, run.id))
    with suppress(StoreError):  # The lease then dies with this process.
        await store.release(lease)
    return run


def _store_failure(error: StoreError, run: str) -> Failure:
    return Failure("unavailable", f"{error} The run is kept: go on with `rabbet resume {run}`.")
