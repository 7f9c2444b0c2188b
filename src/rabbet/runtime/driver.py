"""The driver: performs what the walk has pending, and journals each outcome as it is fed."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any

from rabbet.durable.journal import Entry, Fact
from rabbet.flow.nodes import Leaf
from rabbet.flow.walk import Change, Entered, Left, Visit, Walk, Withdrawn
from rabbet.flow.walk.visits import (
    AgentVisit,
    AskVisit,
    CheckVisit,
    CommitVisit,
    LandVisit,
    ToolVisit,
)
from rabbet.runtime.log import RunLog
from rabbet.runtime.perform.people import Waiting
from rabbet.runtime.perform.performer import Outcome, Performer
from rabbet.runtime.result import concluded
from rabbet.store.facts import BlockEntered, NodeLeft, StopAsked, VisitBegun, VisitDone, Wait


class Driver:
    def __init__(
        self,
        walk: Walk,
        performer: Performer,
        log: RunLog,
        tell: Callable[[Change], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.parked: dict[str, Wait] = {}
        """What each visit that waits for a person waits on."""
        self._walk = walk
        self._performer = performer
        self._log = log
        self._tell = tell
        self._clock = clock
        self._running: dict[str, asyncio.Task[None]] = {}
        self._finished: list[tuple[str, Outcome | Exception]] = []
        self._stop_asked = False
        self._news = asyncio.Event()

    async def drive(self) -> None:
        """Go on until the walk has a result, or nothing can run without a person."""
        facts: list[Fact] = []
        try:
            while True:
                await self._act(facts)
                if self._walk.result or not self._running:
                    return
                await self._news.wait()
                self._news.clear()
                facts = self._feed()
        finally:
            await self._cancel(list(self._running))

    def standing(self) -> dict[str, Any]:
        """The fields of the `Run`, once `drive` has returned."""
        if self._walk.result:
            return concluded(self._walk.result)
        return {"status": "waiting", "waiting": tuple(self.parked.values())}

    def hear(self, signals: list[Entry]) -> None:
        """Take in the answers and stops that other processes have written."""
        self._log.absorb(entry.fact for entry in signals)
        self._stop_asked |= any(isinstance(entry.fact, StopAsked) for entry in signals)
        if signals or self.parked:
            self._news.set()

    def _feed(self) -> list[Fact]:
        facts: list[Fact] = []
        finished, self._finished = self._finished, []
        for key, outcome in finished:
            self._running.pop(key, None)
            if key not in self._walk.pending:
                continue
            if isinstance(outcome, Waiting):
                self.parked[key] = outcome.wait
            elif isinstance(outcome, Exception):
                raise outcome
            else:
                facts.append(VisitDone(key, outcome))
                self._walk.feed(key, outcome)
        if self._stop_asked and not self._walk.result:
            self._walk.stop()
        return facts

    async def _act(self, facts: list[Fact]) -> None:
        """Journal what the walk has just done, and only then act on it."""
        changes = self._walk.take_changes()
        facts += facts_of(changes)
        if withdrawn := [change.key for change in changes if isinstance(change, Withdrawn)]:
            await self._cancel(withdrawn)
        if facts:
            await self._log.write(facts)
        for change in changes:
            self._tell(change)
            if isinstance(change, Visit) and change.key in self._walk.pending:
                self._start(change)
        for key in [key for key, wait in self.parked.items() if self._is_over(wait)]:
            del self.parked[key]
            self._start(self._walk.pending[key])

    def _is_over(self, wait: Wait) -> bool:
        overdue = bool(wait.deadline and wait.deadline <= self._clock())
        return overdue or wait.id in self._log.answers

    def _start(self, visit: Visit) -> None:
        self._running[visit.key] = asyncio.create_task(self._perform(visit))

    async def _perform(self, visit: Visit) -> None:
        try:
            outcome: Outcome | Exception = await self._performer.perform(visit)
        except Exception as error:
            outcome = error
        self._finished.append((visit.key, outcome))
        self._news.set()

    async def _cancel(self, keys: Iterable[str]) -> None:
        tasks = []
        for key in keys:
            self.parked.pop(key, None)
            if task := self._running.pop(key, None):
                task.cancel()
                tasks.append(task)
        if tasks:
            await asyncio.wait(tasks)


def facts_of(changes: Iterable[Change]) -> list[Fact]:
    """What the journal keeps of a walk's changes, so that a run can be shown without a replay."""
    facts: list[Fact] = []
    for change in changes:
        match change:
            case Entered(path, node):
                if not isinstance(node, Leaf):
                    facts.append(BlockEntered(path, node.kind))
            case Left(path, node, ending):
                if ending.error or not isinstance(node, Leaf):
                    facts.append(NodeLeft(path, node.kind, ending.error))
            case Withdrawn():
                pass
            case _:
                facts.append(VisitBegun(change.key, change.kind, _detail(change)))
    return facts


def _detail(visit: Visit) -> dict[str, Any]:
    match visit:
        case ToolVisit():
            return {"tool": visit.tool, "args": visit.args}
        case AgentVisit():
            return {"agent": visit.agent} | ({"ledger": visit.ledger} if visit.ledger else {})
        case AskVisit():
            return {"question": visit.question.question}
        case CheckVisit():
            return {"script": visit.script}
        case CommitVisit():
            return {"message": visit.message}
        case LandVisit():
            return {"copies": visit.names}
        case _:
            return {}
