"""Tools that the run's client carries out, such as a page in a browser."""

from collections.abc import Callable, Sequence
from typing import Any

from rabbet.arguments import check_items
from rabbet.models import ToolSpec, portable_name
from rabbet.tools.context import Context
from rabbet.tools.decorator import as_tool
from rabbet.tools.tool import Tool, ToolError

MOST_CLIENT_TOOLS = 128


class ClientTool(Tool):
    """A call of it is never made here: a durable run waits until its result is given."""

    idempotent = True

    def __init__(self, spec: ToolSpec, declared_by: Tool | None = None) -> None:
        self.spec = spec
        self._declared_by = declared_by

    def check(self, args: dict[str, Any]) -> None:
        if self._declared_by:
            self._declared_by.check(args)

    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        raise ToolError(f"{self.name} runs in the user's app, and none is connected.")


def client_tool(function: Callable[..., Any]) -> Tool:
    """Declare a tool that runs in the browser, or in whatever else is the run's client.

    Args:
        function: Its name, signature and docstring describe the tool. Its body is never run.
    """
    declared = as_tool(function)
    if declared.needs_approval:
        raise TypeError(f"{declared.name} runs in the client: ask for approval there")
    return ClientTool(declared.spec, declared)


def checked_specs(specs: Sequence[ToolSpec]) -> tuple[ToolSpec, ...]:
    """The tools that a client has declared for one run."""
    check_items("client_tools", specs, ToolSpec, "a list of ToolSpec(name, description, schema)")
    if len(specs) > MOST_CLIENT_TOOLS:
        raise ValueError(f"a client may have {MOST_CLIENT_TOOLS} tools, and not {len(specs)}")
    for name in (spec.name for spec in specs):
        if portable_name(name) != name:
            raise ValueError(f"name the tool {name!r:.80} with at most 64 letters, digits, _ or -")
        if name in ("submit", "verdict") or name.startswith("transfer_to_"):
            raise ValueError(f"Rabbet has its own use for the name {name}: rename the tool")
    return tuple(specs)
