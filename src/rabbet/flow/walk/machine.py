"""Runs the node generators: a scheduler with no clock, no threads and no I/O.

What happens next depends only on the outcomes fed so far and their order, so feeding a journal
back arrives at the same state.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from rabbet.durable.walk import Change, Ending, Withdrawn
from rabbet.flow.walk.endings import CANCELLED
from rabbet.flow.walk.visits import Failed, Forgotten, Ok, Visit


class Fork(Struct):
    """Run `count` branches, `limit` at a time. Sends back their endings."""

    branch: Callable[[int], Steps[Ending]]
    count: int
    limit: int
    fail_fast: bool


class Conversation:
    """Yielded to take its turn in a conversation, which has one visit at a time."""

    __slots__ = ("holder", "queue", "turns")

    def __init__(self) -> None:
        self.turns: tuple[str, ...] = ()
        """The keys of its turns so far."""
        self.holder: _Strand | None = None
        self.queue: deque[_Strand] = deque()


class SetAside(Struct):
    """Sleep until the journal reaches the resume that forgot this visit's outcome."""

    key: str


T = TypeVar("T")
Steps = Generator[Visit | Fork | Conversation | SetAside, Any, T]


class _Strand:
    """One line of execution: the root sequence, a parallel's branch or a map's item."""

    __slots__ = ("index", "join", "live", "steps", "waits_on")

    def __init__(self, steps: Steps[Ending], join: _Join | None, index: int) -> None:
        self.steps = steps
        self.join = join
        self.index = index
        self.live = True
        self.waits_on: str | _Join | None = None


class _Join:
    __slots__ = ("endings", "fork", "next", "owner", "running")

    def __init__(self, fork: Fork, owner: _Strand) -> None:
        self.fork = fork
        self.owner = owner
        self.next = 0
        self.running: dict[int, _Strand] = {}
        self.endings = [CANCELLED] * fork.count


class Machine:
    def __init__(self) -> None:
        self.pending: dict[str, Visit] = {}
        """The visits to perform now, by key."""
        self.result: Ending | None = None
        self.changes: list[Change] = []
        self.failed_visits = 0
        """How many visits have failed by themselves, and not because of one inside them."""
        self._waiting: dict[str, _Strand] = {}
        self._ready: deque[tuple[_Strand, Any]] = deque()
        # A replay that forgets a failure can meet an outcome before its visit is due again.
        self._early: dict[str, Ok | Failed | Forgotten] = {}
        self._aside: dict[str, _Strand] = {}
        self._revived: set[str] = set()

    def start(self, steps: Steps[Ending]) -> None:
        """Begin the walk, and go on until it needs an outcome. `Walk` calls this itself.

        Args:
            steps: The generator of the whole flow.
        """
        self._root = _Strand(steps, None, 0)
        self._wake(self._root)

    def feed(self, key: str, outcome: Ok | Failed | Forgotten) -> None:
        """Tell the walk how a visit ended, and go on until it needs another outcome.

        Args:
            key: The visit's key. If it is not pending yet, the outcome is kept until it is.
            outcome: How it ended.
        """
        if self.pending.pop(key, None) is None:
            self._early[key] = outcome
        else:
            self._wake(self._waiting.pop(key), outcome)

    def revive(self, key: str) -> None:
        """Try afresh a visit that was fed a `Forgotten` outcome.

        Args:
            key: The visit's key.
        """
        self._revived.add(key)
        if strand := self._aside.pop(key, None):
            self._wake(strand)

    def abandon(self, result: Ending) -> None:
        """End the walk now, and withdraw every pending visit.

        Args:
            result: What the walk's `result` becomes.
        """
        self.result = result
        self._cancel(self._root)

    def take_changes(self) -> list[Change]:
        """What has happened since the last call, in order."""
        changes, self.changes = self.changes, []
        return changes

    def release(self, conversation: Conversation) -> None:
        """Pass a conversation to the next branch that waits for a turn in it.

        Args:
            conversation: The conversation whose turn has just ended.
        """
        conversation.holder = None
        while conversation.queue and not conversation.holder:
            if (strand := conversation.queue.popleft()).live:
                conversation.holder = strand
                self._ready.append((strand, conversation))

    def _wake(self, strand: _Strand, value: Any = None) -> None:
        self._ready.append((strand, value))
        while self._ready:
            strand, value = self._ready.popleft()
            if strand.live:
                self._advance(strand, value)
            elif isinstance(value, Conversation):  # Cancelled just as its turn came.
                self.release(value)

    def _advance(self, strand: _Strand, value: Any) -> None:
        strand.waits_on = None
        try:
            command = strand.steps.send(value)
        except StopIteration as done:
            return self._end(strand, done.value)
        match command:
            case Fork():
                strand.waits_on = _Join(command, strand)
                self._fill(strand.waits_on)
            case Conversation():
                command.queue.append(strand)
                if command.holder is None:
                    self.release(command)
            case SetAside(key) if key in self._revived:
                self._ready.append((strand, None))
            case SetAside(key):
                self._aside[key] = strand
            case _ if command.key in self._early:
                self._ready.append((strand, self._early.pop(command.key)))
            case _:
                strand.waits_on = command.key
                self.pending[command.key] = command
                self._waiting[command.key] = strand
                self.changes.append(command)
        return None

    def _fill(self, join: _Join) -> None:
        fork = join.fork
        while join.next < fork.count and len(join.running) < fork.limit:
            join.running[join.next] = strand = _Strand(fork.branch(join.next), join, join.next)
            self._ready.append((strand, None))
            join.next += 1
        if not join.running:
            self._ready.append((join.owner, join.endings))

    def _end(self, strand: _Strand, ending: Ending) -> None:
        strand.live = False
        if (join := strand.join) is None:
            self.result = ending if ending.origin else replace(ending, caught=self.failed_visits)
            return
        del join.running[strand.index]
        join.endings[strand.index] = ending
        if origin := ending.origin:
            # Calls in flight are paid for, so a spent budget lets them end, and starts no more.
            if origin.halts or join.fork.fail_fast:
                join.next = join.fork.count
            if origin.error.kind == "stopped" or (join.fork.fail_fast and not origin.halts):
                self._cancel_branches(join)
        self._fill(join)

    def _cancel_branches(self, join: _Join) -> None:
        for strand in join.running.values():
            self._cancel(strand)
        join.running.clear()

    def _cancel(self, strand: _Strand) -> None:
        strand.live = False
        if isinstance(strand.waits_on, _Join):
            self._cancel_branches(strand.waits_on)
        elif strand.waits_on in self.pending:
            del self.pending[strand.waits_on], self._waiting[strand.waits_on]
            self.changes.append(Withdrawn(strand.waits_on))
        strand.steps.close()
