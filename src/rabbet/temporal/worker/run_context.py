"""A worker's cached state for one run. All of it can be read again from the store."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Self

from msgspec.structs import astuple, replace

from rabbet.durable.budget import Budget, Meter
from rabbet.durable.facts import Answered, Parked, Resumed, Retried, Reused, StopAsked, VisitDone
from rabbet.durable.journal import Entry, Fact
from rabbet.durable.live import LiveText
from rabbet.durable.log import RunLog
from rabbet.durable.nested import drive_to_rest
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
from rabbet.temporal.worker.handover import NEXT_WORKER, UntilShutdown
from rabbet.temporal.worker.user_code import UserCode, this_worker

_WAITS = (Parked, Answered, Reused)
_FUNCTION = ":function"
"""In place of a visit's key, for the lease on a workflow's function."""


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
        self._stored = stored
        self._code = code
        self._store = stored.store
        self._entries = entries
        options, tree = stored.options, Path(stored.options.tree)
        self._lacks_tree = not tree.is_dir()
        if self._lacks_tree and "host" not in (options.temporal or {}):
            # A run that needs no working tree may be far from the folder that it was launched in.
            tree, self._lacks_tree = code.here, False
        if assignment.has_asker:  # Its questions park, and the client puts them to its user.
            options = replace(options, ask="prompt")
        self._config = RunConfig(
            saved=replace(options, tree=str(tree)), in_doubt=assignment.in_doubt
        )
        self._program = code.program(stored, tree)
        self._making_deps = asyncio.Lock()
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
        run = self.assignment.lease.run
        async with self._holding(visit.key) as context:
            waits = await self._store.read_keys(run, [visit.key], _WAITS)
            # A workflow that a tool calls has waits of its own.
            waits += await self._store.read_under(run, f"{visit.path}:", _WAITS)
            context.log.take_in(waits)
            context.log.check()
            return await (await self._program.performer(context)).perform(visit)

    async def drive(self) -> Run | None:
        """Take a workflow's function from whoever had it, and go on from its last fact.

        Gives None if this worker is ending, and has left the rest to another.
        """
        run, program = self.assignment.lease.run, self._program
        async with self._holding(_FUNCTION) as context:
            context.log.take_in(await self._store.read_kinds(run, _WAITS))
            facts = [entry.fact for entry in await self._store.read_kinds(run, program.replayed)]
            walk = program.walk(facts)
            # The client that resumed the run could not replay it, to see what had failed.
            # With no call to try again, the run just ends as it did before.
            origin = walk.result and walk.result.origin
            if origin and origin.keys and _is_just_resumed(facts):
                forgotten, _ = await program.check_resume(self._config, context.log, walk)
                await context.log.write([retried := Retried("", forgotten, _FUNCTION)])
                walk = program.walk([*facts, retried])
            performer = UntilShutdown(await program.performer(context))
            driver = await drive_to_rest(context, walk, performer)
            if not walk.result and NEXT_WORKER in driver.waits:
                return None
            return Run(id=run, **driver.standing())

    @asynccontextmanager
    async def _holding(self, visit: str) -> AsyncIterator[RunContext]:
        if self._lacks_tree:  # Refused only now, so that `let_go` can still journal why.
            raise Refused(
                f"{this_worker()} cannot see {self._config.saved.tree}, the run's working tree: "
                "put it back, or in the worker's reach"
            )
        async with self._making_deps:  # The run's visits on this worker share them.
            if self._config.deps is None:
                self._config = replace(self._config, deps=await self._code.deps_of(self._stored))
        store, saved = self._store, self._config.saved
        await self._append(())
        lease = await store.acquire(self.assignment.lease.run, visit, force=True)
        log = _VisitLog(store, lease, self._entries, began=self._began)
        log.live = LiveText()
        budget = Budget(tokens=saved.max_tokens, usd=saved.max_usd)
        meter = Meter(budget)
        log.share_budget(store, meter if budget != Budget() else None)
        try:
            await log.count_spending()
            await log.catch_up()
            with store.watch(lease, log):
                yield RunContext(self._program.name, log, self._config, meter, Scope())
        except StoreError:
            await log.write(await log.unsaved())
            raise
        finally:
            log.lose_lease()  # So that a tool's thread which runs on can start nothing more.
            await asyncio.gather(store.release(lease), self.relay.flush())

    async def is_asked_to_stop(self) -> bool:
        entries = await self._store.signals(self._stored.id, self._began)
        return any(isinstance(entry.fact, StopAsked) for entry in entries)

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


def _is_just_resumed(facts: Sequence[Fact]) -> bool:
    """Whether the run has been resumed since its last outcome."""
    marks = [fact for fact in facts if isinstance(fact, Resumed | Retried | VisitDone)]
    return bool(marks) and isinstance(marks[-1], Resumed)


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
