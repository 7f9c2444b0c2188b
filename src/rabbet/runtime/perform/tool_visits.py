"""Performing a `tool` node's visit: a Python call with no model, under the same guards."""

import asyncio

from msgspec.structs import replace

from rabbet.agent import PendingCall
from rabbet.agent.calls import CUT_OFF, approval, explain, halts, storable
from rabbet.agent.facts import Decided, ToolEnded, ToolStarted
from rabbet.durable.scope import Scope, TurnLog, current_scope
from rabbet.flow.walk import Failed, Ok
from rabbet.flow.walk.visits import ToolVisit
from rabbet.runtime.perform.team import Team
from rabbet.tools import Context, Tool
from rabbet.values import Mismatch, normalised
from rabbet.values.display import as_text


async def perform_tool(visit: ToolVisit, team: Team, scope: Scope) -> Ok | Failed:
    try:
        tool = team.python_tool(visit.tool)
    except LookupError as missing:
        return Failed("unavailable", str(missing), final=True)
    if tool.idempotent and not tool.needs_approval:
        outcome = await _call(tool, visit, scope)
    else:
        assert scope.log is not None
        outcome = await _call_once(tool, visit, scope, scope.log)
    if isinstance(outcome, Failed) or visit.output is None:
        return outcome
    if team.snapshot.tools[visit.tool].returns_json:
        return Ok(as_text(outcome.value))
    try:
        return Ok(normalised(outcome.value, visit.output))
    except Mismatch as wrong:
        return Failed("schema", f"{visit.tool} did not return its annotated type: {wrong}")


async def _call_once(tool: Tool, visit: ToolVisit, scope: Scope, log: TurnLog) -> Ok | Failed:
    """Journal the call, so that a crash can neither repeat it unasked nor lose its approval."""
    known = await log.recall(visit.key)
    if ended := next((fact for fact in known if isinstance(fact, ToolEnded)), None):
        return Ok(ended.result)
    call = PendingCall(tool.name, visit.args, "the flow", _idempotency_key(scope))
    starts = sum(isinstance(fact, ToolStarted) for fact in known)
    if starts and not tool.idempotent and not await log.may_repeat(call, starts):
        return Failed("unavailable", f"{tool.name}: {CUT_OFF}", final=True)
    if tool.needs_approval:
        if not (decided := next((fact for fact in known if isinstance(fact, Decided)), None)):
            decided = Decided(visit.key, 0, *await approval(call, scope))
            await log.write([decided])
        if not decided.approved:
            why = f"{tool.name} was not approved. {decided.reason}"
            return Failed("unavailable", why, final=True)
    await log.write([ToolStarted(visit.key, 0)])
    outcome = await _call(tool, visit, scope)
    if isinstance(outcome, Ok):
        await log.write([ToolEnded(visit.key, 0, outcome.value)])
    return outcome


async def _call(tool: Tool, visit: ToolVisit, scope: Scope) -> Ok | Failed:
    assert scope.tree is not None
    context = Context(scope.deps, scope.runs[-1], _idempotency_key(scope), scope.tree)
    outer = current_scope.set(replace(scope, key=f"{visit.key}>1"))
    try:
        async with asyncio.timeout(visit.timeout) as timer:
            return Ok(storable(tool.name, await tool.call(visit.args, context)))
    except BaseException as error:
        if halts(error, scope):
            raise
        if timer.expired():
            return Failed("timeout", f"{tool.name} took longer than {visit.timeout:g} s")
        return Failed("unavailable", f"{tool.name} failed: {explain(error)}")
    finally:
        current_scope.reset(outer)


def _idempotency_key(scope: Scope) -> str:
    return f"{scope.runs[-1]}:{scope.key}"
