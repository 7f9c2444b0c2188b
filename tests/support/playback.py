"""A model with fixed token counts of every kind, for tests of what a run reports."""

import asyncio
import json

from rabbet.events import Tokens
from rabbet.models.messages import AssistantMessage, Call
from rabbet.models.model import Reply, Text, Usage

TOKENS = Tokens(prompt=10, completion=5, cached=4, cache_write=3, reasoning=2)


class Playback:
    """A reply is text, a list of (tool, arguments), or an error to raise. Each run starts over."""

    def __init__(self, *replies, name="test/model"):
        self.name = name
        self._replies = replies

    async def stream(self, request):
        step = sum(isinstance(message, AssistantMessage) for message in request.messages)
        reply = self._replies[step]
        await asyncio.sleep(0)
        if isinstance(reply, Exception):
            raise reply
        usage = Usage(*self.name.split("/", 1), TOKENS)
        if isinstance(reply, str):
            yield Text(reply)
            yield Reply(AssistantMessage(reply), usage, "stop")
        else:
            calls = tuple(
                Call(f"c{step}{index}", tool, json.dumps(args))
                for index, (tool, args) in enumerate(reply)
            )
            yield Reply(AssistantMessage(calls=calls), usage, "tool_calls")


async def cancel_in_a_tool(make_agent, **options):
    """Run the agent that is made around a tool named `hang`, and cancel it during that call."""
    entered = asyncio.Event()

    async def hang() -> str:
        entered.set()
        await asyncio.Event().wait()

    run = asyncio.create_task(make_agent(hang).prompt("go", **options))
    await entered.wait()
    run.cancel()
    await asyncio.wait([run])
    assert run.cancelled()
