"""`Program`: what a session needs of an agent, a flow or a workflow in order to run it."""

import copy
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

from rabbet.durable.budget import Meter
from rabbet.durable.halts import Waiting
from rabbet.durable.journal import Fact
from rabbet.durable.log import RunLog
from rabbet.durable.options import RunConfig
from rabbet.durable.report import RunReporter
from rabbet.durable.result import Run
from rabbet.durable.scope import Scope
from rabbet.durable.waits import Person, VisitWaits
from rabbet.durable.walk import Failed, Ok, Visit, Walk

Outcome = Ok | Failed | Waiting


class Performer(Protocol):
    def perform(self, visit: Any) -> Awaitable[Outcome]:
        """Do one of the program's visits. It may also raise `Waiting` or `Stopped`."""


class RunContext:
    """What the visits of one run share in one process. `outer` is the scope of its caller."""

    def __init__(
        self, name: str, log: RunLog, config: RunConfig, meter: Meter, outer: Scope
    ) -> None:
        self.log = log
        self.config = config
        self.meter = meter
        self.runs = (*outer.runs, log.run)
        self.report = RunReporter(name, self.runs)
        self._conversations = outer.conversations
        self._caller = outer.caller
        self._model = outer.model
        self._person = Person(config)

    def waits(self, visit: Visit) -> VisitWaits:
        return VisitWaits(visit, self.log, self.config, self._person, self)

    def with_config(self, config: RunConfig) -> Self:
        changed = copy.copy(self)
        changed.config = config
        return changed

    def scope(self, visit: Visit, tree: Path, *, is_agent: bool = False) -> Scope:
        """A run of one agent gives its `model` to that agent alone, and others to every agent."""
        waits = self.waits(visit)
        return Scope(
            runs=self.runs,
            visit=visit.path,
            key=visit.key,
            meter=self.meter,
            approver=waits.approve,
            model=self._model
            or (None if is_agent else self.config.model or self.config.saved.model),
            deps=self.config.deps,
            tags=dict(self.config.saved.tags),
            store=self.log.journal,
            run_tags=self.config.saved.tags,
            tree=tree,
            sandbox=self.config.saved.sandbox,
            log=self.log,
            durable=waits,
            conversations=self._conversations,
            started_by=self._caller,
        )


class Program(Protocol):
    """An agent, a flow or a workflow, together with the input that it was launched on."""

    @property
    def name(self) -> str: ...

    @property
    def input(self) -> Any: ...

    @property
    def is_rerun(self) -> bool: ...

    def walk(self, facts: Sequence[Fact]) -> Walk:
        """The walk as it stands after these facts."""

    async def performer(self, context: RunContext) -> Performer: ...

    async def clean_up(self, run: Run, log: RunLog) -> Run:
        """Tidy what the run leaves behind, such as worktrees, just before its lease is given up."""

    async def typed(self, run: Run) -> Run:
        """The run with its output as the program's own type, in place of JSON data."""
