"""Facts share a commit where they can, and are on disk before any code that builds on them."""

import pytest

from rabbet import Agent, ScriptedModel, load_flow, step, tool, workflow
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


async def test_a_tool_call_of_an_agent_takes_two_commits(commits):
    model = ScriptedModel([call("look"), submit(7)])
    run = await Agent("a", model=model, tools=[look], output=int).run("Go.", run_id="one")
    assert run.output == 7
    assert commits == [["VisitBegun", "Prompted"], *[["Replied", "ToolStarted"], ["ToolEnded"]] * 2]
    assert (await on_disk())[-2:] == ["VisitDone", "Ended"]


async def test_a_reply_is_on_disk_before_anyone_is_asked_about_its_calls(refund):
    seen = []

    async def approver(call):
        seen.extend(await on_disk())
        return False

    model = ScriptedModel([call("refund", cents=5), "Sorry."])
    await Agent("a", model=model, tools=[refund]).run("Go.", run_id="one", approver=approver)
    assert "Replied" in seen


async def test_a_reply_is_kept_if_the_turn_fails_before_its_calls_start():
    class Breaking(ScriptedModel):
        async def stream(self, request):
            async for delta in super().stream(request):
                yield delta
            raise RuntimeError("after the reply")

    run = await Agent("a", model=Breaking([call("look")]), tools=[look]).run("Go.", run_id="one")
    assert not run.ok
    assert (await on_disk())[:4] == ["VisitBegun", "Prompted", "Replied", "VisitDone"]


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
