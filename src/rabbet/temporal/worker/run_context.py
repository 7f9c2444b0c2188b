"""One run as one worker knows it. All that matters is in the store: this only saves reading it."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from rabbet.agent import Budget
from rabbet.agent.facts import ToolStarted
from rabbet.durable.budget import Meter
from rabbet.durable.journal import Entry, Fact, Lease
from rabbet.errors import LeaseLost, Refused, StoreError
from rabbet.flow.check import check_snapshot
from rabbet.flow.walk import Visit
from rabbet.flow.walk.visits import AskVisit, CommitVisit
from rabbet.runtime.holding import let_go
from rabbet.runtime.log import RunLog
from rabbet.runtime.perform.performer import Hooks, LivePerformer, Outcome
from rabbet.runtime.result import Run
from rabbet.runtime.reuse.earlier import Earlier
from rabbet.runtime.reuse.reusing import Reusing
from rabbet.runtime.takeover import earlier_run, launch_of
from rabbet.store import Store
from rabbet.store.facts import Launched, Resumed
from rabbet.temporal.messages import Spell
from rabbet.temporal.relay import Relay
from rabbet.temporal.worker.user_code import Toolbox, this_worker
from rabbet.temporal.worker.visit_log import VisitLog


class Site:
    """`entries` are the run's own facts, those of no visit."""

    def __init__(
        self, store: Store, spell: Spell, entries: Sequence[Entry], toolbox: Toolbox
    ) -> None:
        self.spell = spell
        self.relay = Relay(store, spell.lease.run, wanted=spell.observed)
        self._began = max(each.seq for each in entries if isinstance(each.fact, Launched | Resumed))
        self.heard = self._began
        """How far answers and stops have been passed on."""
        self.unheard = False
        """Whether it has been used since they were last looked for."""
        self.users = 0
        self.last_used = time.monotonic()
        self._store = store
        self._launched, options = launch_of(spell.lease.run, entries)
        tree = Path(options.tree)
        self._lacks_tree = not tree.is_dir()
        if self._lacks_tree and "host" not in (options.temporal or {}):
            # A run that needs no working tree may be far from the folder that it was launched in.
            tree, self._lacks_tree = toolbox.here, False
        self._options = replace(options, tree=str(tree))
        self._team = toolbox.team(self._launched.snapshot, options.default_model, tree)
        self._earlier: Earlier | None = None
        self._read = self._began
        self._written: set[tuple[type, str]] = set()

    @classmethod
    async def load(
        cls, store: Store, spell: Spell, entries: Sequence[Entry], toolbox: Toolbox
    ) -> Self:
        site = cls(store, spell, entries, toolbox)
        site._earlier = await earlier_run(store, site._launched)
        return site

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        self.users += 1
        try:
            yield self
        finally:
            self.users -= 1
            self.last_used, self.unheard = time.monotonic(), True

    async def perform(self, visit: Visit) -> Outcome:
        """Take the visit from whoever had it, and go on from its last fact."""
        if self._lacks_tree:  # Refused only now, so that `let_go` can still journal why.
            raise Refused(
                f"{this_worker()} cannot see {self._options.tree}, the run's working tree: "
                "put it back, or in the worker's reach"
            )
        await self._append(())
        lease = await self._store.acquire(self.spell.lease.run, visit.key, force=True)
        try:
            return await self._perform(visit, lease)
        finally:
            await asyncio.gather(self._store.release(lease), self.relay.flush())

    async def _perform(self, visit: Visit, lease: Lease) -> Outcome:
        store, whole = self._store, isinstance(visit, CommitVisit)  # It builds on other commits.
        entries = await (store.read(lease.run) if whole else store.read_turns(lease.run, visit.key))
        budget = Budget(tokens=self._options.max_tokens, usd=self._options.max_usd)
        meter = Meter(budget)
        log = VisitLog(store, lease, entries, meter if budget != Budget() else None)
        await log.count_spending()
        # A word on the calls that were in doubt at the resume is none on those cut off since.
        since = (entry.fact for entry in entries if entry.seq > self._began)
        cut_off_since = any(isinstance(fact, ToolStarted) for fact in since)
        hooks = Hooks(in_doubt=None if cut_off_since else self.spell.in_doubt)
        live = self._performer(log, meter, hooks, visit)
        performer = Reusing(live, self._earlier, log) if self._earlier else live
        try:
            return await performer.perform(visit)
        except StoreError:
            await log.write(())  # With any tool's result that the failure kept out.
            raise

    async def append(self, run: str, facts: Sequence[Fact], lease: Lease | None) -> None:
        """Write the driver's facts, but for those that a lost workflow task wrote already."""
        for entry in await self._store.read(run, self._read):
            self._read = entry.seq
            self._written.add((type(entry.fact), entry.fact.key))
        await self._append([fact for fact in facts if (type(fact), fact.key) not in self._written])

    async def let_go(self, run: Run) -> Run:
        await self._append(())
        log, flow = RunLog(self, self.spell.lease), check_snapshot(self._launched.snapshot)
        tree = self._performer(log, Meter(), Hooks()).tree
        return await let_go(self._store, self.spell.lease, flow, tree, log, run)

    async def _append(self, facts: Sequence[Fact]) -> None:
        """With no facts, it only checks that the workflow still has the run."""
        try:
            await self._store.append(self.spell.lease.run, facts, self.spell.lease)
        except LeaseLost:
            raise Refused(f"run {self.spell.lease.run} was stopped or resumed elsewhere") from None

    def _performer(
        self, log: RunLog, meter: Meter, hooks: Hooks, visit: Visit | None = None
    ) -> LivePerformer:
        options = self._options
        if self.spell.has_approver and not isinstance(visit, AskVisit):
            options = replace(options, ask="park")
        return LivePerformer(self._launched, options, log, meter, hooks, (log.run,), self._team)
