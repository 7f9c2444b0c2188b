"""The client's side of one run's workflow: starting it, and learning how it stands."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from rabbet.durable.facts import Ended
from rabbet.durable.journal import Lease
from rabbet.durable.options import InDoubt, RunConfig
from rabbet.durable.result import Run
from rabbet.events import Failure, observers
from rabbet.store import Store
from rabbet.temporal.cluster import CONNECT_SECONDS, Cluster, queue_of
from rabbet.temporal.messages import WORKFLOW, Answers, Assignment, cause_of

_PATIENCE = timedelta(seconds=CONNECT_SECONDS)

logger = logging.getLogger("rabbet")


class WorkflowClient:
    def __init__(
        self, cluster: Cluster, client: Client, store: Store, run: str, place: Mapping[str, str]
    ) -> None:
        self._lease: Lease | None = None
        """The lease of the workflow that this process started, until that is known to be over."""
        self._cluster = cluster
        self._client = client
        self._store = store
        self._run = run
        self._queue = queue_of(place)
        self._host = place.get("host")
        self._workflow = client.get_workflow_handle(run, result_type=Run)
        self._said: set[str] = set()

    async def start(
        self,
        lease: Lease,
        in_doubt: InDoubt | None,
        answers: Answers,
        *,
        attached: RunConfig | None,
    ) -> None:
        """`attached` has the options of the client that follows the run, if one does."""
        assignment = Assignment(
            lease=lease,
            in_doubt=in_doubt,
            observed=attached is not None and observers.hears([self._run]),
            has_asker=attached is not None and attached.asker is not None,
        )
        try:
            await self._client.start_workflow(
                WORKFLOW,
                args=[assignment, answers],
                id=self._run,
                task_queue=self._queue,
                # Any earlier workflow has lost its lease, and can do nothing more.
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
                rpc_timeout=_PATIENCE,
            )
        except RPCError as error:
            refusal = self._cluster.refusal(error)
            await self._interrupt(lease, str(refusal))
            raise refusal from None
        finally:
            self._store.keeper.forget(lease)
        self._lease = lease

    async def is_live(self) -> bool:
        try:
            status = (await self._workflow.describe(rpc_timeout=_PATIENCE)).status
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return False
            raise self._cluster.refusal(error) from None
        return status == WorkflowExecutionStatus.RUNNING

    async def answer(self, answers: Answers) -> None:
        with suppress(RPCError):  # It has just ended, and the next one starts with them.
            await self._workflow.signal("answer", answers, rpc_timeout=_PATIENCE)

    async def result(self) -> Run | str:
        """What the workflow gave, or why it gave nothing. Its lease is then given up."""
        try:
            async with asyncio.timeout(3):
                result: Run = await self._workflow.result()
                return result
        except WorkflowFailureError as error:
            return cause_of(error.cause)
        except (RPCError, TimeoutError):
            return f"Temporal at {self._cluster.address} has lost the run's workflow"
        finally:
            if self._lease:
                await self._store.release(self._lease)
                self._lease = None

    async def give_up(self) -> None:
        """Journal that the workflow is gone. Raises `RunHeld` if another is starting."""
        result = await self.result()
        lease = await self._store.acquire(self._run)
        try:
            summary = await self._store.summary(self._run)
            if summary.status == "running" and not await self.is_live():
                why = result if isinstance(result, str) else result.error and result.error.message
                await self._interrupt(lease, why or "the run's workflow ended without a word")
        finally:
            await self._store.release(lease)

    async def missing_worker(self) -> str | None:
        """What to tell a person, if nobody has polled the run's queue of late."""
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with suppress(RPCError):
            found = await self._client.workflow_service.describe_task_queue(
                request, timeout=_PATIENCE
            )
            if all(time.time() - each.last_access_time.seconds > 90 for each in found.pollers):
                where = f" on {self._host}, which has its working tree" if self._host else ""
                return (
                    f"No worker is on the queue {self._queue}, so the run waits: start "
                    f"`rabbet worker --temporal {self._cluster.address}`{where}."
                )
        return None

    def say_once(self, line: str | None) -> None:
        if line and line not in self._said:
            self._said.add(line)
            logger.warning("%s", line)

    async def _interrupt(self, lease: Lease, why: str) -> None:
        ended = Ended("", "interrupted", error=Failure("unavailable", why))
        await self._store.append(self._run, [ended], lease)
        await self._store.release(lease)
