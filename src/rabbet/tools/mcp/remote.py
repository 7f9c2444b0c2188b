"""An MCP server's tool as a Rabbet `Tool`, which checks its arguments before they are sent."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Any

import jsonschema_rs
from mcp import types

from rabbet.models.model import ToolSpec
from rabbet.tools.mcp.address import Secrets
from rabbet.tools.mcp.drafts import upgraded
from rabbet.tools.mcp.listings import UNUSABLE
from rabbet.tools.mcp.policy import Policy
from rabbet.tools.mcp.results import error_text, result_value
from rabbet.tools.tool import Context, Tool, ToolError

_MAX_FAULTS = 20

Send = Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]

logger = logging.getLogger("rabbet")


def remote_tools(
    listed: Sequence[types.Tool], policy: Policy, send: Send, secrets: Secrets
) -> list[Tool]:
    by_name = {tool.name: tool for tool in listed}
    policy.check(by_name)
    offered = [name for name in by_name if policy.applies("only", name, otherwise=True)]
    names = policy.names(offered)
    tools: list[Tool] = []
    for name in offered:
        execution = by_name[name].execution
        if execution and execution.task_support == "required":
            why = "it runs only as a task, and Rabbet does not use MCP's tasks"
        elif UNUSABLE in by_name[name].input_schema:
            why = "its schema is not that of an object"
        else:
            try:
                tools.append(RemoteTool(by_name[name], names[name], policy, send, secrets))
                continue
            except (ValueError, jsonschema_rs.ReferencingError) as error:
                why = f"its schema cannot be used: {str(error).splitlines()[0]}"
        if policy.applies("only", name, otherwise=False):
            raise ToolError(f"offers {name!r}, but {why}")
        logger.warning("the MCP tool %r is left out, since %s", name, why)
    return tools


class RemoteTool(Tool):
    def __init__(
        self, listed: types.Tool, name: str, policy: Policy, send: Send, secrets: Secrets
    ) -> None:
        given = {"type": "object", "properties": {}, **listed.input_schema}
        schema = upgraded(given)
        # Without `offline`, the validator would fetch any `$ref` URL that the server names.
        self._validator = jsonschema_rs.validator_for(schema, offline=True)
        if all(schema.get(key) == value for key, value in given.items() if key != "$schema"):
            schema = given | schema  # Recorded replies are found by a digest that covers this.
        self._listed = listed
        self._send = send
        self._secrets = secrets
        self.spec = ToolSpec(name, listed.description or listed.title or "", schema)
        hints = listed.annotations
        repeatable = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
        self.idempotent = policy.applies("idempotent", listed.name, otherwise=repeatable)
        self.needs_approval = policy.applies("needs_approval", listed.name, otherwise=False)

    def check(self, args: dict[str, Any]) -> None:
        faults = [
            f"{_path(error.instance_path)}: {_brief(error.message)}"
            for error in islice(self._validator.iter_errors(args), _MAX_FAULTS)
        ]
        if faults:
            raise ToolError("\n".join([f"The arguments of {self.name} were refused:", *faults]))

    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        self.check(args)
        result = await self._send(self._listed.name, args)
        redact = self._secrets.redact_result
        if result.is_error:
            raise ToolError(error_text(result, redact) or f"{self.name} failed.")
        # The official SDK sends all but objects as `{"result": …}`.
        is_boxed = list((self._listed.output_schema or {}).get("properties") or ()) == ["result"]
        return result_value(result, is_boxed, redact)


def _brief(message: str) -> str:
    """Shorten a message in the middle, since the validator quotes the value before its reason."""
    return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"


def _path(steps: Sequence[str | int]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return path.removeprefix(".") or "arguments"
