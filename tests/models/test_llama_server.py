"""Three wires against a server that somebody else wrote: llama.cpp, with a real model."""

from typing import Literal

import pytest
from pydantic import BaseModel

from rabbet import Agent
from tests.support.llama import KEY, llama_server


class Mood(BaseModel):
    mood: Literal["happy", "sad"]
    sure: bool


@pytest.fixture(scope="module")
def address():
    with llama_server() as address:
        yield address


@pytest.mark.parametrize("provider", ["openai-chat", "openai", "anthropic"])
async def test_two_typed_turns(provider, address, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    agent = Agent("reader", model=f"{provider}/smol", output=Mood)

    first = await agent.prompt("I won the lottery!", conversation=provider)
    second = await agent.prompt("I lost the ticket.", conversation=provider)

    assert isinstance(first.output, Mood)
    assert isinstance(second.output, Mood)
    assert first.tokens.completion > 0
    assert second.tokens.prompt > first.tokens.prompt > 0, "the call and its result went back"
