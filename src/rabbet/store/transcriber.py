"""Turning the events that `record()` hears into runs' facts and evals' results."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.facts import AttemptLost
from rabbet.durable.journal import Fact, Lease
from rabbet.errors import LeaseLost
from rabbet.events import (
    AgentCompleted,
    AgentFailed,
    AgentStarted,
    EvalCompleted,
    Failure,
    Step,
    StepCompleted,
    new_run_id,
)
from rabbet.store import evals
from rabbet.store.backends.database import Connection
from rabbet.store.errors import UnknownRun
from rabbet.store.evals import EvalResult, EvalRun
from rabbet.store.facts import AgentBegun, Ended, StepHeard
from rabbet.store.journal import entries as journal
from rabbet.store.journal import leases
from rabbet.store.store import Store

Heard = AgentStarted | StepCompleted | AgentCompleted | AgentFailed | EvalCompleted

logger = logging.getLogger("rabbet")


class _Root(Struct, eq=False):
    """A run of its own in the store, which holds the agents that it called as well."""

    run: str
    lease: Lease | None = None
    open_agents: int = 0


class _Place(Struct):
    root: _Root
    key: str
    steps: int = 0


class Transcriber:
    def __init__(self, store: Store, *, content: bool) -> None:
        self._store = store
        self._content = content
        self._places: dict[str, _Place] = {}
        self._unnamed_evals: dict[tuple[str, str], str] = {}
        self._drafts: dict[_Root, list[journal.Draft]] = {}
        self._cases: list[EvalCompleted] = []

    def write(self, events: Iterable[Heard]) -> None:
        """All of them in one transaction."""
        self._drafts, self._cases = {}, []
        for event in events:
            try:
                self._hear(event)
            except Exception:
                logger.exception("%s of run %s was not recorded", event.kind, event.run_id)
        try:
            for root, lease in self._store.writer.transact(self._commit).items():
                root.lease = lease
                self._store.keeper.keep(lease)
        finally:
            for root in self._drafts:
                if root.lease and not root.open_agents:
                    self._store.keeper.forget(root.lease)

    def let_go(self) -> None:
        """Give up the runs that have not ended, which then show as interrupted."""
        held = {place.root.lease for place in self._places.values() if place.root.lease}
        self._places.clear()
        for lease in held:
            self._store.keeper.forget(lease)
        if held:
            self._store.writer.transact(lambda db: leases.drop(db, *held))

    def _hear(self, event: Heard) -> None:
        if isinstance(event, EvalCompleted):
            self._cases.append(event)
        elif isinstance(event, AgentStarted):
            self._begin(event, event.time, event.instructions)
        elif not isinstance(event, StepCompleted):
            self._end(event)
        elif place := self._places.get(event.run_id):
            self._step(place, event.time, event.step)

    def _begin(
        self, event: AgentStarted | AgentCompleted | AgentFailed, time: float, instructions: str
    ) -> _Place:
        if caller := self._places.get(event.parent_id or ""):
            place = _Place(caller.root, f"{caller.key}>{event.run_id}")
        else:
            place = _Place(_Root(event.run_id), "")
        self._places[event.run_id] = place
        place.root.open_agents += 1
        said = (event.input, instructions) if self._content else ("", "")
        begun = AgentBegun(place.key, event.agent_name, event.model, *said, event.conversation_id)
        self._note(place, time, begun)
        return place

    def _step(self, place: _Place, time: float, step: Step) -> None:
        place.steps += 1
        if not self._content:
            calls = tuple(replace(call, args=None, result=None) for call in step.tool_calls)
            step = replace(step, text="", tool_calls=calls)
        self._note(place, time, StepHeard(place.key, step))

    def _end(self, event: AgentCompleted | AgentFailed) -> None:
        # A run that began before `record()` was called is made up from its last event.
        began = event.time - event.duration / 1000
        place = self._places.get(event.run_id) or self._begin(event, began, "")
        del self._places[event.run_id]
        place.root.open_agents -= 1
        for step in event.steps[place.steps :]:
            self._step(place, event.time, step)
        for _ in range(event.failover_attempts - sum(step.failovers for step in event.steps)):
            self._note(place, event.time, AttemptLost(place.key, "gave up on a model", True))
        ended = Ended(place.key, "done", event.output if self._content else None)
        if isinstance(event, AgentFailed):
            kind = event.error_kind
            # A message can quote what the model or a tool said.
            message = event.error.removeprefix(f"{kind}: ") if self._content else "not recorded"
            halted = kind in ("cancelled", "stopped")
            ended = Ended(
                place.key, "stopped" if halted else "failed", None, Failure(kind, message)
            )
        self._note(place, event.time, ended)

    def _note(self, place: _Place, time: float, fact: Fact) -> None:
        self._drafts.setdefault(place.root, []).extend(journal.draft(time, [fact]))

    def _commit(self, db: Connection) -> dict[_Root, Lease]:
        """Gives the leases of the runs that go on."""
        db.lock(root.run for root in self._drafts)
        going_on = {}
        for root, drafts in self._drafts.items():
            with suppress(LeaseLost, UnknownRun):  # It was pruned in mid-run.
                if lease := _write_run(db, root, drafts):
                    going_on[root] = lease
        for case in self._cases:
            self._write_case(db, case)
        return going_on

    def _write_case(self, db: Connection, event: EvalCompleted) -> None:
        suite, model = event.suite, event.model
        eval_id = event.eval_id or self._unnamed_evals.setdefault((suite, model), new_run_id())
        began = event.time - event.duration / 1000
        evals.begin(db, EvalRun(id=eval_id, suite=suite, model=model, started=began), replace=False)
        result = EvalResult(
            eval_id=eval_id,
            case=event.case,
            repeat=event.repeat,
            status=event.status,
            errored=bool(event.errored),
            score=event.score,
            reason=event.reason if self._content else None,
            tokens=event.tokens,
            cost=event.cost,
            partial=bool(event.cost_partial),
            duration=event.duration,
            run=None if event.status == "skipped" else event.run_id,
        )
        evals.add(db, result, event.time, replace=False)


def _write_run(db: Connection, root: _Root, drafts: list[journal.Draft]) -> Lease | None:
    lease = root.lease
    if lease is None:
        first, *drafts = drafts
        if first.fact.key or not isinstance(first.fact, AgentBegun) or journal.has(db, root.run):
            return None  # Its start was lost to a failed write, or its id is taken.
        lease = journal.create(db, root.run, first)
    journal.append(db, root.run, drafts, lease)
    if root.open_agents:
        return lease
    leases.drop(db, lease)
    return None
