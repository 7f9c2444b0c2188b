"""Workers wake parked runs, with no client present."""

import asyncio
import time

import pytest

from rabbet import Agent, Runtime, ask, step, workflow
from rabbet.durable import waits
from rabbet.durable.facts import Resumed
from rabbet.models import call
from rabbet.store import open_store
from rabbet.temporal.worker import timers
from tests.support.scripts import calling, until
from tests.support.temporal import OnTemporal


@pytest.fixture(autouse=True)
def quick(project, monkeypatch):
    """Every sleep parks, and the workers look often enough to race each other."""
    monkeypatch.setattr(waits, "LONGEST_SLEEP", 0)
    monkeypatch.setattr(timers, "SEARCH_SECONDS", 0.01)
    monkeypatch.setattr(timers, "HEAD_START_SECONDS", 0)


async def resumes(run):
    return len(await open_store().read_kinds(run, [Resumed]))


async def until_done(run):
    async def is_done():
        return (await open_store().summary(run)).status == "done"

    await until(is_done)


async def test_three_workers_wake_a_run_once_for_each_deadline(project, temporal_server):
    made = []

    def note(text: str) -> None:
        made.append(text)

    @workflow
    async def main() -> None:
        await asyncio.sleep(1.5)
        await step(note, await ask("Name?", default="nobody", timeout=1))

    project.flow("- { id: q, ask: Sure?, confirm: true, default: true, timeout: 1s }")
    async with OnTemporal(temporal_server, workers=3) as cluster:
        cluster.temporal.detach = True
        runs = [await main.run(ask="park", engine=cluster.temporal), await cluster.run(ask="park")]
        for run in runs:
            await until_done(run.id)
    assert made == ["nobody"]
    for run in runs:
        facts = [entry.fact for entry in await open_store().read_keys(run.id, [""])]
        parks = sum(getattr(fact, "status", "") == "waiting" for fact in facts)
        assert await resumes(run.id) == parks <= (2 if run is runs[0] else 1)


async def test_a_timer_in_a_workflow_that_an_agent_calls_is_woken(temporal_server):
    @workflow
    async def later() -> str:
        """Wait."""
        await asyncio.sleep(0.5)
        return "woken"

    agent = Agent("a", model=calling(call("later")), tools=[later])
    async with OnTemporal(temporal_server) as cluster:
        cluster.temporal.detach = True
        run = await agent.run("Go", engine=cluster.temporal)
        await until_done(run.id)
        assert (await cluster.resume(run.id)).output == "woken"


async def test_a_due_run_is_left_to_the_workers_of_its_queue(temporal_server, monkeypatch):
    @workflow
    async def main(_: str) -> str:
        await asyncio.sleep(3600)
        return "woken"

    own = OnTemporal(temporal_server)
    async with own:
        remote, local = await main.run("", engine=own.temporal), await main.run("")
    assert remote.status == local.status == "waiting"
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3601)

    # Each of these searches the store while both runs are due, since it wakes one of its own.
    async with OnTemporal(temporal_server) as other:
        other.temporal.detach = True
        theirs = await main.run("", engine=other.temporal)
        await until(lambda: open_store().waits(theirs.id, timers=True))
        monkeypatch.setattr(time, "time", lambda: now() + 7300)
        await until_done(theirs.id)
    assert await resumes(local.id) == await resumes(remote.id) == 0
    async with Runtime([main]):
        await until_done(local.id)
    assert await resumes(remote.id) == 0

    async with own:
        await until_done(remote.id)
    assert await resumes(remote.id) == 1
