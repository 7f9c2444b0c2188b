"""Waking the parked runs of a worker's queues, once a timer is due or a question has timed out.

The deadlines are in the store, so it does not matter who was up when one passed.
"""

import asyncio
import logging
import math
import time
from collections.abc import Collection

from temporalio.client import Client

from rabbet.durable.halts import uninterrupted
from rabbet.durable.options import RunConfig
from rabbet.errors import RabbetError, StoreError
from rabbet.runtime.takeover import StoredRun, take_over
from rabbet.store import Store
from rabbet.store.journal.entries import RETRY_SECONDS
from rabbet.temporal.client.workflow_client import WorkflowClient
from rabbet.temporal.cluster import Cluster, queue_of

SEARCH_SECONDS = 0.5
HEAD_START_SECONDS = 1.0
"""A client that is following the run gets to wake it first, so that it still hears the events."""

logger = logging.getLogger("rabbet")


class Timers:
    def __init__(
        self, cluster: Cluster, client: Client, store: Store, queues: Collection[str]
    ) -> None:
        self._cluster = cluster
        self._client = client
        self._store = store
        self._queues = queues
        self._left_until: dict[str, float] = {}
        """Of the runs that the store calls due, when to look at each again."""

    async def watch(self) -> None:
        while True:
            try:
                await self._search()
            except StoreError as error:
                logger.warning("the store could not be searched for runs to wake: %s", error)
            await asyncio.sleep(SEARCH_SECONDS)

    async def _search(self) -> None:
        runs = [due.run for due in await self._store.due_runs() if due.is_remote]
        self._left_until = {run: self._left_until.get(run, 0) for run in runs}
        for run in runs:
            if self._left_until[run] > time.time():
                continue
            try:
                self._left_until[run] = await self._look_at(run)
            except Exception as error:  # One bad run must not keep the others asleep.
                traceback = None if isinstance(error, RabbetError) else error
                logger.warning("run %s cannot be woken yet: %s", run, error, exc_info=traceback)
                self._left_until[run] = time.time() + RETRY_SECONDS

    async def _look_at(self, run: str) -> float:
        """Wake the run if it should be, and give the time to look at it again."""
        stored = await StoredRun.find(self._store, run)
        place = stored.options.temporal
        assert place is not None
        if place["namespace"] != self._cluster.namespace or queue_of(place) not in self._queues:
            return math.inf
        # The store also calls a run due when it has an answer, but whoever gave that resumes it.
        deadlines = (each.wait.deadline for each in await self._store.waits(run, timers=True))
        wake_at = min(filter(None, deadlines), default=math.inf) + HEAD_START_SECONDS
        if wake_at > time.time():
            return min(wake_at, time.time() + RETRY_SECONDS)
        # Cut off halfway, it would leave the run marked as running, with no workflow.
        await uninterrupted(self._wake(stored))
        return 0

    async def _wake(self, stored: StoredRun) -> None:
        store, place = self._store, stored.options.temporal or {}
        if not (lease := await store.acquire_if_due(stored.id)):
            return  # Another worker was first.
        config = RunConfig(saved=stored.options)
        if await take_over(stored, config, unless_over=True, lease=lease):
            workflow = WorkflowClient(self._cluster, self._client, store, stored.id, place)
            await workflow.start(lease, None, {}, attached=None)
