"""Performing a `tool` node's visit: one call, with no model, made as an agent's calls are."""

from typing import Any

from rabbet.durable.call_results import explain
from rabbet.durable.calls import Call, CountedAsFailed, TimedOut, call_alone
from rabbet.durable.scope import Scope
from rabbet.durable.walk import Failed, Ok
from rabbet.flow.walk.visits import ToolVisit
from rabbet.runtime.files import Intake, RunFiles
from rabbet.runtime.perform.team import Team
from rabbet.tools import FunctionTool, Tool
from rabbet.values import Mismatch, narrowed, normalised
from rabbet.values.display import as_text
from rabbet.values.feeding import fed
from rabbet.values.files import map_files, refuse_paths
from rabbet.values.schema_parts import part_of
from rabbet.values.types import TextType


async def perform_tool(visit: ToolVisit, team: Team, scope: Scope, files: RunFiles) -> Ok | Failed:
    try:
        tool = team.python_tool(visit.tool)
    except LookupError as missing:
        return Failed("unavailable", str(missing), final=True, unfinished=True)
    async with files.on_disk(visit.args) as args:
        call = await call_alone(
            tool, _fed(args, visit, tool), visit.continues, scope, visit.timeout
        )
        return _failure(call) or await _output(call, visit, team, files)


def _fed(args: dict[str, Any], visit: ToolVisit, tool: Tool) -> dict[str, Any]:
    schema = tool.spec.parameters
    return {
        name: fed(value, part_of(schema, name), name in visit.json_args)
        if name in schema["properties"]
        else value
        for name, value in args.items()
    }


async def _output(call: Call, visit: ToolVisit, team: Team, files: RunFiles) -> Ok | Failed:
    tool, state = call.tool, call.state
    assert state.ended is not None
    if visit.output is None:
        return Ok(state.ended.result)
    if team.snapshot.tools[visit.tool].returns_json and isinstance(visit.output, TextType):
        return Ok(as_text(state.ended.result))
    intake = Intake()
    try:
        if not state.ended.started:  # A person gave the result, perhaps in a request.
            refuse_paths(state.ended.result, visit.output)
        result = map_files(state.ended.result, visit.output, intake.take)
    except Mismatch as wrong:
        why = f"{visit.tool} gave a file that cannot be kept: {wrong}"
        return Failed("unavailable", why, final=not tool.idempotent)
    await files.keep(intake.contents)
    try:
        # An instance of a subclass has more fields, and is of the annotated type all the same.
        return Ok(normalised(narrowed(result, visit.output), visit.output))
    except Mismatch as wrong:
        if isinstance(tool, FunctionTool) and not tool._result[1]:
            return Ok(result)  # A serialiser did not say what it gives.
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
