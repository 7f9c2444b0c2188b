"""The span names and attributes for each event, following OpenTelemetry's GenAI conventions.

An attribute whose value is None is left out of the span. The attribute names are written as
literals because OpenTelemetry's package of constants has deprecated them.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from rabbet.events.records import (
    AgentCompleted,
    AgentFailed,
    AgentStarted,
    Failure,
    FlowEnded,
    FlowStarted,
    Step,
    ToolCall,
    VisitEnded,
    VisitStarted,
)
from rabbet.events.usage import Tokens

Attributes = dict[str, Any]

_PROVIDERS = {
    "openai-chat": "openai",
    "google": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


class SpanStart(Struct, frozen=True):
    """What is known of a span when it starts. `remote` marks a call to another service."""

    name: str
    attributes: Attributes
    remote: bool = False


class SpanEnd(Struct, frozen=True):
    """What is added to a span when it ends."""

    attributes: Attributes = {}
    error: str | None = None
    message: str | None = None
    """The error's message. It may quote a prompt or a result, so it is set only with `content`."""


class CallSpan(Struct, frozen=True):
    """The whole span of a model call or a tool call that has ended."""

    opening: SpanStart
    ending: SpanEnd
    started: float
    duration: float


def agent(event: AgentStarted, content: bool) -> SpanStart:
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": event.agent_name,
        "gen_ai.conversation.id": event.conversation_id,
        "rabbet.run.id": event.run_id,
        **_model(event.provider, event.model),
    }
    if content:
        attributes["gen_ai.input.messages"] = _json([{"role": "user", "parts": _text(event.input)}])
        if event.instructions:
            attributes["gen_ai.system_instructions"] = _json(_text(event.instructions))
    return SpanStart(f"invoke_agent {event.agent_name}", attributes)


def agent_ending(event: AgentCompleted | AgentFailed, content: bool) -> SpanEnd:
    attributes = {
        "gen_ai.response.finish_reasons": [event.finish_reason],
        "rabbet.failovers": event.failover_attempts,
        **_usage(event.tokens, event.cost),
    }
    if isinstance(event, AgentFailed):
        return SpanEnd(attributes, event.error_kind, event.error if content else None)
    if content:
        attributes["gen_ai.output.messages"] = _reply(_text(event.output), event.finish_reason)
    return SpanEnd(attributes)


def calls(step: Step, content: bool) -> Iterator[CallSpan]:
    """The step's model call, and then its tool calls."""
    operation = "generate_content" if step.provider == "google" else "chat"
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.response.model": step.model.removeprefix(f"{step.provider}/"),
        "gen_ai.response.finish_reasons": [step.finish_reason],
        **_model(step.provider, step.model),
        **_usage(step.tokens, step.cost),
    }
    if content:
        asked = [
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args}
            for call in step.tool_calls
        ]
        attributes["gen_ai.output.messages"] = _reply(_text(step.text) + asked, step.finish_reason)
    opening = SpanStart(
        f"{operation} {attributes['gen_ai.request.model']}", attributes, remote=True
    )
    yield CallSpan(opening, SpanEnd(), step.started, step.duration)
    for call in step.tool_calls:
        yield _tool(call, step.started + step.duration / 1000, content)


def _tool(call: ToolCall, replied: float, content: bool) -> CallSpan:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.type": "function",
    }
    if content:
        attributes["gen_ai.tool.call.arguments"] = _json(call.args)
    if call.is_error:
        error = "tool_error" if call.started else "not_run"
        ending = SpanEnd({}, error, _shown(call.result, content))
    else:
        ending = SpanEnd({"gen_ai.tool.call.result": _shown(call.result, content)})
    opening = SpanStart(f"execute_tool {call.name}", attributes)
    return CallSpan(opening, ending, call.started or replied, call.duration)


def flow(event: FlowStarted, content: bool) -> SpanStart:
    attributes = {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": event.flow,
        "rabbet.run.id": event.run_id,
        "rabbet.resumed": event.resumed,
        "rabbet.input": _shown(event.input, content),
    }
    return SpanStart(f"invoke_workflow {event.flow}", attributes)


def flow_ending(event: FlowEnded, content: bool) -> SpanEnd:
    cost = None if event.cost_partial else event.cost
    attributes = {"rabbet.status": event.status, **_usage(event.tokens, cost)}
    return _outcome(attributes, event.output, event.error, content)


def visit(event: VisitStarted) -> SpanStart:
    attributes = {"rabbet.visit": event.visit, "rabbet.node.kind": event.node_kind}
    # The iteration, the item and a call's digest are left out, so that like spans share a name.
    node = re.sub(r"([#\[]|\.[0-9a-f]{12}\b).*", "", (event.visit or "").rpartition("/")[2])
    return SpanStart(f"visit {node}", attributes)


def visit_ending(event: VisitEnded, content: bool) -> SpanEnd:
    return _outcome({}, event.output, event.error, content)


def _outcome(attributes: Attributes, output: Any, error: Failure | None, content: bool) -> SpanEnd:
    if error:
        return SpanEnd(attributes, error.kind, error.message if content else None)
    return SpanEnd({**attributes, "rabbet.output": _shown(output, content)})


def _model(provider: str, model: str) -> Attributes:
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model.removeprefix(f"{provider}/"),
    }


def _usage(tokens: Tokens, cost: float | None) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": tokens.prompt,
        "gen_ai.usage.output_tokens": tokens.completion,
        "gen_ai.usage.cache_read.input_tokens": tokens.cached or None,
        # The conventions renamed this count, and back ends read one name or the other.
        "gen_ai.usage.cache_write.input_tokens": tokens.cache_write or None,
        "gen_ai.usage.cache_creation.input_tokens": tokens.cache_write or None,
        "gen_ai.usage.reasoning.output_tokens": tokens.reasoning or None,
        "rabbet.cost.usd": cost,
    }


def _text(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "content": text}] if text else []


def _reply(parts: list[dict[str, Any]], finish_reason: str) -> str:
    return _json([{"role": "assistant", "parts": parts, "finish_reason": finish_reason}])


def _shown(value: Any, content: bool) -> str | None:
    if not content or value is None:
        return None
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
