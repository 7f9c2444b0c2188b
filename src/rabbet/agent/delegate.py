"""An agent as another agent's tool."""

from collections.abc import Awaitable, Callable
from typing import Any

from rabbet.agent.definition import AgentDefinition
from rabbet.agent.result import Result
from rabbet.models import portable_name
from rabbet.tools import Context, Tool, ToolError, tool


def whole_output(agent: str, result: Result[Any]) -> Any:
    """The delegate's answer. Half of one must not pass for the whole."""
    if result.finish_reason != "stop":
        raise ToolError(f"{agent} stopped early ({result.finish_reason}). So far: {result.text}")
    return result.output


class Delegate(Tool):
    # Its own turn is journalled, so calling it again goes on from where that was cut off.
    idempotent = True

    def __init__(
        self,
        agent: AgentDefinition,
        prompt: Callable[[str], Awaitable[Result[Any]]],
        name: str | None,
        description: str | None,
        needs_approval: bool,
    ) -> None:
        async def hand_over(task: str) -> Any:
            return whole_output(agent.name, await prompt(task))

        self.agent = agent
        self.needs_approval = needs_approval
        self._function = tool(
            name=name or portable_name(agent.name),
            description=description
            or agent.description
            or f"Give {agent.name} a task, with all that it needs to know, and get its answer.",
        )(hand_over)
        self.spec = self._function.spec

    def check(self, args: dict[str, Any]) -> None:
        self._function.check(args)

    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        return await self._function.call(args, context)
