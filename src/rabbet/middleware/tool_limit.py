"""`ToolLimit`: middleware that limits how often a tool is called in a turn."""

from collections.abc import Callable
from typing import Any

from rabbet.agent import Agent, Blocked, Middleware, ToolRequest
from rabbet.agent.middleware import ProceedToTool
from rabbet.tools import Context, Tool, ToolError, as_tool


class ToolLimit(Middleware):
    """Refuses a tool's calls after the first few of a turn, and tells the model why.

    Calls in one reply count in the order written. The count is read from the turn's facts, so a
    resume goes on with it.

    Args:
        tool: The tool, or its name as the model sees it.
        calls: The most calls in one turn.
        block: Whether a call too many fails the run with the kind `blocked`.
    """

    def __init__(
        self,
        tool: str | Tool | Agent[Any, Any] | Callable[..., Any],
        calls: int,
        *,
        block: bool = False,
    ) -> None:
        if isinstance(calls, bool) or not isinstance(calls, int) or calls < 0:
            raise ValueError(f"calls cannot be {calls!r:.40}: give a whole number, 0 or more")
        tool = tool.as_tool() if isinstance(tool, Agent) else tool
        self.tool = tool if isinstance(tool, str) else as_tool(tool).name
        self.calls, self.block = calls, block

    async def wrap_tool(
        self, call: ToolRequest, context: Context[Any], proceed: ProceedToTool
    ) -> Any:
        if call.name != self.tool or call.count - call.refused <= self.calls:
            return await proceed(call)
        why = f"{call.name} has reached its limit of calls in one turn, which is {self.calls}"
        if self.block:
            raise Blocked(why)
        raise ToolError(f"Not run: {why}.")
