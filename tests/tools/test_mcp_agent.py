"""An agent with an MCP server among its tools."""

import asyncio
import os
import sys

import pytest

from rabbet import Agent, AgentError
from rabbet.tools.mcp import McpServer
from tests.support.mcp_server import SHOP_ARGS, over_http, shop
from tests.support.playback import Playback


def test_each_event_loop_gets_a_process_and_leaves_none(caplog):
    server = McpServer(sys.executable, SHOP_ARGS)
    agent = Agent("clerk", model=Playback([("pid", {})], "done"), tools=[server])
    streams = []

    async def abandon_a_stream():
        streams.append(agent.stream("go"))
        async for chunk in streams[0]:
            if chunk.kind == "tool_result":
                return chunk.result
        return None

    pids = {
        asyncio.run(abandon_a_stream()),
        asyncio.run(agent.prompt("go")).steps[0].tool_calls[0].result,
    }
    assert len(pids) == 2
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    assert caplog.text == ""


async def test_results_refusals_and_approvals_go_back_to_the_model():
    asked = []
    calls = [
        ("add", {"a": 1, "b": 2}),
        ("order", {"lines": "milk"}),
        ("order", {"lines": [{"item": "milk", "count": 1}]}),
    ]
    async with over_http(shop()) as url:
        server = McpServer(url=url, needs_approval=["order"])
        agent = Agent("clerk", model=Playback(calls, "done"), tools=[server], approver=asked.append)
        results = await asyncio.gather(*(agent.prompt("go") for _ in range(10)))
    for result in results:
        added, refused, denied = (call.result for call in result.steps[0].tool_calls)
        assert added == 3
        assert 'lines: "milk" is not of type "array"' in refused
        assert "not approved" in denied
    assert len(asked) == 10


async def test_a_server_that_cannot_start_fails_the_run():
    agent = Agent("clerk", model=Playback("done"), tools=[McpServer("no-such-server")])
    with pytest.raises(AgentError, match="cannot run 'no-such-server'") as caught:
        await agent.prompt("go")
    assert caught.value.kind == "unavailable"
