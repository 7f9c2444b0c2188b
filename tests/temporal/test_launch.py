"""What a launch on Temporal checks at once, and what it leaves to the workers."""

import asyncio
import uuid

import pytest

from rabbet import Agent, Refused, load_flow, workflow
from rabbet.flow.faults import FlowFaults
from rabbet.models import register_provider
from rabbet.models.providers import PROVIDERS
from rabbet.store import open_store
from rabbet.temporal import Temporal
from tests.support.temporal import OnTemporal


@workflow
async def idle() -> None:
    pass


@pytest.fixture
def engine(project, temporal_server):
    """It has no worker."""
    return Temporal(temporal_server.address, queue=uuid.uuid4().hex, detach=True)


async def test_an_unknown_provider_is_refused_and_nothing_is_stored(project, engine, monkeypatch):
    says = "unknown provider 'opnai'.*did you mean 'openai'"
    for agent in (Agent("a", model="opnai/gpt"), Agent("a", failover=["opnai/gpt"])):
        with pytest.raises(Refused, match=says):
            await agent.run("Go", engine=engine)
    with pytest.raises(Refused, match=says):
        await idle.run(model="opnai/gpt", engine=engine)
    with pytest.raises(Refused, match="write provider/name"):
        await idle.run(model="gpt", engine=engine)

    project.agent("a", "model: opnai/gpt")
    project.flow("- { id: one, agent: a }\n- { id: two, agent: a }")
    with pytest.raises(FlowFaults, match=says) as refusal:
        await load_flow("main").run("Go", engine=engine)
    [fault] = refusal.value.faults
    assert (fault.code, fault.file[-4:], fault.line) == ("model-unavailable", "a.md", 4)

    monkeypatch.setenv("RABBET_MODEL", "opnai/gpt")
    with pytest.raises(Refused, match=says):
        await Agent("a").run("Go", engine=engine)
    assert await open_store().runs() == []


@pytest.mark.parametrize("model", ["anthropic/claude", "azure/gpt", "local/some/model"])
async def test_a_missing_key_or_address_is_left_to_the_workers(project, engine, model):
    project.flow("- { id: one, agent: a }")
    for program in (Agent("a"), load_flow("main")):
        assert (await program.run("Go", model=model, engine=engine)).status == "running"
    assert (await idle.run(model=model, engine=engine)).status == "running"


async def test_a_provider_that_only_the_workers_register_is_accepted(engine, temporal_server):
    register_provider("acme", base_url="http://127.0.0.1:1/v1")
    try:
        ready = asyncio.Event()
        async with OnTemporal(temporal_server, ready=lambda _: ready.set()) as cluster:
            await ready.wait()
    finally:
        del PROVIDERS["acme"]
    with pytest.raises(Refused, match="start one of them first"):
        await idle.run(model="acme/big", engine=engine)
    engine.queue = cluster.temporal.queue
    assert (await idle.run(model="acme/big", engine=engine)).status == "running"
