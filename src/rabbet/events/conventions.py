"""What each event says in OpenTelemetry's GenAI conventions. An attribute of None is left out.

The names are literals because the package of constants has deprecated them.
"""

import json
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
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


class About(Struct, frozen=True):
    name: str
    attributes: Attributes
    remote: bool = False


class Ending(Struct, frozen=True):
    attributes: Attributes = {}
    error: str | None = None
    message: str | None = None
    """It may quote a prompt or a result, so it counts as content."""


class Call(Struct, frozen=True):
    about: About
    ending: Ending
    started: float
    duration: float


def agent(event: AgentStarted, content: bool) -> About:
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
    return About(f"invoke_agent {event.agent_name}", attributes)


def agent_ending(event: AgentCompleted | AgentFailed, content: bool) -> Ending:
    attributes = {
        "gen_ai.response.finish_reasons": [event.finish_reason],
        "rabbet.failovers": event.failover_attempts,
        **_usage(event.tokens, event.cost),
    }
    if isinstance(event, AgentFailed):
        return Ending(attributes, event.error_kind, event.error if content else None)
    if content:
        attributes["gen_ai.output.messages"] = _reply(_text(event.output), event.finish_reason)
    return Ending(attributes)


def calls(step: Step, content: bool) -> Iterator[Call]:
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
    about = About(f"{operation} {attributes['gen_ai.request.model']}", attributes, remote=True)
    yield Call(about, Ending(), step.started, step.duration)
    for call in step.tool_calls:
        yield _tool(call, step.started + step.duration / 1000, content)


def _tool(call: ToolCall, replied: float, content: bool) -> Call:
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
        ending = Ending({}, error, _shown(call.result, content))
    else:
        ending = Ending({"gen_ai.tool.call.result": _shown(call.result, content)})
    about = About(f"execute_tool {call.name}", attributes)
    return Call(about, ending, call.started or replied, call.duration)


def flow(event: FlowStarted, content: bool) -> About:
    attributes = {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": event.flow,
        "rabbet.run.id": event.run_id,
        "rabbet.resumed": event.resumed,
        "rabbet.input": _shown(event.input, content),
    }
    return About(f"invoke_workflow {event.flow}", attributes)


def flow_ending(event: FlowEnded, content: bool) -> Ending:
    cost = None if event.cost_partial else event.cost
    attributes = {"rabbet.status": event.status, **_usage(event.tokens, cost)}
    return _outcome(attributes, event.output, event.error, content)


def visit(event: VisitStarted) -> About:
    attributes = {"rabbet.visit": event.visit, "rabbet.node.kind": event.node_kind}
    # Without its iteration or item, so that one node's spans share a name.
    node = (event.visit or "").rpartition("/")[2].partition("#")[0].partition("[")[0]
    return About(f"visit {node}", attributes)


def visit_ending(event: VisitEnded, content: bool) -> Ending:
    return _outcome({}, event.output, event.error, content)


def _outcome(attributes: Attributes, output: Any, error: Failure | None, content: bool) -> Ending:
    if error:
        return Ending(attributes, error.kind, error.message if content else None)
    return Ending({**attributes, "rabbet.output": _shown(output, content)})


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
