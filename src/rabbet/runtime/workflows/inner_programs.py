"""Agents, flows and other workflows, as a workflow's code calls them."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from rabbet.agent.definition import AgentDefinition
from rabbet.agent.facts import TurnFact
from rabbet.agent.middleware import concealed
from rabbet.agent.result import AgentError, Result, ResultChunk
from rabbet.agent.runner import Job
from rabbet.agent.turn import Turn
from rabbet.agent.typed import typed_output
from rabbet.durable.budget import Meter
from rabbet.durable.result import Run
from rabbet.durable.walk import Failed, Ok
from rabbet.events import Failure, Spend
from rabbet.models import Text, name_of
from rabbet.runtime.flow_input import unread_input
from rabbet.runtime.workflows.calls import failed_at, running_walk
from rabbet.runtime.workflows.functions import digest
from rabbet.runtime.workflows.guard import user_line
from rabbet.runtime.workflows.visits import FlowRequest, PromptRequest
from rabbet.runtime.workflows.walk import FAILED_AT, failure_of
from rabbet.values import as_json


async def prompt(agent: AgentDefinition, job: Job) -> Result[Any]:
    """`Agent.prompt`, as a visit of the workflow that calls it."""
    walk, line = running_walk("an agent"), user_line()
    # An agent that has a variable of its own is code, which may be edited. Any other is told
    # from its namesakes by its instructions.
    which = walk.identities.name_of(agent) or walk.identities.of_object(agent.instructions)
    # A redacted number could be worked out from a digest that it went into.
    asked: tuple[object, ...] = (
        concealed(agent.middleware, job.message),
        [concealed(agent.middleware, message) for message in job.earlier],
        job.conversation,
        job.model and name_of(job.model),
    )
    if job.outer.tags:
        asked += (dict(job.outer.tags),)
    signature = digest("agent", agent.name, which, asked, walk.identities.of_object(job.outer.deps))
    request = PromptRequest(name=agent.name, signature=signature, line=line, agent=agent, job=job)
    path, outcome = await walk.call(request)
    turn, meter = Turn(msgspec.convert(outcome.data.get("turn", []), list[TurnFact])), Meter()
    meter.carry_over(_spend(outcome))
    if isinstance(outcome, Failed):
        raise failed_at(path, AgentError(outcome.kind, outcome.message, walk.run, turn, meter))
    result: Result[Any] = Result(walk.run, turn, meter)
    result._earlier = None if job.conversation else job.earlier
    result.finish_reason = outcome.data.get("finish_reason", "stop")
    try:
        result.output = await typed_output(agent.output_of(turn.agent), outcome.value, turn)
    except ValueError as error:
        walk.abort("schema", f"the stored answer of {agent.name} does not fit: {error}", line)
    return result


async def turn_in_workflow(
    agent: AgentDefinition, job: Job
) -> AsyncGenerator[Text | ResultChunk[Any], None]:
    """The turn's text comes whole, since a replay could not give it piece by piece."""
    result = await prompt(agent, job)
    if result.text:
        yield Text(result.text)
    yield ResultChunk(result)


class InnerRun:
    """What `run` does for a program that a workflow's code calls. It is part of the same run."""

    def __init__(self, source: Any, input: Any, given: Mapping[str, Any]) -> None:
        allowed = {"model"} if hasattr(source, "snapshot") else set()
        if isinstance(source, AgentDefinition):
            allowed = {
                "model",
                "conversation",
                "media",
                "deps",
                "approver",
                "tree",
                "sandbox",
                "observer",
                "tags",
            }
        self._given = {name: value for name, value in given.items() if value is not None}
        if others := self._given.keys() - allowed:
            raise TypeError(
                f"inside a workflow, {source.name} is part of the workflow's run: give "
                f"`{min(others)}` to the workflow's own `run`"
            )
        self._source, self._input = source, input

    async def run(self) -> Run:
        source, run = self._source, running_walk("`run`").run
        if hasattr(source, "snapshot"):
            return await run_flow(source, self._input, self._given)
        try:
            if not isinstance(source, AgentDefinition):
                return Run(id=run, status="done", output=await source.call_on(self._input))
            result = await self._source.prompt(self._input, **self._given)
        except Exception as error:
            return Run(
                id=run,
                status="failed",
                error=failure_of(error),
                path=getattr(error, FAILED_AT, None),
            )
        done = Run(id=run, status="done", output=result.output, spend=result.record[1])
        return replace(done, agent=result.agent, citations=result.citations)


async def run_flow(flow: Any, input: Any, given: Mapping[str, Any]) -> Run:
    """`Flow.run`, as a visit of the workflow that calls it. Its nodes are visits inside that."""
    walk, data = running_walk("a flow"), unread_input(flow.checked, input)
    request = FlowRequest(
        name=flow.name,
        signature=digest("flow", flow.name, data),
        line=user_line(),
        flow=flow,
        input=data,
        model=given.get("model"),
    )
    path, outcome = await walk.call(request)
    run = Run(id=walk.run, status="done", spend=_spend(outcome))
    if isinstance(outcome, Ok):
        return replace(run, output=as_json(outcome.value))
    error = Failure(outcome.kind, outcome.message)
    return replace(run, status="failed", error=error, path=outcome.data.get("path", path))


def _spend(outcome: Ok | Failed) -> Spend:
    return msgspec.convert(outcome.data.get("spend", {}), Spend)
