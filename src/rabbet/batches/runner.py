"""Works through the rows of a batch that have work left, several at a time."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from rabbet.batches.history import has_moved
from rabbet.batches.leftovers import stop_leftovers
from rabbet.batches.notes import Notes
from rabbet.batches.output import Output, problem_of
from rabbet.batches.result import Batch
from rabbet.batches.row_runs import RowRuns, Step
from rabbet.batches.sheet import Row, Sheet
from rabbet.durable.budget import Meter
from rabbet.durable.result import Run
from rabbet.durable.scope import Scope, current_scope
from rabbet.errors import Refused
from rabbet.events import Failure
from rabbet.flow.faults import FlowFaults
from rabbet.runtime.takeover import stored_run
from rabbet.values.display import counted

SAVE_SECONDS = 2
"""The least time between two writes of the output."""
_WORK_PER_SAVE = 30
"""Saving takes at most this part of the time, or a large batch would slow down as it grew."""


class Runner:
    """`begun` has the batch's name, its size and its first notes."""

    def __init__(
        self, begun: Batch, sheet: Sheet, output: Output, runs: RowRuns, meter: Meter
    ) -> None:
        self.on_progress: Callable[[Batch], object] | None = None
        self.on_problem: Callable[[str], object] | None = None
        self._begun = begun
        self._sheet = sheet
        self._output = output
        self._runs = runs
        self._meter = meter
        self._counts = Counter[str]()
        self._outdated = 0
        self._save_at = time.monotonic() + SAVE_SECONDS

    async def run(self, concurrency: int) -> Batch:
        notes = Notes()
        holds_new = await stop_leftovers(self._runs.store, self._begun.name, self._sheet, notes)
        for number in range(1, self._sheet.size + 1):
            await self._look_up(self._sheet.row(number), notes, holds_new)
        self._begun = replace(self._begun, notes=(*self._begun.notes, *notes))
        self._report()
        due = self._sheet.due()
        lanes = range(min(concurrency, self._counts["pending"]))
        tasks = [asyncio.create_task(self._work(due)) for _ in lanes]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._output.write(self._sheet)
        return replace(self._standing(), notes=(*self._begun.notes, *self._notes()))

    async def _look_up(self, row: Row, notes: Notes, holds_new: bool) -> None:
        """Note what the store has for a row, so that no write of the output leaves that out."""
        if self._sheet.is_copy(row):
            return notes.add("copy", row.given.where)
        step, rows = await self._runs.next_step(row), self._sheet.sharing(row, self._begun.rows)
        result: dict[str, Any] = {"status": "pending"}
        if step.earlier:
            result = _result(await stored_run(self._runs.store, step.earlier.run))
            if step.action == "start" and result["status"] == "done" and (rows or step.is_edited):
                result["status"] = "outdated"
        if not rows:  # It is past the limit.
            return self._sheet.set_result(row, result) if step.earlier else None
        for run in await self._runs.stop_others(step):
            notes.add("replaced", run)
        if step.not_redone:
            notes.add(step.not_redone, row.given.where)
        kept = step.earlier if step.action != "start" else None
        if kept and await has_moved(self._runs.store, kept.run, row.given):
            notes.add("moved", row.given.where)
        # Nothing says which new row is the correction of an old one, so all of them are held.
        if is_held := holds_new and not step.earlier:
            notes.add("held", row.given.where)
        self._sheet.set_result(row, result, is_due=step.action != "keep" and not is_held)
        if step.action == "keep":
            return self._count(result, step, rows)
        self._counts["pending"] += rows
        return None

    async def _work(self, due: Iterator[Row]) -> None:
        # Each run's meter counts towards that of the scope around it.
        current_scope.set(replace(current_scope.get() or Scope(), meter=self._meter))
        while not self._meter.exhausted() and (row := next(due, None)):
            step = await self._runs.next_step(row)
            try:
                result = _result(await self._runs.take(row, step))
            except (Refused, FlowFaults, OSError, ValueError) as error:  # Its file may have gone.
                result = {"status": "failed", "error": Failure("unavailable", str(error)).to_dict()}
            self._sheet.set_result(row, result)
            rows = self._sheet.sharing(row, self._begun.rows)
            self._counts.update(pending=-rows, ran=rows)
            self._count(result, step, rows)
            if self.on_problem and result["status"] != "done":
                self.on_problem(f"{result['status']}: {row.given.where}: {problem_of(result)}")
            self._report()
            if (began := time.monotonic()) >= self._save_at:
                self._output.write(self._sheet)
                took = time.monotonic() - began
                self._save_at = began + max(SAVE_SECONDS, took * _WORK_PER_SAVE)

    def _count(self, result: dict[str, Any], step: Step, rows: int) -> None:
        status = result["status"]
        self._counts[status if status in ("done", "waiting") else "failed"] += rows
        if status == "waiting" and all(w["kind"] == "timer" for w in result.get("waiting", ())):
            self._counts["sleeping"] += rows
        if step.is_edited and step.earlier and result.get("run") == step.earlier.run:
            self._outdated += 1

    def _standing(self) -> Batch:
        return replace(self._begun, spend=self._meter.spend, **self._counts)

    def _report(self) -> None:
        if self.on_progress:
            self.on_progress(self._standing())

    def _notes(self) -> Iterator[str]:
        if (why := self._meter.exhausted()) and not self._standing().ok:
            yield f"The batch stopped, since {why}. Raise the budget to go on."
        if self._outdated and self._runs.edited != "keep":
            yield (
                f"The program or its model has changed since {counted(self._outdated, 'row')} "
                "began. A row is not started again if it waits, was stopped, or has made a call "
                "that is not idempotent. `--edited redo` starts those that have ended, and may "
                "repeat their calls."
            )


def _result(run: Run) -> dict[str, Any]:
    return {name: value for name, value in run.to_dict().items() if name not in ("reused", "saved")}
