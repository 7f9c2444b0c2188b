"""The order of a conversation's messages on Temporal."""

import asyncio
import uuid

import pytest

import rabbet
from rabbet import Agent, ScriptedModel
from rabbet.store import open_store
from rabbet.temporal import Temporal
from tests.support.scripts import until
from tests.support.temporal import OnTemporal


@pytest.fixture
def heard():
    return []


@pytest.fixture
def agent(project, heard):
    def reply(request):
        heard.append(request.messages[-1].text)
        return "Yes."

    return Agent("a", model=ScriptedModel(reply))


async def test_messages_run_in_the_order_they_were_started(temporal_server, agent, heard):
    """They queue while no worker is up, and then the workers have one slot each."""
    cluster, texts = OnTemporal(temporal_server, workers=2, concurrency=1), list("abcde")
    runs = asyncio.gather(
        *(agent.run(text, conversation="c", engine=cluster.temporal) for text in texts)
    )

    async def are_stored():
        return len(await open_store().runs()) == len(texts)

    await until(are_stored)
    async with cluster, asyncio.timeout(60):
        assert all(run.ok for run in await runs)
    assert heard == texts


async def test_a_queued_message_can_be_stopped_and_a_lost_one_holds_up_nobody(
    temporal_server, agent, heard
):
    unserved = Temporal(temporal_server.address, queue=uuid.uuid4().hex, detach=True)
    first = await agent.run("first", conversation="c", engine=unserved)
    async with OnTemporal(temporal_server) as cluster:
        on = {"conversation": "c", "engine": cluster.temporal}
        second = asyncio.create_task(agent.run("second", run_id=(id := uuid.uuid4().hex), **on))
        third = asyncio.create_task(agent.run("third", **on))
        await until(lambda: open_store().runs(text="third"))
        await rabbet.stop(id)
        assert ((await second).status, heard) == ("stopped", [])
        client = await unserved.connect(open_store())
        await client.get_workflow_handle(first.id).terminate()
        assert (await third).ok and heard == ["third"]
