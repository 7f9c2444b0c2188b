"""Performing an agent's turn as a visit: within its time limit, and with a failure as a value."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import replace

from rabbet.agent.definition import AgentDefinition
from rabbet.agent.report import output_data
from rabbet.agent.result import Account, AgentError, ResultChunk
from rabbet.agent.runner import Job, TurnRunner
from rabbet.agent.turn import Turn
from rabbet.durable.call_results import explain
from rabbet.durable.clock import Clock
from rabbet.durable.scope import Scope
from rabbet.durable.walk import Failed, Ok
from rabbet.errors import StoreError
from rabbet.models import Message, ModelError, ToolMessage, resolve_model

History = Callable[[Scope], Awaitable[Sequence[Message]]]

_UNFINISHED = {
    "length": "the reply reached the output limit: raise the agent's `max-tokens`, or ask for less",
    "max_steps": "the turn reached the agent's `max-steps` with no answer",
    "filtered": "the model refused, or the provider withheld the reply",
}


async def perform_turn(
    agent: AgentDefinition,
    job: Job,
    timeout: float | None,
    history: History | None = None,
    describe: Callable[[Account], dict[str, Any]] | None = None,
    on_answer: Callable[[Turn], None] | None = None,
) -> Ok | Failed:
    """`history` gives the earlier messages. It may call tools, so it is on the turn's clock.

    `describe` gives the outcome's `data`, for a workflow. Its code then judges a reply that
    was cut short, as the caller of `prompt` is.
    """
    runner = None
    try:
        if prepare := getattr(resolve_model(job.model), "prepare", None):
            await prepare()  # An embedded model's download is no part of the turn's time.
    except ModelError as error:
        return Failed("provider", str(error))
    clock = Clock(timeout)
    job.outer = replace(job.outer, clock=clock)
    try:
        async with clock.timer:
            if history:
                job.earlier = await history(job.outer)
            runner = TurnRunner(agent, job)
            async for chunk in runner.run():
                last = chunk
    except AgentError as error:
        return Failed(error.kind, error.message, data=describe(error) if describe else {})
    except StoreError:
        raise
    except (Exception, asyncio.CancelledError) as error:
        if clock.timer.expired():
            has_acted = runner is None or runner.turn.has_begun_calls
            has_acted |= any(isinstance(message, ToolMessage) for message in job.earlier)
            return Failed("timeout", f"the turn {clock.too_long}", unfinished=has_acted)
        if isinstance(error, asyncio.CancelledError):
            raise
        return Failed("unavailable", explain(error))  # From the user's `trim`, say.
    assert isinstance(last, ResultChunk)
    if not describe and (why := _UNFINISHED.get(last.result.finish_reason)):
        return Failed("provider", why)
    if on_answer:
        on_answer(runner.turn)
    output = output_data(last.result.output, runner.turn)
    return Ok(output, describe(last.result) if describe else {})
