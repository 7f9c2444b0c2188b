"""The driver: it performs what a walk has pending, and journals each outcome before acting on it.

It also runs inside the Temporal workflow, so it must stay deterministic.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from rabbet.durable.facts import BlockEntered, NodeLeft, VisitBegun, VisitDone, Wait
from rabbet.durable.halts import Stopped, Waiting
from rabbet.durable.journal import Fact
from rabbet.durable.log import Signals
from rabbet.durable.program import Outcome, Performer
from rabbet.durable.result import concluded
from rabbet.durable.waits import are_over_soon
from rabbet.durable.walk import Change, Entered, Left, Visit, Walk, Withdrawn
from rabbet.errors import RabbetError

Write = Callable[[Sequence[Fact]], Awaitable[None]]


class VisitCancelled(RabbetError):
    """A visit was cancelled from inside, by the user's code, and not by the driver."""

    def __init__(self, key: str) -> None:
        super().__init__(f"a function that {key} called raised CancelledError.")


class Driver:
    def __init__(
        self,
        walk: Walk,
        performer: Performer,
        write: Write,
        signals: Signals,
        tell: Callable[[Change], None] = lambda change: None,
        clock: Callable[[], float] = time.time,
        write_soon: Write | None = None,
    ) -> None:
        """`write_soon` may leave its facts for the run's next write, which saves a commit."""
        self.parked: dict[str, tuple[Wait, ...]] = {}
        """What each parked visit waits for."""
        self._walk = walk
        self._performer = performer
        self._write = write
        self._write_soon = write_soon or write
        self._signals = signals
        self._tell = tell
        self._clock = clock
        self._running: dict[str, asyncio.Future[Outcome]] = {}
        self._cancelled: set[asyncio.Future[Outcome]] = set()
        self._finished: list[str] = []
        self._news = asyncio.Event()

    async def drive(self) -> None:
        """Go on until the walk has a result, or nothing can run without a person.

        If this raises, visits may still be running: call `cancel_all`.
        """
        while True:
            self._news.clear()
            facts = self._feed()
            changes = self._walk.take_changes()
            await self._cancel([each.key for each in changes if isinstance(each, Withdrawn)])
            if facts := facts + facts_of(changes):
                await (self._write_soon if self._is_write_next() else self._write)(facts)
            for change in changes:
                self._tell(change)
            if self._signals.stop_asked and not self._walk.result:
                continue
            for visit in self._startable(changes):
                task = asyncio.ensure_future(self._performer.perform(visit))
                task.add_done_callback(partial(self._on_done, visit.key))
                self._running[visit.key] = task
            if self._walk.result or not (self._running or are_over_soon(self.waits, self._clock())):
                return
            await self._news.wait()

    def wake(self) -> None:
        """Look again at the signals and the deadlines."""
        self._news.set()

    @property
    def waits(self) -> tuple[Wait, ...]:
        """Those that need a person come first."""
        waits = (wait for each in self.parked.values() for wait in each)
        return tuple(sorted(waits, key=lambda wait: wait.kind == "timer"))

    def standing(self) -> dict[str, Any]:
        """The fields of the `Run`, once `drive` has returned."""
        if self._walk.result:
            return concluded(self._walk.result)
        return {"status": "waiting", "waiting": self.waits}

    async def cancel_all(self) -> None:
        await self._cancel(list(self._running))

    def _is_write_next(self) -> bool:
        """Whether the next thing that the run does is to write: for its one visit, or its end."""
        if self._running or self.parked or len(self._walk.pending) > 1:
            return False
        return all(visit.writes_first for visit in self._walk.pending.values())

    def _on_done(self, key: str, task: asyncio.Future[Outcome]) -> None:
        if not task.cancelled():
            task.exception()  # Marks it as seen, since a withdrawn visit's outcome is dropped.
        self._cancelled.discard(task)
        self._finished.append(key)
        self._news.set()

    def _feed(self) -> list[Fact]:
        """Tell the walk of the visits that have finished, and of a stop."""
        if self._signals.lease_lost:
            raise self._signals.lease_lost
        facts: list[Fact] = []
        finished, self._finished = self._finished, []
        for key in finished:
            task = self._running.pop(key, None)
            if not (task and key in self._walk.pending):
                continue
            outcome = _outcome_of(key, task)
            if isinstance(outcome, Stopped):
                self._signals.stop_asked = True
            elif isinstance(outcome, Waiting):
                self._park(key, outcome.waits)
            else:
                facts.append(VisitDone(key, outcome))
                self._walk.feed(key, outcome)
        if self._signals.stop_asked and not self._walk.result:
            self._walk.stop()
        return facts

    def _park(self, key: str, waits: tuple[Wait, ...]) -> None:
        self.parked[key] = waits
        for deadline in filter(None, (wait.deadline for wait in waits)):
            left = max(deadline - self._clock(), 0)
            asyncio.get_running_loop().call_later(left + 0.01, self.wake)

    def _is_over(self, wait: Wait) -> bool:
        return wait.id in self._signals.answers or 0 < (wait.deadline or 0) <= self._clock()

    def _startable(self, changes: Iterable[Change]) -> list[Visit]:
        """The new visits, and the parked ones whose answer has come or whose time is up."""
        keys = [change.key for change in changes if isinstance(change, Visit)]
        for key, waits in list(self.parked.items()):
            if any(map(self._is_over, waits)):
                del self.parked[key]
                keys.append(key)
        return [self._walk.pending[key] for key in keys if key in self._walk.pending]

    async def _cancel(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.parked.pop(key, None)
            if (task := self._running.pop(key, None)) and task.cancel():
                self._cancelled.add(task)
        while self._cancelled:
            self._news.clear()
            await self._news.wait()
            self._news.set()  # Whatever else came meanwhile is still to be looked at.


def _outcome_of(key: str, task: asyncio.Future[Outcome]) -> Outcome | Stopped:
    if task.cancelled():
        raise VisitCancelled(key)
    error = task.exception()
    return error if isinstance(error, Waiting | Stopped) else task.result()


def facts_of(changes: Iterable[Change]) -> list[Fact]:
    """What the journal keeps of a walk's changes, so that a run can be shown without a replay."""
    facts: list[Fact] = []
    for change in changes:
        match change:
            case Entered(path, node) if node.is_block:
                facts.append(BlockEntered(path, node.kind))
            case Left(path, node, ending) if change.skipped or change.computed:
                facts.append(NodeLeft(path, node.kind, ending.error, change.skipped, ending.output))
            case Left(path, node, ending) if node.is_block or ending.error:
                facts.append(NodeLeft(path, node.kind, ending.error))
            case Visit():
                facts.append(VisitBegun(change.key, change.kind, change.detail))
    return facts
