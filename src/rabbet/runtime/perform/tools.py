"""Performing a `tool` node's visit: one call, with no model, made as an agent's calls are."""

from rabbet.durable.calls import Call, CountedAsFailed, TimedOut, call_alone, explain
from rabbet.durable.scope import Scope
from rabbet.durable.walk import Failed, Ok
from rabbet.flow.walk.visits import ToolVisit
from rabbet.runtime.perform.team import Team
from rabbet.tools import FunctionTool
from rabbet.values import Mismatch, narrowed, normalised
from rabbet.values.display import as_text
from rabbet.values.feeding import fed
from rabbet.values.schema_parts import part_of


async def perform_tool(visit: ToolVisit, team: Team, scope: Scope) -> Ok | Failed:
    try:
        tool = team.python_tool(visit.tool)
    except LookupError as missing:
        return Failed("unavailable", str(missing), final=True, unfinished=True)
    schema = tool.spec.parameters
    args = {
        name: fed(value, part_of(schema, name), name in visit.json_args)
        if name in schema["properties"]
        else value
        for name, value in visit.args.items()
    }
    call = await call_alone(tool, args, visit.continues, scope, visit.timeout)
    state = call.state
    if failure := _failure(call):
        return failure
    assert state.ended is not None
    if visit.output is None:
        return Ok(state.ended.result)
    if team.snapshot.tools[visit.tool].returns_json:
        return Ok(as_text(state.ended.result))
    try:
        # An instance of a subclass has more fields, and is of the annotated type all the same.
        return Ok(normalised(narrowed(state.ended.result, visit.output), visit.output))
    except Mismatch as wrong:
        if isinstance(tool, FunctionTool) and not tool._result[1]:
            return Ok(state.ended.result)  # A serialiser did not say what it gives.
        why = f"{visit.tool} did not return its annotated type: {wrong}"
        return Failed("schema", why, final=not tool.idempotent)


def _failure(call: Call) -> Failed | None:
    name, state = call.tool.name, call.state
    if state.decided and not state.decided.approved:
        return Failed("unavailable", f"{name} was not approved. {state.decided.reason}", final=True)
    if state.ended:
        why = state.ended.is_error and f"{name} failed: {state.ended.result}"
        took_effect = call.has_returned and not call.tool.idempotent  # So `retry` must not apply.
        return Failed("unavailable", why, final=took_effect) if why else None
    assert call.unknown is not None
    if isinstance(call.unknown, TimedOut):
        return Failed("timeout", str(call.unknown), unfinished=True)
    if isinstance(call.unknown, CountedAsFailed):
        return Failed("unavailable", f"{name}: {call.unknown}", final=True, unfinished=True)
    return Failed("unavailable", f"{name} failed: {explain(call.unknown)}", unfinished=True)
