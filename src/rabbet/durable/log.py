"""`RunLog`: a run's journal as the holder of its lease uses it.

It keeps the waits and answers in memory. Turns and results stay in the store and are read back
when they are needed, so a run's memory does not grow with what it has finished.
"""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from rabbet.durable.facts import (
    OVER,
    Answered,
    Ended,
    Parked,
    Reused,
    StopAsked,
    ToolEnded,
    ToolPaused,
    ToolStarted,
    VisitBegun,
    VisitDone,
    Wait,
)
from rabbet.durable.halts import Stopped
from rabbet.durable.journal import Draft, Entry, Fact, Journal, Lease
from rabbet.durable.keys import VisitKey
from rabbet.durable.live import LiveText
from rabbet.durable.walk import Ok
from rabbet.errors import LeaseLost, StoreError
from rabbet.events import Spend


class Signals:
    """What other processes have said to a run, or done to it."""

    def __init__(self) -> None:
        self.answers: dict[str, Answered] = {}
        """By the id of their wait."""
        self.stop_asked = False
        self.lease_lost: LeaseLost | None = None
        self.wakers: list[Callable[[], object]] = []

    @contextmanager
    def waking(self, wake: Callable[[], object]) -> Iterator[None]:
        """Call `wake` on this loop at each change, even one that another thread hears."""
        waker = partial(asyncio.get_running_loop().call_soon_threadsafe, wake)
        self.wakers.append(waker)
        try:
            yield
        finally:
            self.wakers.remove(waker)

    def on_change(self) -> None:
        for wake in list(self.wakers):
            wake()

    def add(self, fact: Fact) -> None:
        if isinstance(fact, Answered):
            self.answers[fact.wait] = fact
        elif isinstance(fact, StopAsked):
            self.stop_asked = True
        elif isinstance(fact, Ended) and fact.status in OVER:
            self.stop_asked = False


class RunLog:
    """`entries` are the run's facts so far, at least those about waits, answers and stops.

    `began` is where the journal stood at the launch or the resume that this holder works under.
    """

    def __init__(
        self,
        journal: Journal,
        lease: Lease,
        entries: Iterable[Entry] = (),
        *,
        began: int = 1,
        is_new: bool = False,
    ) -> None:
        self.journal = journal
        self.lease = lease
        self.run = lease.run
        self.heard = began
        self.signals = Signals()
        self.live: LiveText | None = None
        self.waits: dict[str, Wait] = {}
        """The latest of each visit, by the visit's key."""
        self.parked_for: set[str] = set()
        """The ids of all the waits that there have been."""
        self.reused: dict[str, Spend] = {}
        """What each reused visit saved, by its path."""
        self.began = began
        self._thread = threading.get_ident()
        self._unsaved: list[Fact] = []
        self._held: list[Fact] = []
        """What `write_soon` has left for the next write."""
        self._last_effect: str | None = None
        """The key of the latest write, if that ended with a reply or a call's result."""
        # In a new run, a key that this holder has not written needs no look in the store.
        self._written: set[str] | None = set() if is_new else None
        self.take_in(entries)

    def take_in(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._remember(entry.fact)

    async def write(self, facts: Sequence[Fact]) -> None:
        """Return once `facts` are durable. Any answer or stop before them has then been heard."""
        facts = [*self._take_held(), *facts]
        if self._written is not None:
            self._written.update(fact.key for fact in facts if not isinstance(fact, VisitBegun))
        if self.live:
            for fact in facts:
                if fact.ends_reply:
                    self.live.drop(fact.key)
                if isinstance(fact, ToolStarted):
                    self.live.calls.add((fact.key, fact.call))
                elif isinstance(fact, ToolEnded | ToolPaused):
                    self.live.calls.discard((fact.key, fact.call))
        try:
            await self.journal.append(self.run, facts, self.lease)
        except (StoreError, asyncio.CancelledError):  # A cancelled write may yet fail, unheard.
            self._unsaved += (fact for fact in facts if fact.records_effect)
            raise
        for fact in facts:
            self._remember(fact)
            self._last_effect = fact.key if fact.records_effect else None

    async def write_soon(self, facts: Sequence[Fact]) -> None:
        """Leave a walk's facts for the next write, if a crash before it would lose no work.

        That is so if each outcome among them can be worked out again from what has just been
        written. The caller must know that the next write comes before any other effect.
        """
        outcomes = (fact for fact in facts if isinstance(fact, VisitDone))
        if all(done.key == self._last_effect and isinstance(done.outcome, Ok) for done in outcomes):
            self._held += facts
        else:
            await self.write(facts)

    async def flush(self) -> None:
        """Return once what `write_soon` has left is durable."""
        if self._held:
            await self.write([])

    async def unsaved(self) -> list[Fact]:
        """What the caller is still to write.

        That is the effects that failed or cancelled writes kept out, and what `write_soon` left.
        """
        facts, self._unsaved = self._unsaved, []
        if not facts:
            return self._take_held()
        # They may have been committed after all. An empty write waits for those before it.
        with suppress(StoreError):
            await self.journal.append(self.run, [], self.lease)
        kept = await self.journal.read_keys(self.run, {fact.key for fact in facts})
        written = [entry.fact for entry in kept]
        return [fact for fact in facts if fact not in written] + self._take_held()

    async def recall(self, key: str) -> list[Fact]:
        """The facts under `key`, in order, apart from `VisitBegun`."""
        if self._written is not None and key not in self._written:
            return []
        if any(fact.key == key for fact in self._unsaved):
            await self.write(await self.unsaved())
        facts = (entry.fact for entry in await self.journal.read_keys(self.run, [key]))
        return [fact for fact in facts if not isinstance(fact, VisitBegun)]

    async def started_since_resume(self, key: str, index: int) -> bool:
        """Whether a call has been started since the run was last launched or resumed."""
        entries = await self.journal.read_keys(self.run, [key], [ToolStarted])
        facts = (entry.fact for entry in entries if entry.seq > self.began)
        return any(isinstance(fact, ToolStarted) and fact.call == index for fact in facts)

    def check(self) -> None:
        """Raise if no further call may start."""
        if self.signals.lease_lost:
            raise self.signals.lease_lost
        if self.signals.stop_asked:
            raise Stopped

    async def catch_up(self) -> None:
        self.hear(await self.journal.signals(self.run, self.heard))

    def hear(self, signals: Sequence[Entry]) -> None:
        for entry in signals:
            self.signals.add(entry.fact)
            self.heard = max(self.heard, entry.seq)
        self.signals.on_change()

    def wrote(self, seq: int, facts: Sequence[Fact]) -> None:
        if self.live:
            self.live.advance(seq, facts)

    def drafts(self) -> list[Draft]:
        return self.live.drafts() if self.live else []

    def lose_lease(self) -> None:
        self.signals.lease_lost = LeaseLost.of(self.run)
        self.signals.on_change()

    def _take_held(self) -> list[Fact]:
        """Not on an abandoned tool's thread, whose write the next visit's could overtake."""
        if not self._held or threading.get_ident() != self._thread:
            return []
        held, self._held = self._held, []
        return held

    def _remember(self, fact: Fact) -> None:
        self.signals.add(fact)
        if isinstance(fact, Parked):
            self.waits[fact.key] = fact.wait
            self.parked_for.add(fact.wait.id)
        elif isinstance(fact, Reused):
            self.reused[str(VisitKey.parse(fact.key).path)] = fact.saved
