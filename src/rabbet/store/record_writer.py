"""Writing recorded turns and eval results to the store in batches, so that no turn waits for it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from rabbet.agent.facts import AttemptLost, Compacted, HandedOff, OutputChecked, Prompted, Replied
from rabbet.durable.facts import Decided, Ended, ToolEnded, ToolProposed
from rabbet.durable.journal import Fact, Lease
from rabbet.errors import LeaseLost
from rabbet.events import EvalCompleted, new_run_id
from rabbet.models.messages import AssistantMessage, UserMessage
from rabbet.store import evals, tags
from rabbet.store.backends.database import Connection
from rabbet.store.errors import UnknownRun
from rabbet.store.evals import EvalResult, EvalRun
from rabbet.store.journal import entries, leases
from rabbet.store.store import Store

LARGEST_BATCH = 1000
BACKLOG = 5000

logger = logging.getLogger("rabbet")


class RecordedRun:
    """The log of one turn that is part of no durable run, and of the turns inside it."""

    def __init__(self, writer: "RecordWriter", run: str) -> None:
        self.run = run
        self.store = writer._store
        self.lease: Lease | None = None
        self.open_turns: set[str] = set()
        self._writer = writer

    async def write(self, facts: Sequence[Fact]) -> None:
        self._writer.add((self, time.time(), facts))


_Item = tuple[RecordedRun, float, Sequence[Fact]] | EvalCompleted
_Batch = dict[RecordedRun, list[entries.EncodedFact]]


class RecordWriter:
    """With `content` off, it keeps names, times, tokens and costs, and no text."""

    def __init__(self, store: Store, *, content: bool) -> None:
        self._store = store
        self._content = content
        self._queue: deque[_Item] = deque()
        self._flushing = threading.RLock()
        self._unfinished: set[Lease] = set()
        self._unnamed_evals: dict[tuple[str, str], str] = {}
        self._closed = False

    def log_for(self, run: str) -> RecordedRun:
        return RecordedRun(self, run)

    def add(self, item: _Item) -> None:
        if not self._closed:
            self._queue.append(item)
        if len(self._queue) > BACKLOG:
            time.sleep(0.0005)  # A program that never waits leaves the writing thread no time.

    def flush(self) -> None:
        """Write what is queued, on this thread. A failure is logged, and not raised."""
        with self._flushing:
            left = len(self._queue)
            while left:
                items = [self._queue.popleft() for _ in range(min(left, LARGEST_BATCH))]
                left -= len(items)
                try:
                    self._write(items)
                except Exception as error:
                    logger.error("%d events were not recorded: %s", len(items), error)

    def close(self) -> None:
        """Flush, and release the leases of unfinished runs, which then show as interrupted."""
        with self._flushing:
            self._closed = True
            self.flush()
            held, self._unfinished = self._unfinished, set()
            for lease in held:
                self._store.keeper.forget(lease)
            if held:
                self._store.writer.transact(lambda db: leases.drop(db, *held))

    def _write(self, items: list[_Item]) -> None:
        batch: _Batch = {}
        for run, at, facts in (item for item in items if isinstance(item, tuple)):
            kept = facts if self._content else map(_without_content, facts)
            batch.setdefault(run, []).extend(entries.encode(at, kept))
            for fact in facts:
                if isinstance(fact, Prompted):
                    run.open_turns.add(fact.key)
                elif isinstance(fact, Ended):
                    run.open_turns.discard(fact.key)
        cases = [item for item in items if isinstance(item, EvalCompleted)]
        try:
            going_on = self._store.writer.transact(lambda db: self._commit(db, batch, cases))
            for run, lease in going_on.items():
                run.lease = lease
                self._unfinished.add(lease)
                self._store.keeper.keep(lease)
        finally:
            for run in batch:
                if run.lease and not run.open_turns:
                    self._unfinished.discard(run.lease)
                    self._store.keeper.forget(run.lease)

    def _commit(
        self, db: Connection, batch: _Batch, cases: list[EvalCompleted]
    ) -> dict[RecordedRun, Lease]:
        """Gives the leases of the runs that go on."""
        db.lock(run.run for run in batch)
        going_on = {}
        for run, facts in batch.items():
            with suppress(LeaseLost, UnknownRun):  # It was pruned in mid-run.
                if lease := _write_run(db, run, facts):
                    going_on[run] = lease
        for case in cases:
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


def _write_run(db: Connection, run: RecordedRun, facts: list[entries.EncodedFact]) -> Lease | None:
    lease = run.lease
    if lease is None:
        first = facts[0]
        if first.fact.key or not isinstance(first.fact, Prompted) or entries.has(db, run.run):
            # Its start was lost to a failed write, or its id is taken. It was paid for even so.
            tags.add_spend(db, [(each.time, each.fact) for each in facts])
            return None
        lease, facts = entries.create(db, run.run, first), facts[1:]
    entries.append(db, run.run, facts, lease)
    if run.open_turns:
        return lease
    leases.drop(db, lease)
    return None


def _without_content(fact: Fact) -> Fact:
    """Reasons and error messages go too, since they can quote what a model or a tool said."""
    match fact:
        case Prompted():
            return replace(fact, message=UserMessage(""), instructions="")
        case Replied():
            calls = tuple(replace(call, arguments="null") for call in fact.message.calls)
            return replace(fact, message=AssistantMessage("", calls))
        case AttemptLost():
            return replace(fact, reason="not recorded")
        case Decided():
            return replace(fact, reason="", args=None)
        case ToolEnded():
            return replace(fact, result=None, media=(), ends_turn=None)
        case ToolProposed():
            return replace(fact, args={})
        case HandedOff():
            return replace(fact, instructions="", text=None)
        case OutputChecked():
            return replace(fact, changed=None)
        case Compacted():
            return replace(fact, compaction=replace(fact.compaction, summary=""))
        case Ended():
            error = fact.error and replace(fact.error, message="not recorded")
            return replace(fact, output=None, error=error)
    return fact
