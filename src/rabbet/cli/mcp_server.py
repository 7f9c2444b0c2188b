"""An MCP server with one tool for each program. A call is a stored run like any other."""

import asyncio
import itertools
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server

from rabbet.cli.errors import UsageError
from rabbet.cli.render.outcome import waiting_text
from rabbet.cli.render.output import faults_text, say
from rabbet.errors import RabbetError
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import may_skip_last
from rabbet.models import portable_name
from rabbet.runtime import Flow, load_flow
from rabbet.runtime.catalogue import project_files
from rabbet.runtime.deps import deps_for
from rabbet.runtime.loading import Program, known_input_type, types_of
from rabbet.values import Mismatch, as_json, json_schema
from rabbet.values.display import as_text
from rabbet.values.files import input_mismatch, input_schema, refuse_paths
from rabbet.values.types import Field, ObjectType, ValueType


def own_flows() -> list[Flow]:
    """The project's flows. A broken one is left out, so that the others are still served."""
    flows = []
    for path in (path for path in project_files() if path.parent.name == "flows"):
        try:
            flows.append(load_flow(path))
        except FlowFaults as broken:
            say(f"{path.stem} is left out:\n{faults_text(broken.faults)}")
    if not flows:
        raise UsageError("there are no flows here to serve: name some, or run `rabbet init`")
    return flows


class _Served:
    """A program, with the types that MCP is told."""

    def __init__(self, program: Program) -> None:
        self.run: Any = program.run
        self.name, self.description = portable_name(program.name), program.description
        input, self.output = known_input_type(program), types_of(program)[1]
        if isinstance(program, Flow) and may_skip_last(program.checked):
            self.output = None  # A tool that declares an output must always give one.
        if input is None:
            raise UsageError(f"MCP needs the type of {program.name}'s input: annotate it")
        self.name = program.name if isinstance(program, Flow) else self.name
        self.input = input


async def serve(programs: Sequence[Program], options: dict[str, Any], deps: Any) -> None:
    options = {**options, "deps": await deps_for(deps, {})}
    by_name = {each.name: each for each in map(_Served, reversed(programs))}

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(program) for program in by_name.values()])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if (program := by_name.get(params.name)) is None:
            return _error(f"There is no flow {params.name!r}. The flows are: {', '.join(by_name)}.")
        reporting = asyncio.create_task(_report_progress(context.session, program.name))
        try:
            return await _run(program, params.arguments or {}, options)
        finally:
            reporting.cancel()

    server = Server(
        "rabbet", version=version("rabbet"), on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (incoming, outgoing):
        with redirect_stdout(sys.stderr):
            await server.run(incoming, outgoing, server.create_initialization_options())


async def _report_progress(session: ServerSession, name: str) -> None:
    """Say that the run goes on, so that a client can put off its timeout.

    It goes by the clock, since one model call or tool can outlast that timeout. The SDK sends
    nothing to a client that did not ask for progress.
    """
    for seconds in itertools.count():
        await session.report_progress(seconds, message=f"{name} is running")
        await asyncio.sleep(1)


def _as_object(type: ValueType, name: str) -> ObjectType:
    """MCP's arguments and structured results are objects, so any other type travels in one."""
    return type if isinstance(type, ObjectType) else ObjectType({name: Field(type)})


def _tool(program: _Served) -> types.Tool:
    return types.Tool(
        name=program.name,
        description=program.description,
        input_schema=input_schema(_as_object(program.input, "input")),
        output_schema=json_schema(_as_object(program.output, "output")) if program.output else None,
    )


async def _run(
    program: _Served, arguments: dict[str, Any], options: dict[str, Any]
) -> types.CallToolResult:
    if wrong := input_mismatch(arguments, _as_object(program.input, "input")):
        return _error(wrong)
    try:
        refuse_paths(arguments, _as_object(program.input, "input"))
    except Mismatch as refusal:
        return _error(str(refusal))
    try:
        input: Any = arguments if isinstance(program.input, ObjectType) else arguments["input"]
        run = await program.run(input, **options)
    except RabbetError as refusal:
        return _error(str(refusal))
    if run.error:
        return _error(f"Run {run.id} failed at {run.path}: {run.error.kind}: {run.error.message}")
    if run.waiting:
        return _error("\n".join(waiting_text(run.id, wait) for wait in run.waiting))
    if run.output is None and not (run.ok and program.output is None):
        return _error(f"Run {run.id} is {run.status}, and has no output.")
    output = as_json(run.output)
    return types.CallToolResult(
        content=[types.TextContent(text=as_text(output))],
        structured_content=output if isinstance(program.output, ObjectType) else {"output": output},
    )


def _error(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)
