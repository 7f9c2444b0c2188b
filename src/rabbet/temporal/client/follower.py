"""Following a run by its journal, and emitting the events that a local run would emit."""

from collections import defaultdict
from collections.abc import Sequence

from rabbet.durable.facts import Answered, Ended, NodeLeft, Parked, Resumed, Reused, VisitDone, Wait
from rabbet.durable.journal import Entry, Fact
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.report import RunReporter
from rabbet.durable.walk import IdleWalk
from rabbet.events import Event, observers
from rabbet.flow.walk import Entered, Left
from rabbet.runtime.programs import walk_of
from rabbet.store import Store
from rabbet.temporal.relay import Relayed


class Follower:
    """Feeds a walk of its own, since the same outcomes in the same order give the same changes."""

    def __init__(self, store: Store, run: str, name: str, entries: Sequence[Entry]) -> None:
        self.walk = walk_of([entry.fact for entry in entries])
        self.report = RunReporter(name, (run,))
        self.ended: Ended | None = None
        """How the last workflow ended, unless another has begun."""
        self.answered: set[str] = set()
        self.reused: list[Reused] = []
        self._parked: dict[str, Wait] = {}
        self._on_worker: set[str] = set()
        self._store = store
        self._run = run
        self._seq = entries[-1].seq
        self._relayed = Relayed(store, run)
        self._held_events: dict[str | None, list[Event]] = defaultdict(list)
        self._open: set[str] = set()
        for entry in entries:
            self._note(entry.fact)

    @property
    def parked(self) -> dict[str, Wait]:
        """What the pending visits last waited on, by key, whether or not it is answered."""
        return {key: wait for key, wait in self._parked.items() if self.is_pending(key)}

    def is_pending(self, key: str) -> bool:
        """A workflow's visits are in no walk that this process has, so the journal says."""
        return key in self.walk.pending or key in self._on_worker

    def _is_on_worker(self, path: str) -> bool:
        return isinstance(self.walk, IdleWalk) or bool(VisitPath(path).prefix)

    async def begin(self, input: object, *, resumed: bool) -> None:
        await self._relayed.take()  # Skip the events of earlier workflows.
        self.report.started(input, resumed=resumed)
        self._tell(None)

    async def catch_up(self) -> None:
        # In this order: a worker sends a visit's events before its outcome.
        entries = await self._store.read(self._run, self._seq)
        for event in await self._relayed.take():
            self._held_events[
                None if self._is_on_worker(event.visit or "") else event.visit
            ].append(event)
        self._pass_on(None)
        for entry in entries:
            self._seq = entry.seq
            self._note(fact := entry.fact)
            if isinstance(fact, VisitDone):
                self.walk.feed(fact.key, fact.outcome)
            elif isinstance(fact, Ended) and fact.status == "stopped" and not self.walk.result:
                self.walk.stop()
            self._tell(entry.time)
        for path in [path for path in self._held_events if path in self._open or self.ended]:
            self._pass_on(path)

    def _note(self, fact: Fact) -> None:
        match fact:
            case Parked():
                self._parked[fact.key] = fact.wait
                if self._is_on_worker(fact.wait.visit):
                    self._on_worker.add(fact.key)
            case VisitDone():
                self._on_worker.discard(fact.key)
            case NodeLeft(key=path):
                paths = ((key, VisitKey.parse(key).path) for key in list(self._on_worker))
                self._on_worker -= {
                    key for key, at in paths if at == path or at.startswith(f"{path}:")
                }
            case Answered():
                self.answered.add(fact.wait)
            case Reused():
                self.reused.append(fact)
            case Ended():
                self.ended = fact
            case Resumed():
                self.ended = None
                self._parked.clear()

    def _tell(self, at: float | None) -> None:
        for change in self.walk.take_changes():
            if isinstance(change, Entered):
                self._open.add(change.path)
            elif isinstance(change, Left):
                self._open.discard(change.path)
                self._pass_on(change.path)
            self.report.tell(change, at)

    def _pass_on(self, path: str | None) -> None:
        for event in self._held_events.pop(path, ()):
            observers.emit(event)
