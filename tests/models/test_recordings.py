"""Real providers' replies, read through an agent."""

import json

import pytest

from rabbet import Agent, AgentError
from tests.support.server import ModelServer, bytewise, raw
from tests.support.wires import PROVIDER_OF, RECORDINGS, model_at


@pytest.mark.parametrize("serve_as", [lambda reply: reply, bytewise], ids=["whole", "bytewise"])
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_a_recording_gives_what_the_vendors_sdk_read(path, serve_as):
    recording = json.loads(path.read_text(encoding="utf-8"))
    reply = serve_as(raw(recording["body"], recording["status"], recording["content_type"]))
    with ModelServer([reply]) as server:
        model = model_at(server, PROVIDER_OF[recording["wire"]], retries=0)
        try:
            result = await Agent("reader", model=model, max_steps=1).prompt("Hello")
        except AgentError as error:
            assert (error.kind, recording["expect"]) == ("provider", {"error": True}), error
            assert "the server" in error.message
            return
    # The SDKs' texts were joined with nothing between them, where we start a paragraph.
    expected = recording["expect"]["text"].replace("information.I found", "information.\n\nI found")
    assert recording["expect"] | {"text": expected} == {
        "text": result.text,
        "tool_calls": [{"name": c.name, "args": c.args} for c in result.steps[0].tool_calls],
        "prompt_tokens": result.tokens.prompt,
        "completion_tokens": result.tokens.completion,
    }
