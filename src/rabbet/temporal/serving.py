"""Running a worker, which serves the shared task queue and that of its own host."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from rabbet.runtime.catalogue.roots import absolute
from rabbet.store import open_store
from rabbet.temporal.cluster import Cluster, queue_of
from rabbet.temporal.providers import announce_providers
from rabbet.temporal.worker.activities import HEARTBEAT_SECONDS, Activities
from rabbet.temporal.worker.timers import Timers
from rabbet.temporal.worker.user_code import UserCode
from rabbet.temporal.workflow import RunWorkflow


async def serve(
    cluster: Cluster,
    until: asyncio.Event,
    *,
    store: str | Path | None = None,
    roots: Sequence[Path] = (),
    deps: Any = None,
    concurrency: int = 100,
    drain: float = 300,
    ready: Callable[[list[str]], None] | None = None,
) -> None:
    """Work until `until` is set, then give the visits in hand `drain` seconds to end.

    Those that do not, or all if this is cancelled, go on in mid-turn on another worker.

    Args:
        cluster: The `Temporal` whose server, namespace and queue to serve.
        until: Set it to end the worker.
        store: The store that the runs' clients use.
        roots: Folders to look in for Python tools and agents, before the working directory.
        deps: A function of a run's tags, sync or async, that gives the run's `deps`. Anything
            that is no function is given to every run as it is.
        concurrency: How many visits to perform at once, on each queue.
        drain: The seconds that the visits in hand get, once `until` is set.
        ready: Is told the names of the queues once the worker serves them.
    """
    opened = open_store(store)
    client = await cluster.connect(opened)
    await announce_providers(cluster, opened)
    activities = Activities(opened, client, UserCode([*map(absolute, roots)], Path.cwd(), deps))
    queues = [queue_of(cluster.place(on_this_host=own)) for own in (False, True)]
    workers = [_worker(client, queue, activities, concurrency, drain) for queue in queues]
    working = [asyncio.create_task(worker.run()) for worker in workers]
    listening, told = asyncio.create_task(activities.listen()), asyncio.create_task(until.wait())
    waking = asyncio.create_task(Timers(cluster, client, opened, queues).watch())
    if ready:
        ready(queues)
    try:
        await asyncio.wait([*working, listening, waking, told], return_when=asyncio.FIRST_COMPLETED)
        waking.cancel()
        await asyncio.gather(*(worker.shutdown() for worker in workers))
    except asyncio.CancelledError:
        ending = asyncio.gather(*(worker.shutdown() for worker in workers))
        while not ending.done():  # A poll that was under way can still bring one more.
            for task in activities.running:
                task.cancel()
            await asyncio.wait([ending], timeout=HEARTBEAT_SECONDS)
        raise
    finally:
        for helper in (listening, waking, told):
            helper.cancel()
        activities.close()
        await asyncio.wait([waking])  # It may be halfway through waking a run.
    try:
        await asyncio.gather(*working)
    except RuntimeError as error:
        raise cluster.refusal(error) from error
    for helper in (listening, waking):
        with suppress(asyncio.CancelledError):
            await helper  # It ends only by an error.


def _worker(
    client: Client, queue: str, activities: Activities, concurrency: int, drain: float
) -> Worker:
    return Worker(
        client,
        task_queue=queue,
        workflows=[RunWorkflow],
        activities=[
            activities.recall,
            activities.await_turn,
            activities.perform,
            activities.drive,
            activities.record,
            activities.let_go,
        ],
        # The walker does no I/O, so a sandbox would only import it again for each run.
        workflow_runner=UnsandboxedWorkflowRunner(),
        # A workflow that cannot go on must end and not be tried for ever: a resume mends it.
        workflow_failure_exception_types=[Exception],
        # The only way to allow a large flow's replay more than two seconds.
        debug_mode=True,
        max_concurrent_activities=concurrency,
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=timedelta(seconds=drain),
    )
