"""Agents and tools can be copied and pickled."""

import asyncio
import copy
import functools
import multiprocessing
import pickle

import pytest
import tenacity

from rabbet import Agent, tool, workflow
from rabbet.models import ScriptedModel, call, resolve_model
from rabbet.tools import as_tool
from rabbet.tools.builtin import bash, read
from rabbet.tools.mcp import McpServer


@tool(needs_approval=lambda n: n > 5, timeout=9)
def double(n: int):
    return 2 * n


@tenacity.retry
@tool(idempotent=True)
def retried(n: int):
    return 2 * n


@workflow
async def doubling(n: int) -> int:
    return 2 * n


def times(factor: int, n: int):
    return factor * n


class Till:
    def __init__(self):
        self.factor = 2
        self.agent = Agent("till", tools=[self.scale])

    @tool(needs_approval=lambda n: n > 5)
    def scale(self, n: int):
        return self.factor * n


def pickled(value):
    return pickle.loads(pickle.dumps(value))


WAYS = [copy.copy, copy.deepcopy, pickled, lambda value: pickled(copy.deepcopy(value))]
TOOLS = [double, tool(double, name="twice"), retried, functools.partial(times, 2), Till().scale]


@pytest.mark.parametrize("again", WAYS)
@pytest.mark.parametrize("given", TOOLS)
async def test_a_tool(given, again):
    made = as_tool(given)
    twin = again(made)
    assert (twin.spec, twin.idempotent, twin.timeout) == (made.spec, made.idempotent, made.timeout)
    assert await twin.requires_approval({"n": 9}, None) == bool(made.needs_approval)
    assert await twin.call({"n": 2}, None) == 4


def team():
    helper = Agent("helper", tools=[double], model=ScriptedModel([call("double", n=2), "Four."]))
    model = ScriptedModel([call("helper", task="Go"), "Done."])
    return Agent("lead", tools=[helper, read, bash, doubling], model=model)


def delegated(agent):
    return agent.prompt_sync("Go").steps[0].tool_calls[0].result


@pytest.mark.parametrize("again", WAYS)
def test_an_agent(again):
    assert delegated(again(team())) == "Four."


@pytest.mark.parametrize("again", WAYS[1:])
def test_a_deep_copy_shares_no_state(again):
    first = team()
    assert delegated(again(first)) == delegated(first) == "Four."
    twin = again(Till())
    twin.factor = 3
    assert asyncio.run(twin.agent.tools[0].call({"n": 1}, None)) == 3


@pytest.mark.parametrize("again", WAYS)
def test_an_agent_that_has_used_a_real_model(again, serve):
    serve(["One.", "Two."])
    agent = Agent("a", model=resolve_model(None))
    assert [agent.prompt_sync("1").output, again(agent).prompt_sync("2").output] == ["One.", "Two."]
    assert len(again(Agent("a", tools=[McpServer("server")])).toolsets) == 1


def test_an_agent_runs_in_a_child_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(delegated, [team()]) == "Four."
