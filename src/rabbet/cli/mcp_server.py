"""An MCP server with one tool for each flow. A call is a run like any other, kept in the store."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from rabbet.cli.errors import UsageError
from rabbet.cli.render.output import faults_text, say
from rabbet.flow.faults import FlowFaults
from rabbet.runtime import Flow, load_flow
from rabbet.runtime.catalogue import project_files
from rabbet.runtime.flow import RunOptions
from rabbet.store import StoreError
from rabbet.values import json_schema, mismatch
from rabbet.values.display import as_text
from rabbet.values.types import Field, ObjectType, ValueType


def own_flows() -> list[Flow]:
    """A broken one is left out, so that it does not take the others down."""
    flows = []
    for path in (path for path in project_files() if path.parent.name == "flows"):
        try:
            flows.append(load_flow(path))
        except FlowFaults as broken:
            say(f"{path.stem} is left out:\n{faults_text(broken.faults)}")
    if not flows:
        raise UsageError("there are no flows here to serve: name some, or run `rabbet init`")
    return flows


async def serve(flows: Sequence[Flow], options: RunOptions) -> None:
    by_name = {flow.name: flow for flow in reversed(flows)}

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(flow) for flow in by_name.values()])

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if (flow := by_name.get(params.name)) is None:
            return _error(f"There is no flow {params.name!r}. The flows are: {', '.join(by_name)}.")
        return await _run(flow, params.arguments or {}, options)

    server = Server("rabbet", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        with redirect_stdout(sys.stderr):
            await server.run(incoming, outgoing, server.create_initialization_options())


def _as_object(type: ValueType, name: str) -> ObjectType:
    """MCP's arguments and structured results are objects, so any other type travels in one."""
    return type if isinstance(type, ObjectType) else ObjectType({name: Field(type)})


def _tool(flow: Flow) -> types.Tool:
    return types.Tool(
        name=flow.name,
        description=flow.description,
        input_schema=json_schema(_as_object(flow.input, "input")),
        output_schema=json_schema(_as_object(flow.output, "output")) if flow.output else None,
    )


async def _run(flow: Flow, arguments: dict[str, Any], options: RunOptions) -> types.CallToolResult:
    if wrong := mismatch(arguments, _as_object(flow.input, "input")):
        return _error(wrong)
    try:
        input = arguments if isinstance(flow.input, ObjectType) else arguments["input"]
        run = await flow.run(input, **options)
    except (FlowFaults, StoreError) as refusal:
        return _error(str(refusal))
    if run.error:
        return _error(f"Run {run.id} failed at {run.path}: {run.error.kind}: {run.error.message}")
    if run.output is None:
        return _error(f"Run {run.id} is {run.status}, and has no output.")
    return types.CallToolResult(
        content=[types.TextContent(text=as_text(run.output))],
        structured_content=run.output
        if isinstance(flow.output, ObjectType)
        else {"output": run.output},
    )


def _error(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)
