"""An MCP server's tool as a Rabbet `Tool`, which checks its arguments and converts its results."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Any

import jsonschema_rs
import msgspec
from mcp import types

from rabbet.models.model import ToolSpec
from rabbet.tools.mcp.address import Secrets
from rabbet.tools.mcp.policy import Policy
from rabbet.tools.tool import Context, Tool, ToolError

MAX_RESULT = 50_000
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
        try:
            tools.append(RemoteTool(by_name[name], names[name], policy, send, secrets))
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            why = f"its schema cannot be used: {str(error).splitlines()[0]}"
            if policy.applies("only", name, otherwise=False):
                raise ToolError(f"offers {name!r}, but {why}") from None
            logger.warning("the MCP tool %r is left out, since %s", name, why)
    return tools


class RemoteTool(Tool):
    def __init__(
        self, listed: types.Tool, name: str, policy: Policy, send: Send, secrets: Secrets
    ) -> None:
        schema = {"type": "object", "properties": {}, **listed.input_schema}
        # Without `offline`, the validator would fetch any `$ref` URL that the server names.
        self._validator = jsonschema_rs.validator_for(schema, offline=True)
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
        if result.is_error:
            words = _text(result) or _json_text(result.structured_content or "")
            raise ToolError(
                _truncated(self._secrets.redact_result(words)) or f"{self.name} failed."
            )
        value = self._value(result)
        text = _json_text(value)
        shown = _truncated(self._secrets.redact_result(text))
        return value if shown == text else shown

    def _value(self, result: types.CallToolResult) -> Any:
        data = result.structured_content
        if data is None:
            return _text(result)
        if self._wraps_result() and isinstance(data, dict) and data.keys() == {"result"}:
            data = data["result"]
        # Text beside structured content repeats it; other kinds of content add to it.
        others = [_describe(block) for block in result.content if block.type != "text"]
        return "\n".join([_json_text(data), *others]) if others else data

    def _wraps_result(self) -> bool:
        """Whether results come as `{"result": …}`, as the official SDK sends all but objects."""
        return list((self._listed.output_schema or {}).get("properties", ())) == ["result"]


def _text(result: types.CallToolResult) -> str:
    return "\n".join(map(_describe, result.content))


def _describe(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource():
            return f"[binary resource {block.resource.uri}, not shown]"
        case types.ResourceLink():
            return f"[link to {block.name}: {block.uri}]"
        case _:
            return f"[{block.type} of type {block.mime_type}, not shown]"


def _json_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _truncated(text: str) -> str:
    if len(text) <= MAX_RESULT:
        return text
    return f"{text[:MAX_RESULT]}\n[Cut: {MAX_RESULT} of {len(text)} characters. Ask for less.]"


def _brief(message: str) -> str:
    """Shorten a message in the middle, since the validator quotes the value before its reason."""
    return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"


def _path(steps: Sequence[str | int]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return path.removeprefix(".") or "arguments"
