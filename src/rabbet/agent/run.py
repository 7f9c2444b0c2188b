"""One run of an agent: all that is set up around the loop, and its one closing event."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.conversations import one_turn_at_a_time
from rabbet.agent.facts import AttemptLost, Prompted, Replied, TurnFact
from rabbet.agent.loop import Loop
from rabbet.agent.report import Reporter
from rabbet.agent.result import AgentError, Progress, Result, ResultChunk
from rabbet.agent.turn import Turn
from rabbet.durable.budget import Meter
from rabbet.durable.clock import TurnClock
from rabbet.durable.scope import Scope
from rabbet.events import FailureKind, Observer, Spend, new_run_id, observers
from rabbet.models import (
    Message,
    Model,
    ModelUnavailable,
    UserMessage,
    cost_of,
    default_model_name,
    name_of,
    resolve_model,
)
from rabbet.tools import SubmitTool, Tool, ToolError

if TYPE_CHECKING:
    from rabbet.agent.agent import Agent


class Job(Struct, kw_only=True):
    """What one run is asked to do."""

    message: UserMessage
    outer: Scope
    model: str | Model | None
    collector: SubmitTool | None
    earlier: Sequence[Message] = ()
    conversation: str | None = None
    streaming: bool = False
    run_id: str | None = None
    observer: Observer | None = None
    clock: TurnClock | None = None


async def run(agent: Agent[Any], job: Job) -> AsyncGenerator[Progress | ResultChunk[Any], None]:
    run_id, outer = job.run_id or new_run_id(), job.outer
    key, known = await _place(agent.name, job)
    meter = Meter(agent.budget, outer.meter)
    if known:
        meter.carry_over(spend_of(known))
    scope = replace(outer, runs=(*outer.runs, run_id), key=key, meter=meter)
    turn = Turn(known, price=None if scope.log else cost_of)
    asked = job.model or default_model_name()
    report = Reporter(
        agent.name,
        name_of(asked),
        job.message.text,
        scope,
        turn,
        meter,
        streaming=job.streaming,
        conversation=job.conversation,
    )

    def failure(kind: FailureKind, message: object) -> AgentError:
        return AgentError(kind, str(message), run_id, turn, meter)

    result: Result[Any] = Result(run_id, turn, meter)
    unsubscribe = job.observer and observers.subscribe(job.observer, run=run_id)
    try:
        instructions = await agent.instructions_for(scope.deps)
        report.started(instructions)
        async with AsyncExitStack() as stack:
            try:
                model = resolve_model(asked, agent.failover)
                if meter.needs_prices and (names := agent.unpriced(model)):
                    raise failure("budget", unpriced_message(names))
                tools = await _open_tools(agent, job.collector, stack)
            except ModelUnavailable as error:
                raise failure("provider", error) from None
            except ToolError as error:
                raise failure("unavailable", error) from None
            loop = Loop(
                agent,
                model=model,
                instructions=instructions,
                tools=tools,
                collector=job.collector,
                earlier=await _join_conversation(agent, job, turn, stack),
                turn=turn,
                scope=scope,
                meter=meter,
                report=report,
            )
            async with aclosing(loop.run(job.message)) as chunks:
                async for chunk in chunks:
                    yield chunk
            result.output, result.finish_reason = await loop.answer()
    except BaseException as error:
        late = job.clock and job.clock.timer.expired() and failure("timeout", job.clock.too_long)
        report.failed(late or error)
        raise
    else:
        report.completed(result.output, result.finish_reason)
    finally:
        if unsubscribe:
            unsubscribe()
    yield ResultChunk(result)


async def finish(chunks: AsyncGenerator[Progress | ResultChunk[Any], None]) -> Result[Any]:
    """Drain a run, and give its result."""
    async for chunk in chunks:
        last = chunk
    assert isinstance(last, ResultChunk)
    return last.result


def spend_of(facts: Sequence[object]) -> Spend:
    paid = (fact for fact in facts if isinstance(fact, Replied | AttemptLost))
    return sum((Spend.of(fact.usage.tokens, fact.cost) for fact in paid if fact.usage), Spend())


def unpriced_message(models: Sequence[str]) -> str:
    return (
        f"a budget in dollars needs a price for {', '.join(models)}: give one with "
        "rabbet.models.set_price() or RABBET_PRICES, or set a budget in tokens"
    )


async def _place(agent: str, job: Job) -> tuple[str, Sequence[TurnFact]]:
    """The run's key, and what an earlier process did of this same run."""
    outer = job.outer
    while True:
        number = next(outer.started)
        key = f"{outer.key}+{number}" if number else outer.key
        known = await outer.log.recall(key) if outer.log else ()
        first = known[0] if known else None
        # A tool that is run again may ask something else this time.
        if not isinstance(first, Prompted) or (first.agent, first.message) == (agent, job.message):
            return key, known


async def _open_tools(
    agent: Agent[Any], collector: SubmitTool | None, stack: AsyncExitStack
) -> dict[str, Tool]:
    found = list(agent.tools)
    for toolset in agent.toolsets:
        found += await stack.enter_async_context(toolset.open())
    if collector:
        found.append(collector.tool)
    tools: dict[str, Tool] = {}
    for tool in found:
        if tools.setdefault(tool.name, tool) is not tool:
            raise ToolError(f"{agent.name} has two tools named {tool.name!r}: rename one")
    return tools


async def _join_conversation(
    agent: Agent[Any], job: Job, turn: Turn, stack: AsyncExitStack
) -> Sequence[Message]:
    """The messages so far. The turn's own are added when `stack` closes, however it ends."""
    if (conversation := job.conversation) is None:
        return job.earlier
    keeper = agent.conversations

    async def save() -> None:
        # A turn that no model answered leaves no trace, so that it can simply be made again.
        if turn.exchanges:
            await keeper.extend(conversation, turn.messages)

    # Holding a place for a stream that is never read on, or waiting inside a tool of the very
    # turn that is ahead, would hang the conversation.
    if not job.outer.runs:
        async with AsyncExitStack() as place:
            await place.enter_async_context(one_turn_at_a_time(keeper, conversation))
            if not job.streaming:
                stack.push_async_exit(place.pop_all())
    stack.push_async_callback(save)
    return [*job.earlier, *await keeper.load(conversation)]
