"""What a batch does about one row, given the runs that the row has had.

A run's id is the row's key, a count and the program's version. So the store alone says how a row
stands, and two commands that come to the same row join the same run.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent import Agent
from rabbet.batches.columns import launch_input
from rabbet.batches.sheet import Row
from rabbet.durable.facts import ToolStarted, VisitBegun
from rabbet.durable.result import Run
from rabbet.errors import Refused
from rabbet.events import Failure
from rabbet.flow.faults import FlowFaults
from rabbet.models import Media
from rabbet.runtime.launch import JoinedRun, launch
from rabbet.runtime.loading import Program
from rabbet.runtime.stopping import stop
from rabbet.runtime.takeover import StoredRun, go_on, stored_run
from rabbet.store import RunHeld, RunSummary, Store

Edited = Literal["redo", "keep"]


class Step(Struct, frozen=True):
    action: Literal["keep", "go on", "start"]
    earlier: RunSummary | None = None
    runs: tuple[str, ...] = ()
    """All of the row's runs so far, oldest first."""
    is_edited: bool = False
    """The program has been edited since `earlier` began."""


class RowRuns(Struct, kw_only=True):
    program: Program
    store: Store
    version: str
    options: Mapping[str, Any]
    """The keywords of each launch."""
    edited: Edited | None
    in_doubt: str | None

    async def next_step(self, row: Row) -> Step:
        runs = await self.store._runs_beginning(f"{row.key}-")
        runs.sort(key=lambda run: int(run.run.split("-")[1]))
        if not runs:
            return Step("start")
        ids, last = tuple(run.run for run in runs), runs[-1]
        for run in reversed(runs):  # An edit may have been undone.
            if run.status == "done" and run.run.endswith(self.version):
                return Step("keep", run, ids)
        is_edited = not last.run.endswith(self.version)
        if is_edited and await self._may_start_again(last, ids):
            return Step("start", last, ids, is_edited)
        # A person stopped it, so only a person's `rabbet resume` goes on with it.
        return Step("keep" if last.status in ("done", "stopped") else "go on", last, ids, is_edited)

    async def _may_start_again(self, last: RunSummary, runs: tuple[str, ...]) -> bool:
        if last.status in ("waiting", "running"):
            return False
        if self.edited == "redo" and last.status != "interrupted":
            return True
        if last.status == "stopped" or (last.status == "done" and self.edited == "keep"):
            return False
        return not await self._had_effects(runs)

    async def _had_effects(self, runs: tuple[str, ...]) -> bool:
        """Whether any of them has committed, or begun a call that is not idempotent."""
        for run in runs:
            for entry in await self.store.read_kinds(run, [ToolStarted, VisitBegun]):
                match entry.fact:
                    case ToolStarted(idempotent=False) | VisitBegun(kind="commit" | "land"):
                        return True
        return False

    async def take(self, row: Row, step: Step) -> Run:
        """Take the row as far as it can go."""
        if step.earlier is None:
            return await self._start(row, step)
        id = step.earlier.run
        if step.action == "keep":
            return await stored_run(self.store, id)
        if step.action == "start":
            run = await self._start(row, step, reusing=id)
            if step.earlier.status == "interrupted":
                with suppress(Refused):
                    await stop(id, store=self.store.place)  # Or a `Runtime` would take it up.
            return run
        try:
            return await self._go_on(step.earlier)
        except (Refused, FlowFaults) as refusal:
            # A failure that the program itself decided on may not recur, as models vary.
            if step.earlier.status == "failed" and not await self._had_effects(step.runs):
                return await self._start(row, step)
            run = await stored_run(self.store, id)
            kind = run.error.kind if run.error else "unavailable"
            return replace(run, error=Failure(kind, str(refusal)))

    async def _go_on(self, earlier: RunSummary) -> Run:
        stored = await StoredRun.find(self.store, earlier.run)
        given = {**self.options, "program": self.program, "in_doubt": self.in_doubt}
        waits = await self.store.waits(earlier.run) if self.in_doubt else []
        if earlier.status == "failed" or any(each.wait.kind == "doubt" for each in waits):
            with suppress(RunHeld):
                return await go_on(stored, given, unless_over=earlier.status != "failed")
        return await JoinedRun(stored, given).run()

    async def _start(self, row: Row, step: Step, reusing: str | None = None) -> Run:
        count = int(step.runs[-1].split("-")[1]) + 1 if step.runs else 1
        given = {**self.options, "run_id": f"{row.key}-{count}-{self.version}"}
        if row.given.media:
            given["media"] = [Media.from_file(row.given.media)]
        # An agent's run is one visit, so an edit leaves nothing to reuse.
        rerun_of = None if isinstance(self.program, Agent) else reusing
        input = launch_input(self.program, row.given.input)
        session = await launch(self.program, input, given, rerun_of=rerun_of)
        return await session.run()
