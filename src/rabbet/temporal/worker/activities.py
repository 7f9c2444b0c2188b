"""The activities that a worker runs. Each activity may be run twice, so each is idempotent."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import cast

from msgspec.structs import replace
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from rabbet.durable.call_results import explain
from rabbet.durable.facts import Resumed, VisitDone
from rabbet.durable.halts import Stopped, Waiting
from rabbet.durable.journal import Lease
from rabbet.durable.result import Run
from rabbet.errors import Refused
from rabbet.flow.walk import SEMANTICS, Failed, Ok
from rabbet.runtime.takeover import StoredRun
from rabbet.store import Store, StoreError
from rabbet.store.facts import AnyFact, Launched
from rabbet.store.watcher import POLL_SECONDS
from rabbet.temporal.messages import AnyVisit, Assignment, Halted
from rabbet.temporal.worker.run_context import WorkerRun
from rabbet.temporal.worker.turn_order import runs_ahead
from rabbet.temporal.worker.user_code import UserCode, this_worker

HEARTBEAT_SECONDS = 1.0
"""A cancellation reaches an activity only as the reply to a heartbeat."""
IDLE_SECONDS = 30.0

logger = logging.getLogger("rabbet")


class Activities:
    def __init__(self, store: Store, client: Client, code: UserCode) -> None:
        self._store = store
        self._client = client
        self._code = code
        self._runs: dict[Lease, WorkerRun] = {}
        self._loading = asyncio.Lock()
        self.running: set[asyncio.Task[object]] = set()

    @activity.defn
    async def recall(self, assignment: Assignment) -> list[AnyFact]:
        """What `replay` needs of the journal."""
        async with self._working_on(assignment):
            first = (await self._store.read_keys(assignment.lease.run, [""], [Launched]))[0].fact
            if isinstance(first, Launched) and first.workflow:
                return [first]  # `drive` replays it.
            entries = await self._store.read_kinds(
                assignment.lease.run, [Launched, Resumed, VisitDone]
            )
            return cast(list[AnyFact], [entry.fact for entry in entries])

    @activity.defn
    async def await_turn(self, assignment: Assignment) -> None:
        """Fail until the run is first in its conversation. Retries hold no slot and no history."""
        async with self._working_on(assignment) as worker_run:
            ahead = await runs_ahead(self._store, self._client, assignment.lease.run)
            if not ahead or await worker_run.is_asked_to_stop():
                return
        raise ApplicationError(
            f"{ahead} earlier messages of its conversation come first",
            category=ApplicationErrorCategory.BENIGN,
            next_retry_delay=timedelta(seconds=min(ahead / 10, 5)),
        )

    @activity.defn
    async def perform(self, assignment: Assignment, visit: AnyVisit) -> Ok | Failed | Halted:
        async with self._working_on(assignment) as worker_run:
            try:
                outcome = await worker_run.perform(visit)
            except Waiting as waiting:
                outcome = waiting
            except Stopped:
                return Halted()
        return Halted(outcome.waits) if isinstance(outcome, Waiting) else outcome

    @activity.defn
    async def drive(self, assignment: Assignment) -> Run | None:
        """Run a workflow's function as far as it can go. Its steps are code, and stay with it."""
        async with self._working_on(assignment) as worker_run:
            return await worker_run.drive()

    @activity.defn
    async def record(self, assignment: Assignment, facts: list[AnyFact]) -> None:
        async with self._working_on(assignment) as worker_run:
            await worker_run.record(facts)

    @activity.defn
    async def let_go(self, assignment: Assignment, run: Run) -> Run | None:
        """None means that the run was answered at the last moment, and goes on."""
        async with self._working_on(assignment) as worker_run:
            ended = await worker_run.let_go(run)
            # The client reads the rest from the store.
            return ended and replace(ended, output=None, waiting=())

    async def listen(self) -> None:
        """Pass on the answers and stops in the store, so that writing one needs no Temporal.

        A workflow lives only while it has a visit to perform, so some worker is listening for it.
        """
        while True:
            await asyncio.sleep(POLL_SECONDS)
            for lease, worker_run in list(self._runs.items()):
                if not worker_run.users and time.monotonic() - worker_run.last_used > IDLE_SECONDS:
                    self._runs.pop(lease).relay.close()
            busy = (
                worker_run
                for worker_run in self._runs.values()
                if worker_run.users or worker_run.needs_forwarding
            )
            await asyncio.gather(*map(self._pass_on, busy))

    def close(self) -> None:
        for worker_run in self._runs.values():
            worker_run.relay.close()

    async def _pass_on(self, worker_run: WorkerRun) -> None:
        lease, worker_run.needs_forwarding = worker_run.assignment.lease, False
        try:
            await worker_run.relay.flush()
            if entries := await self._store.signals(lease.run, worker_run.forwarded_seq):
                handle = self._client.get_workflow_handle(lease.run)
                await handle.signal("hear", args=[lease.fence, [entry.fact for entry in entries]])
                worker_run.forwarded_seq = entries[-1].seq
        except (StoreError, RPCError) as error:
            logger.debug("run %s was not listened for: %s", lease.run, error)

    @asynccontextmanager
    async def _working_on(self, assignment: Assignment) -> AsyncIterator[WorkerRun]:
        """Send heartbeats. Only a store error may be temporary, so no other is retried."""
        task, beating = asyncio.current_task(), asyncio.create_task(_beat())
        assert task is not None
        self.running.add(task)
        try:
            with (await self._worker_run(assignment)).in_use() as worker_run:
                yield worker_run
        except StoreError as error:
            logger.warning("run %s will be tried again: %s", assignment.lease.run, error)
            raise ApplicationError(str(error)) from None
        except Exception as error:
            expected = isinstance(error, Refused)
            message = str(error) if expected else f"a worker failed: {explain(error)}"
            logger.warning("%s", message, exc_info=not expected)
            raise ApplicationError(message, non_retryable=True) from None
        finally:
            beating.cancel()
            self.running.discard(task)

    async def _worker_run(self, assignment: Assignment) -> WorkerRun:
        if worker_run := self._runs.get(assignment.lease):
            return worker_run
        async with self._loading:
            if assignment.lease not in self._runs:
                self._runs[assignment.lease] = await self._load(assignment)
        return self._runs[assignment.lease]

    async def _load(self, assignment: Assignment) -> WorkerRun:
        run, worker = assignment.lease.run, this_worker()
        if not (entries := await self._store.read_keys(run, [""])):
            raise Refused(
                f"{worker} uses the store {self._store.target}, which has no run {run}: "
                "give every worker the launcher's RABBET_STORE"
            )
        stored = await StoredRun.find(self._store, run)
        if stored.launched.semantics > SEMANTICS:
            raise Refused(f"{worker} has an older version of Rabbet than run {run}: upgrade it")
        return WorkerRun(stored, assignment, entries, self._code)


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
