"""One turn of an agent, in each of the ways that it can be run, with the outcome in one shape."""

from dataclasses import dataclass
from typing import Any

import pytest

from rabbet import AgentError, workflow

every_way = pytest.mark.parametrize("way", ["prompt", "stream", "run", "workflow"])


@dataclass
class Outcome:
    output: Any
    kind: str | None
    message: str
    tokens: int


async def turn(way, agent, text="Hi", **options):
    @workflow
    async def chat(topic: str) -> Any:
        return (await agent.prompt(text)).output

    if way in ("run", "workflow"):
        run = await (agent.run(text, **options) if way == "run" else chat.run("x", **options))
        kind, message = (run.error.kind, run.error.message) if run.error else (None, "")
        return Outcome(run.output, kind, message, run.tokens.total)
    try:
        if way == "prompt":
            result = await agent.prompt(text, **options)
        else:
            result = [chunk async for chunk in agent.stream(text, **options)][-1].result
    except AgentError as error:
        return Outcome(None, error.kind, error.message, error.tokens.total)
    return Outcome(result.output, None, "", result.tokens.total)
