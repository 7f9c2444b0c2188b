"""A call's numbers keep their digits where a server sends the arguments as an object."""

from decimal import Decimal

import pytest

from rabbet import Agent
from tests.support.server import ModelServer, events, raw
from tests.support.wires import model_at, reply

WRITTEN = ["12345678901234567.8912", "1.123456789012345678", "10.50", "0.1"]
CALL = f'{{"amounts": [{", ".join(WRITTEN)}]}}'
GEMINI = (
    '{"candidates": [{"finishReason": "STOP", "content": {"parts": [{"thoughtSignature": "c2ln",'
    ' "score": 0.50, "functionCall": {"name": "pay", "args": CALL}}]}}]}'
)
ANTHROPIC = '{"content": [{"type": "tool_use", "id": "a", "name": "pay", "input": CALL}]}'
CHAT = (
    '{"choices": [{"finish_reason": "tool_calls", "message": {"tool_calls": [{"id": "a",'
    ' "function": {"name": "pay", "arguments": CALL}}]}}]}'
)


@pytest.mark.parametrize(
    ("provider", "serve", "body"),
    [
        ("google", events, GEMINI),
        ("google", raw, GEMINI),
        ("anthropic", raw, ANTHROPIC),
        ("openai-chat", raw, CHAT),
        ("openai-chat", events, CHAT.replace("message", "delta")),
    ],
    ids=range(5),
)
async def test_a_tool_gets_every_digit(provider, serve, body, project):
    paid = []

    def pay(amounts: list[Decimal]) -> None:
        paid.extend(map(str, amounts))

    with ModelServer([serve(body.replace("CALL", CALL)), reply(provider, "Paid.")]) as server:
        run = await Agent("a", tools=[pay]).run("Go", model=model_at(server, provider))
    assert (run.output, paid) == ("Paid.", WRITTEN)
