"""A run's journal as its holder sees it: what is written is also remembered, sorted for use."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from rabbet.agent.facts import Replied, ToolEnded, TurnFact
from rabbet.durable.journal import Entry, Fact, Lease
from rabbet.errors import StoreError
from rabbet.events import Spend
from rabbet.flow.walk import Ok
from rabbet.flow.walk.keys import path_of, visit_of
from rabbet.store.facts import Answered, Branched, Parked, Reused, VisitDone, Wait


class Writer(Protocol):
    """The writing half of a `Journal`."""

    async def append(self, run: str, facts: Sequence[Fact], lease: Lease | None) -> None: ...


class RunLog:
    def __init__(self, journal: Writer, lease: Lease, entries: Sequence[Entry] = ()) -> None:
        self._journal = journal
        self._lease = lease
        self._turns: dict[str, list[TurnFact]] = {}
        self._unsaved: list[Fact] = []
        self.run = lease.run
        self.seq = entries[-1].seq if entries else 0
        """How far the journal has been read."""
        self.waits: dict[str, Wait] = {}
        """The latest of each visit, by its key."""
        self.answers: dict[str, str | bool] = {}
        self.reused: dict[str, Spend] = {}
        """What each reused visit saved, by its path."""
        self.tools_called: dict[str, set[str]] = {}
        """By visit, its delegates' calls included."""
        self.branched: Branched | None = None
        """The latest attempt to commit, unless it is known to have left no branch."""
        self.committed = False
        self.absorb(entry.fact for entry in entries)

    async def write(self, facts: Sequence[Fact]) -> None:
        if self._unsaved:
            facts, self._unsaved = [*self._unsaved, *facts], []
        try:
            await self._journal.append(self.run, facts, self._lease)
        except StoreError:
            # The run stops, and its last write tries these again, so as to leave no call in doubt.
            self._unsaved += (fact for fact in facts if isinstance(fact, ToolEnded))
            raise
        self.absorb(facts)

    async def recall(self, key: str) -> Sequence[TurnFact]:
        return tuple(self._turns.get(key, ()))

    def absorb(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            match fact:
                case VisitDone(key, Ok(value)) if self.branched and self.branched.key == key:
                    self.committed |= value["committed"]
                    self.branched = self.branched if self.committed else None
                case Parked():
                    self.waits[fact.key] = fact.wait
                case Answered():
                    self.answers[fact.wait] = fact.value
                case Branched():
                    self.branched = fact
                case Reused():
                    self.reused[path_of(fact.key)] = fact.saved
                case Replied():
                    called = self.tools_called.setdefault(visit_of(fact.key), set())
                    called.update(call.name for call in fact.message.calls)
            if isinstance(fact, TurnFact):
                self._turns.setdefault(fact.key, []).append(fact)
