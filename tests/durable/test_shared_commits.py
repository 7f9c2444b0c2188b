"""Facts share a commit where they can, and are on disk before any code that builds on them."""

import asyncio

import pytest

from rabbet import Agent, ScriptedModel, load_flow, resume, step, tool, workflow
from rabbet.durable.facts import ToolStarted
from rabbet.events import VisitEnded
from rabbet.models import call, submit
from rabbet.store import Store, open_store
from rabbet.store.facts import Launched


@pytest.fixture
def commits(monkeypatch):
    """The kinds of fact in each write between a run's launch and its end."""
    seen, append = [], Store.append

    async def noting(store, run, facts, lease):
        seen.append([type(fact).__name__ for fact in facts])
        await append(store, run, facts, lease)

    monkeypatch.setattr(Store, "append", noting)
    return seen


async def on_disk(run="one"):
    facts = (entry.fact for entry in await open_store().read(run))
    return [type(fact).__name__ for fact in facts if not isinstance(fact, Launched)]


async def look() -> list[str]:
    """What another process would find in the journal."""
    return await on_disk()


async def test_a_reply_is_on_disk_before_any_more_of_the_models_code_runs(commits):
    seen = []

    class Logging(ScriptedModel):
        async def stream(self, request):
            async for delta in super().stream(request):
                yield delta
            seen.append((await on_disk())[-1])

    model = Logging([call("look"), submit(7)])
    run = await Agent("a", model=model, tools=[look], output=int).run("Go.", run_id="one")
    assert (run.output, seen) == (7, ["Replied", "Replied"])
    assert commits == [
        ["VisitBegun", "Prompted"],
        *[["Replied"], ["ToolStarted"], ["ToolEnded"]] * 2,
    ]
    assert (await on_disk())[-2:] == ["VisitDone", "Ended"]


async def test_an_observer_hears_only_of_what_is_on_disk(commits):
    @workflow
    async def once() -> None:
        await step(look)

    heard = []
    await once.run(run_id="one", observer=lambda event: heard.append((event, commits[-1:])))
    assert [last for event, last in heard if isinstance(event, VisitEnded)] == [[["VisitDone"]]]


async def test_a_call_that_is_cancelled_while_its_start_is_written_is_not_in_doubt(monkeypatch):
    append, made = Store.append, []

    async def cancelling(store, run, facts, lease):
        await append(store, run, facts, lease)
        if any(isinstance(fact, ToolStarted) for fact in facts) and not running.cancelling():
            running.cancel()
            await asyncio.Event().wait()

    @workflow
    async def once() -> None:
        await step(lambda: made.append(1))

    monkeypatch.setattr(Store, "append", cancelling)
    running = asyncio.create_task(once.run(run_id="one"))
    await asyncio.wait([running])
    assert not made
    assert ((await resume("one", program=once)).status, made) == ("done", [1])


async def test_a_step_takes_two_commits_and_finds_all_before_it_on_disk(commits):
    @workflow
    async def twice() -> list[str]:
        await step(look)
        return await step(look)

    begun = ["VisitBegun", "ToolStarted"]
    assert (await twice.run(run_id="one")).output == [*begun, "ToolEnded", "VisitDone", *begun]
    assert commits == [begun, ["ToolEnded"], ["VisitDone", *begun], ["ToolEnded"]]


async def test_an_idempotent_step_finds_all_before_it_on_disk_too():
    @workflow
    async def mixed() -> list[str]:
        await step(look)
        return await step(tool(idempotent=True)(look))

    assert (await mixed.run(run_id="one")).output[-2:] == ["VisitDone", "VisitBegun"]


async def test_a_result_that_only_the_outcome_holds_is_not_left_waiting(project, commits):
    project.tools('''
        @tool(idempotent=True)
        def count() -> int:
            """Count."""
            return 1

        @tool
        def pay() -> int:
            """Pay."""
            return 2
    ''')
    project.flow("- { id: one, tool: count }\n- { id: two, tool: pay }")
    assert (await load_flow("main").run("go")).output == 2
    assert commits == [["VisitBegun"], ["VisitDone", "VisitBegun"], ["ToolStarted"], ["ToolEnded"]]
