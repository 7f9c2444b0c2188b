"""Keeping a conversation's messages in the order that their runs were started.

Temporal hands activities to workers in no fixed order, so the store's list of runs decides.
"""

import asyncio
import time

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from rabbet.agent.facts import Prompted
from rabbet.runtime.programs.agent_walk import turn_key
from rabbet.store import RunSummary, Store
from rabbet.store.journal.leases import LEASE_SECONDS

_POLL_SECONDS = 0.05
_NEAR_SECONDS = 1.0


async def runs_ahead(store: Store, client: Client, run: str) -> int:
    """How many runs must still end or park before this one takes its turn."""
    own = await store.summary(run)
    if await store.read_keys(run, [turn_key(own.name)], [Prompted]):
        return 0  # A turn that has begun keeps its place, and the others may be waiting for it.
    give_up = time.monotonic() + _NEAR_SECONDS
    while ahead := await store.runs(
        status="running", conversation=own.conversation, before=own.cursor, limit=None
    ):
        # The next in line waits here, which is quicker than a retry. The rest free their slots.
        if len(ahead) > 2 or time.monotonic() > give_up:
            break
        await asyncio.sleep(_POLL_SECONDS)
    for index, earlier in enumerate(ahead):
        if await _will_go_on(client, earlier):
            return len(ahead) - index
    return 0


async def _will_go_on(client: Client, run: RunSummary) -> bool:
    """A run whose workflow was lost is still marked as running, and must hold up nobody."""
    try:
        described = await client.get_workflow_handle(run.run).describe()
    except RPCError as error:
        is_being_launched = time.time() - run.started < LEASE_SECONDS
        return error.status != RPCStatusCode.NOT_FOUND or is_being_launched
    return described.status == WorkflowExecutionStatus.RUNNING
