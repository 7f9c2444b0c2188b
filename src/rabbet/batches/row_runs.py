"""What a batch does about one row, given the runs that the row has had."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent import Agent
from rabbet.batches.columns import launch_input
from rabbet.batches.history import History, first_effect
from rabbet.batches.leftovers import ROW_IS_GONE
from rabbet.batches.sheet import Row
from rabbet.durable.result import Run
from rabbet.errors import Refused
from rabbet.events import Failure
from rabbet.flow.faults import FlowFaults
from rabbet.models import Media
from rabbet.runtime.batch_rows import REPLACED
from rabbet.runtime.launch import JoinedRun, launch
from rabbet.runtime.loading import Program
from rabbet.runtime.rerunning import check_start
from rabbet.runtime.stopping import stop_because
from rabbet.runtime.takeover import StoredRun, go_on, stored_run
from rabbet.store import RunHeld, RunSummary, Store

Edited = Literal["redo", "keep"]


REDONE_STATUSES = ("waiting", "failed", "stopped", "done")


class Step(Struct, frozen=True):
    action: Literal["keep", "go on", "start"]
    earlier: RunSummary | None = None
    history: History = History()
    is_edited: bool = False
    """The program has been edited since `earlier` began."""
    is_redo: bool = False
    not_redone: str | None = None
    """Why a row that was chosen is not redone, as a kind of note."""


class RowRuns(Struct, kw_only=True):
    program: Program
    store: Store
    version: str
    options: Mapping[str, Any]
    """The keywords of each launch."""
    edited: Edited | None
    in_doubt: str | None
    redo: Collection[str]
    """The statuses and the ids of the runs whose rows are to be done again."""
    start: str | None

    async def next_step(self, row: Row) -> Step:
        step = await self._usual_step(await History.read(self.store, row.key))
        if not step.earlier or {step.earlier.status, step.earlier.run}.isdisjoint(self.redo):
            return step
        if why := await self._why_not_redone(step.earlier, step.history):
            return replace(step, not_redone=why)
        return replace(step, action="start", is_redo=True)

    async def _usual_step(self, history: History) -> Step:
        if not history.runs:
            return Step("start")
        last = history.runs[-1]
        todays = [run for run in history.runs if history.versions[run.run] == self.version]
        if todays and todays[-1].status == "done":  # An edit may have been undone.
            return Step("keep", todays[-1], history)
        is_edited = history.versions[last.run] != self.version
        if is_edited and await self._may_start_again(last, history):
            return Step("start", last, history, is_edited)
        # If a person stopped it, only a person's `rabbet resume` goes on with it.
        is_over = last.status == "done" or (last.status == "stopped" and not _is_set_aside(last))
        return Step("keep" if is_over else "go on", last, history, is_edited)

    async def _may_start_again(self, last: RunSummary, history: History) -> bool:
        if last.status in ("waiting", "running"):
            return False
        if self.edited == "redo" and last.status != "interrupted":
            return True
        if last.status == "stopped" or (last.status == "done" and self.edited == "keep"):
            return False
        return not await first_effect(self.store, history.runs)

    async def _why_not_redone(self, run: RunSummary, history: History) -> str | None:
        if not self.start:
            return "unsafe" if await first_effect(self.store, history.runs) else None
        if any(each.wait.kind == "doubt" for each in await self.store.waits(run.run)):
            return "in doubt"
        try:
            await check_start(await StoredRun.find(self.store, run.run), self.start)
        except Refused:
            return "no visit"
        return None

    async def stop_others(self, step: Step) -> list[str]:
        """Stop the row's unfinished runs but the one that counts, and give their ids."""
        others = [
            run.run
            for run in step.history.runs
            if run is not step.earlier and run.status in ("waiting", "interrupted")
        ]
        for id in others:
            with suppress(Refused):  # It has just ended by itself.
                await stop_because(REPLACED, id, self.store)
        return others

    async def take(self, row: Row, step: Step) -> Run:
        """Take the row as far as it can go."""
        if step.earlier is None:
            return await self._start(row, step)
        id = step.earlier.run
        if step.action == "keep":
            return await stored_run(self.store, id)
        if step.action == "start":
            if step.earlier.status in ("waiting", "interrupted", "running"):
                await stop_because(REPLACED, id, self.store)  # Or both could go on.
            # What was read from outside may be what has changed, so a plain redo reuses nothing.
            is_afresh = step.is_redo and not self.start
            if is_afresh and await first_effect(self.store, step.history.runs):
                return await stored_run(self.store, id)  # It was answered a moment ago.
            return await self._start(row, step, reusing=None if is_afresh else id)
        try:
            return await self._go_on(step.earlier)
        except (Refused, FlowFaults) as refusal:
            # A failure that the program itself decided on may not recur, as models vary.
            is_failed = step.earlier.status == "failed"
            if is_failed and not await first_effect(self.store, step.history.runs):
                return await self._start(row, step)
            run = await stored_run(self.store, id)
            kind = run.error.kind if run.error else "unavailable"
            return replace(run, error=Failure(kind, str(refusal)))

    async def _go_on(self, earlier: RunSummary) -> Run:
        stored = await StoredRun.find(self.store, earlier.run)
        given = {**self.options, "program": self.program, "in_doubt": self.in_doubt}
        waits = await self.store.waits(earlier.run) if self.in_doubt else []
        has_ended = earlier.status in ("failed", "stopped")
        if has_ended or any(each.wait.kind == "doubt" for each in waits):
            with suppress(RunHeld):
                return await go_on(stored, given, unless_over=not has_ended)
        return await JoinedRun(stored, given).run()

    async def _start(self, row: Row, step: Step, reusing: str | None = None) -> Run:
        count = step.history.count + 1
        given = {**self.options, "run_id": f"{row.key}-{count}-{self.version}"}
        if row.given.media:
            given["media"] = [Media.from_file(row.given.media)]
        # An agent's run is one visit, so an edit leaves nothing to reuse.
        rerun_of = None if isinstance(self.program, Agent) else reusing
        input = launch_input(self.program, row.given.input)
        start = self.start if step.is_redo else None
        session = await launch(self.program, input, given, rerun_of=rerun_of, start=start)
        return await session.run()


def _is_set_aside(run: RunSummary) -> bool:
    """Whether a batch stopped it, for a row that is back or for a run that never began."""
    return run.error is not None and run.error.message in (ROW_IS_GONE, REPLACED)
