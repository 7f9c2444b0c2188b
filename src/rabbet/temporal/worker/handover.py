"""Handing a workflow's function to another worker between its steps, when this one is to end.

The function is one activity, so waiting for that to end would cut a step off at `--drain`.
"""

from temporalio import activity

from rabbet.durable.facts import Wait
from rabbet.durable.halts import Waiting
from rabbet.durable.program import Outcome, Performer
from rabbet.durable.walk import Visit

NEXT_WORKER = Wait(id="", visit="", kind="question")
"""What a visit waits on when it is held back. It is never journalled."""


class UntilShutdown:
    """A performer that starts nothing once its worker has been told to end."""

    def __init__(self, performer: Performer) -> None:
        self._performer = performer

    async def perform(self, visit: Visit) -> Outcome:
        if activity.is_worker_shutdown():
            return Waiting(NEXT_WORKER)
        return await self._performer.perform(visit)
