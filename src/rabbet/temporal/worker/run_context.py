"""A worker's cached state for one run. All of it can be read again from the store."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from msgspec.structs import astuple, replace

from rabbet.durable.budget import Budget, Meter
from rabbet.durable.facts import Answered, Parked, Resumed
from rabbet.durable.journal import Entry, Fact, Lease
from rabbet.durable.log import RunLog
from rabbet.durable.options import RunConfig
from rabbet.durable.program import Outcome, RunContext
from rabbet.durable.result import Run
from rabbet.durable.scope import Scope
from rabbet.durable.session import let_go
from rabbet.durable.walk import Visit
from rabbet.errors import LeaseLost, Refused, StoreError
from rabbet.events import Spend, Tokens
from rabbet.runtime.takeover import StoredRun
from rabbet.store import Store
from rabbet.store.facts import Launched
from rabbet.temporal.messages import Assignment
from rabbet.temporal.relay import Relay
from rabbet.temporal.worker.user_code import UserCode, this_worker


class WorkerRun:
    """`entries` are the run's own facts, those of no visit."""

    def __init__(
        self, stored: StoredRun, assignment: Assignment, entries: Sequence[Entry], code: UserCode
    ) -> None:
        self.assignment = assignment
        self.relay = Relay(stored.store, stored.id, wanted=assignment.observed)
        self._began = max(each.seq for each in entries if isinstance(each.fact, Launched | Resumed))
        self.forwarded_seq = self._began
        """The `seq` of the last answer or stop that was sent to the workflow."""
        self.needs_forwarding = False
        """Whether the run was used here since the last search for answers and stops."""
        self.users = 0
        self.last_used = time.monotonic()
        self._store = stored.store
        self._entries = entries
        options, tree = stored.options, Path(stored.options.tree)
        self._lacks_tree = not tree.is_dir()
        if self._lacks_tree and "host" not in (options.temporal or {}):
            # A run that needs no working tree may be far from the folder that it was launched in.
            tree, self._lacks_tree = code.here, False
        self._config = RunConfig(
            saved=replace(options, tree=str(tree)), in_doubt=assignment.in_doubt
        )
        self._program = code.program(stored, tree)
        self._read = self._began
        self._written: set[tuple[type, str]] = set()

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        self.users += 1
        try:
            yield self
        finally:
            self.users -= 1
            self.last_used, self.needs_forwarding = time.monotonic(), True

    async def perform(self, visit: Visit) -> Outcome:
        """Take the visit's lease from any earlier worker, and go on from its last fact."""
        if self._lacks_tree:  # Refused only now, so that `let_go` can still journal why.
            raise Refused(
                f"{this_worker()} cannot see {self._config.saved.tree}, the run's working tree: "
                "put it back, or in the worker's reach"
            )
        await self._append(())
        lease = await self._store.acquire(self.assignment.lease.run, visit.key, force=True)
        try:
            return await self._perform(visit, lease)
        finally:
            await asyncio.gather(self._store.release(lease), self.relay.flush())

    async def _perform(self, visit: Visit, lease: Lease) -> Outcome:
        store, saved = self._store, self._config.saved
        waits = await store.read_keys(lease.run, [visit.key], [Parked, Answered])
        budget = Budget(tokens=saved.max_tokens, usd=saved.max_usd)
        meter = Meter(budget)
        log = _VisitLog(store, lease, [*self._entries, *waits], began=self._began)
        log.share_budget(store, meter if budget != Budget() else None)
        await log.count_spending()
        await log.catch_up()
        log.check()
        performer = await self._program.performer(RunContext(log, self._config, meter, Scope()))
        try:
            with store.watch(lease, log):
                return await performer.perform(visit)
        except StoreError:
            await log.write(await log.unsaved())
            raise
        finally:
            log.lose_lease()  # So that a tool's thread which runs on can start nothing more.

    async def record(self, facts: Sequence[Fact]) -> None:
        """Write the driver's facts, except those that a lost workflow task wrote already."""
        while page := await self._store.read_page(self.assignment.lease.run, self._read):
            self._read = page[-1].seq
            self._written.update((type(entry.fact), entry.fact.key) for entry in page)
        await self._append([fact for fact in facts if (type(fact), fact.key) not in self._written])

    async def let_go(self, run: Run) -> Run | None:
        await self._append(())
        return await let_go(self._program, RunLog(self._store, self.assignment.lease), run)

    async def _append(self, facts: Sequence[Fact]) -> None:
        """With no facts, it only checks that the workflow still has the run."""
        lease = self.assignment.lease
        try:
            await self._store.append(lease.run, facts, lease)
        except LeaseLost:
            raise Refused(f"run {lease.run} was stopped or resumed elsewhere") from None


class _VisitLog(RunLog):
    """The log of one visit, while other workers write the rest of the run and spend its budget."""

    def share_budget(self, store: Store, meter: Meter | None) -> None:
        self._store = store
        self._meter = meter

    async def write(self, facts: Sequence[Fact]) -> None:
        await super().write(facts)
        await self.count_spending()  # A write comes just before each model call.

    async def count_spending(self) -> None:
        """Bring the meter up to what the whole run has spent."""
        if self._meter:
            total, own = (await self._store.summary(self.run)).spend, self._meter.spend
            counts = zip(astuple(total.tokens), astuple(own.tokens), strict=True)
            others = Tokens(*(max(whole - part, 0) for whole, part in counts))
            self._meter.carry_over(Spend(others, max(total.usd - own.usd, 0)))
