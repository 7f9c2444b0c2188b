"""An agent as another agent's tool."""

from collections.abc import Awaitable, Callable
from typing import Any

from rabbet.agent.definition import AgentDefinition
from rabbet.agent.result import Account, AgentError, Result
from rabbet.durable.call_results import result_text
from rabbet.models import portable_name
from rabbet.tools import Context, Tool, ToolError, tool
from rabbet.values.display import brief

_MOST_NAMED = 20


def whole_output(agent: str, result: Result[Any]) -> Any:
    """The delegate's answer. Half of one must not pass for the whole."""
    if result.finish_reason != "stop":
        raise ToolError(
            f"{agent} stopped early ({result.finish_reason}). So far: {result.text}{_done(result)}"
        )
    return result.output


def _done(account: Account) -> str:
    """What a delegate did before it failed, so that its caller does not have that done again."""
    calls = [
        f"{call.name}({brief(result_text(call.args), 200)}): {brief(result_text(call.result), 200)}"
        for step in account.steps
        for call in step.tool_calls
        if call.started and not call.is_error
    ]
    return (
        "\n".join(["", "It had already made these calls:", *calls[-_MOST_NAMED:]]) if calls else ""
    )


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
            try:
                return whole_output(agent.name, await prompt(task))
            except AgentError as error:
                if error.kind == "budget" or not (done := _done(error)):
                    raise
                raise ToolError(f"{error}{done}") from None

        self.agent = agent
        self.needs_approval = needs_approval
        self._function = tool(
            name=name or portable_name(agent.name),
            description=description
            or agent.description
            or f"Give {agent.name} a task, with all that it needs to know, and get its answer.",
        )(hand_over)
        self.spec = self._function.spec
        self._arguments = (agent, prompt, self.spec.name, self.spec.description)

    def __reduce__(self) -> tuple[Any, ...]:
        # Its function is a closure over the agent, so a copy needs a new one.
        state = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return type(self), (*self._arguments, self.needs_approval), state

    def check(self, args: dict[str, Any]) -> None:
        self._function.check(args)

    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        return await self._function.call(args, context)
