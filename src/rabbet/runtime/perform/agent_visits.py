"""Performing an `agent` node's visit: one turn of the agent loop, journalled as it goes."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from rabbet.agent.facts import Prompted, TurnFact
from rabbet.agent.run import Job, finish, run
from rabbet.agent.turn import Turn
from rabbet.durable.clock import TurnClock
from rabbet.durable.scope import Scope, TurnLog
from rabbet.flow.walk import Failed, Ok
from rabbet.flow.walk.ledger import VERDICT, VERDICT_DESCRIPTION, VERDICT_TOOL, unexplained
from rabbet.flow.walk.visits import AgentVisit
from rabbet.models import Message, Model, UserMessage, name_of, resolve_model
from rabbet.runtime.perform.team import Team
from rabbet.tools import SubmitTool, submit_tool

Recall = Callable[[str], Awaitable[Sequence[TurnFact]]]

_UNFINISHED = {
    "length": "the reply reached the output limit: raise the agent's `max-tokens`, or ask for less",
    "max_steps": "the turn reached the agent's `max-steps` with no answer",
    "filtered": "the provider withheld the reply",
}


async def perform_agent(
    visit: AgentVisit, team: Team, model: str | Model | None, scope: Scope
) -> Ok | Failed:
    assert scope.log is not None
    # With nothing written, a resume on a larger budget words the prompt from how things then stand.
    if scope.meter and (spent := scope.meter.exhausted()) and not await scope.log.recall(visit.key):
        return Failed("budget", spent)
    chosen = team.model_of(visit.agent, model)
    opening = await _opening(visit, name_of(chosen), scope.log)
    try:
        agent = team.agent(visit.agent, model)
    except LookupError as missing:
        return Failed("unavailable", str(missing))
    earlier = await conversation(opening.after, scope.log.recall)
    if prepare := getattr(resolve_model(chosen), "prepare", None):
        await prepare()  # An embedded model's download is no part of the turn's time.
    clock = TurnClock(visit.timeout)
    assert scope.approver is not None
    job = Job(
        message=opening.message,
        outer=replace(scope, approver=clock.pausing(scope.approver)),
        model=chosen,
        collector=_collector(visit),
        earlier=earlier,
        clock=clock,
    )
    try:
        async with clock.timer:
            result = await finish(run(agent, job))
    except TimeoutError:
        return Failed("timeout", clock.too_long)
    if why := _UNFINISHED.get(result.finish_reason):
        return Failed("provider", why)
    return Ok(result.output)


async def _opening(visit: AgentVisit, model: str, log: TurnLog) -> Prompted:
    """The turn's first fact, written before all that can fail, as the next turn builds on it."""
    if known := await log.recall(visit.key):
        assert isinstance(known[0], Prompted)
        return known[0]
    opening = Prompted(visit.key, visit.agent, model, UserMessage(visit.prompt), visit.after)
    await log.write([opening])
    return opening


async def conversation(last: str | None, recall: Recall) -> list[Message]:
    """The messages of a conversation, from the key of its last turn."""
    turns = []
    while last:
        turns.append(Turn(await recall(last)))
        last = turns[-1].prompts[0].after if turns[-1].prompts else None
    return [message for turn in reversed(turns) for message in turn.messages]


def _collector(visit: AgentVisit) -> SubmitTool | None:
    if visit.ledger is not None:
        return submit_tool(
            VERDICT, name=VERDICT_TOOL, description=VERDICT_DESCRIPTION, check=unexplained
        )
    return None if visit.output is None else submit_tool(visit.output)
