"""`RunSession`: one process's time with a run, from taking its lease to letting go of it.

This is the life cycle of every durable run, whatever its program.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.durable.budget import Budget, Meter
from rabbet.durable.driver import Driver, VisitCancelled
from rabbet.durable.facts import Ended
from rabbet.durable.halts import uninterrupted
from rabbet.durable.journal import Fact
from rabbet.durable.live import LiveText
from rabbet.durable.log import RunLog
from rabbet.durable.options import RunConfig
from rabbet.durable.program import Performer, Program, RunContext
from rabbet.durable.report import RunReporter
from rabbet.durable.result import Run
from rabbet.durable.scope import Scope, current_scope
from rabbet.durable.walk import Walk
from rabbet.errors import StoreError
from rabbet.events import Failure, Spend, observers


class RunSession(Struct, kw_only=True):
    """Whoever makes one has taken the lease in `log`, and must call `run`, which gives it up."""

    program: Program
    config: RunConfig
    log: RunLog
    walk: Walk
    spent: Spend = Spend()
    """What has been spent on the run so far."""
    is_resumed: bool = False
    notes: tuple[str, ...] = ()

    async def run(self) -> Run:
        """Drive the run as far as it can go, and say in the journal where it stands."""
        log, saved, outer = self.log, self.config.saved, current_scope.get() or Scope()
        if self.config.engine:
            return await self.program.typed(await self.config.engine.drive(self))
        meter = Meter(Budget(tokens=saved.max_tokens, usd=saved.max_usd), outer.meter)
        meter.carry_over(self.spent)
        context = RunContext(self.program.name, log, self.config, meter, outer)
        report = context.report
        driver: Driver | None = None
        run: Run | None = None

        async def end(fields: dict[str, Any]) -> Run | None:
            if driver:
                await driver.cancel_all()
            if self.program.is_rerun:
                fields |= {"reused": tuple(log.reused), "saved": sum(log.reused.values(), Spend())}
            standing = Run(id=log.run, spend=meter.spend, notes=self.notes, **fields)
            if ended := await let_go(self.program, log, standing):
                self.walk.close()
                report.ended(ended)
            return ended

        with ExitStack() as stack:
            while run is None:
                fields: dict[str, Any] = {"status": "interrupted"}
                try:
                    if driver is None:
                        performer = await self.program.performer(context)
                        driver = self._driver(performer, report)
                        stack.enter_context(self._listening(driver))
                        report.started(self.program.input, resumed=self.is_resumed)
                    await driver.drive()
                    fields = driver.standing()
                except (StoreError, VisitCancelled) as error:
                    fields["error"] = _interruption(error, log.run)
                finally:
                    run = await uninterrupted(end(fields))
        return await self.program.typed(run)

    def _driver(self, performer: Performer, report: RunReporter) -> Driver:
        log = self.log

        async def write_soon(facts: Sequence[Fact]) -> None:
            # An observer is told only of what is on disk.
            await (log.write if report.is_heard() else log.write_soon)(facts)

        return Driver(
            self.walk, performer, log.write, log.signals, report.tell, write_soon=write_soon
        )

    @contextmanager
    def _listening(self, driver: Driver) -> Iterator[None]:
        """Pass the run's events to its observer, and other processes' signals to the driver."""
        log, observer = self.log, self.config.observer
        unsubscribe = observer and observers.subscribe(observer, run=log.run)
        log.live = self.config.live or LiveText()  # A dashboard may begin to watch at any time.
        try:
            with log.journal.watch(log.lease, log), log.signals.waking(driver.wake):
                yield
        finally:
            log.lose_lease()  # So that a tool's thread which runs on can start nothing more.
            if unsubscribe:
                unsubscribe()


async def let_go(program: Program, log: RunLog, run: Run) -> Run | None:
    """Journal how the run stands, and give up its lease, whatever goes wrong.

    Gives None, and keeps the lease, if an answer to one of its waits has just come.
    """
    try:
        run = await program.clean_up(run, log)
        facts = [
            *await log.unsaved(),
            Ended("", run.status, run.output, run.error, run.path, run.failed_visits),
        ]
        if await log.journal.let_go(log.lease, facts, {wait.id for wait in run.waiting}):
            return run
        await log.catch_up()
        return None
    except BaseException as error:
        await log.journal.release(log.lease)
        if not isinstance(error, StoreError):
            raise
        failure = run.error if run.status == "interrupted" else None
        failure = failure or _interruption(error, run.id)
        return replace(run, status="interrupted", output=None, error=failure)


def _interruption(error: Exception, run: str) -> Failure:
    return Failure("unavailable", f"{error} The run is kept: go on with `rabbet resume {run}`.")
