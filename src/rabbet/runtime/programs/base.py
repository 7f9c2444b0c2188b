"""What every kind of program has, beyond what a session needs of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from rabbet.durable.facts import Resumed, VisitDone, Wait
from rabbet.durable.journal import Fact
from rabbet.durable.log import RunLog
from rabbet.durable.options import RunConfig
from rabbet.durable.program import Performer, RunContext
from rabbet.durable.result import Run
from rabbet.durable.walk import Walk
from rabbet.store import Store
from rabbet.store.facts import Launched
from rabbet.tools import Tool


class LaunchedProgram(ABC):
    """It implements `rabbet.durable.program.Program`, which documents `walk` and the next two."""

    replayed: tuple[type[Fact], ...] = (Launched, Resumed, VisitDone)
    """The kinds of fact that `walk` needs."""

    def __init__(self, store: Store, run: str, launched: Launched) -> None:
        self.store = store
        self.run = run
        self.launched = launched
        self.name = launched.name
        self.input = launched.input
        self.is_rerun = launched.rerun_of is not None

    @abstractmethod
    def walk(self, facts: Sequence[Fact]) -> Walk: ...

    @abstractmethod
    async def performer(self, context: RunContext) -> Performer: ...

    def close(self) -> None:  # noqa: B027
        """Close the walk that it gave, if no session is going to."""

    async def clean_up(self, run: Run, log: RunLog) -> Run:
        return run

    async def typed(self, run: Run) -> Run:
        return run

    @abstractmethod
    async def check_resume(
        self, config: RunConfig, log: RunLog, walk: Walk
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Give the visits to try afresh, and notes for people. Raise if the run cannot go on."""

    @abstractmethod
    async def tool_of(self, wait: Wait) -> Tool | None:
        """The tool whose call waits, if it can be found from here."""

    async def check_result(self, wait: Wait, result: Any) -> None:  # noqa: B027
        """Raise `ValueError` if a person's `result` cannot stand for that of the call in doubt."""
