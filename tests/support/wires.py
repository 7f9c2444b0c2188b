"""Replies in each vendor's wire, and an agent's parts, for the tests of the models."""

import json

from rabbet.models import endpoint_model
from tests.support.needs import SHARED
from tests.support.server import KEY, chunk, events

PROVIDERS = ("openai-chat", "openai", "anthropic", "google")
PROVIDER_OF = {
    "openai_chat": "openai-chat",
    "openai_responses": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
}
RECORDINGS = sorted((SHARED / "recordings").glob("*/*.json"))
SIGNATURE = "b3BhcXVlLXNpZ25hdHVyZQ=="


def model_at(server, provider="openai-chat", name="test", **options):
    options = {"api_key": KEY, "backoff": 0, **options}
    return endpoint_model(f"{provider}/{name}", base_url=server.url, **options)


def counting_tools():
    """Two tools, and the list in which they note each call."""
    ran = []

    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        ran.append((a, b))
        return a + b

    async def now() -> str:
        """Tell the time."""
        ran.append("now")
        return "noon"

    return [add, now], ran


def reply(provider, text="", calls=(), *, signed=False):
    """A streamed reply. `calls` are `(id, name, arguments)`; `signed` adds opaque reasoning."""
    return events(*EVENTS[provider](text, calls, signed))


def _chat(text, calls, signed):
    opaque = {"extra_content": {"google": {"thought_signature": SIGNATURE}}} if signed else {}
    yield chunk({"role": "assistant", "content": text})
    for index, (id, name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        yield chunk({"tool_calls": [{"index": index, "id": id, "function": function, **opaque}]})
    yield chunk(finish="stop", usage={"prompt_tokens": 10, "completion_tokens": 5})
    yield "[DONE]"


def _responses(text, calls, signed):
    items = []
    if signed:
        items.append({"type": "reasoning", "id": "rs_1", "summary": []})
        items[0]["encrypted_content"] = SIGNATURE
    if text:
        yield {"type": "response.output_text.delta", "delta": text}
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        items.append({**message, "content": content, "phase": "commentary"})
    for id, name, arguments in calls:
        call = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name}
        items.append({**call, "arguments": json.dumps(arguments)})
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 10, "output_tokens": 5}
    yield {"type": "response.completed", "response": {"output": items, "usage": usage}}


def anthropic_events(blocks, stop_reason):
    """`blocks` are `(opening, deltas)`."""
    yield {"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1}}}
    for index, (opening, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": stop_reason}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 5}}
    yield {"type": "message_stop"}


def text_block(text):
    return {"type": "text", "text": ""}, [{"type": "text_delta", "text": text}]


def call_block(id, name, written):
    opening = {"type": "tool_use", "id": id, "name": name, "input": {}}
    return opening, [{"type": "input_json_delta", "partial_json": written}]


def _anthropic(text, calls, signed):
    thought = [
        {"type": "thinking_delta", "thinking": "Hm."},
        {"type": "signature_delta", "signature": SIGNATURE},
    ]
    blocks = [({"type": "thinking", "thinking": "", "signature": ""}, thought)] if signed else []
    blocks += [text_block(text)] if text else []
    blocks += [call_block(id, name, json.dumps(arguments)) for id, name, arguments in calls]
    return anthropic_events(blocks, "tool_use" if calls else "end_turn")


def gemini_chunk(parts, reason=None, **fields):
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason, **fields}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5}
    return {"candidates": [candidate], "usageMetadata": usage}


def _gemini(text, calls, signed):
    parts = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments in calls]
    if signed:
        parts[0]["thoughtSignature"] = SIGNATURE
    yield gemini_chunk([{"text": text}])
    yield gemini_chunk(parts, "STOP")


EVENTS = dict(zip(PROVIDERS, (_chat, _responses, _anthropic, _gemini), strict=True))
