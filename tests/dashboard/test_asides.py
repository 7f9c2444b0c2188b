"""Hand-offs, summaries and blocks, on a run's page and in `rabbet show`."""

from contextlib import suppress

import pytest

from rabbet import Agent, AgentError, Blocked, Compact, Middleware, ScriptedModel, load_flow, record
from rabbet.cli.render.traces import trace_dict, trace_text
from rabbet.models import call
from rabbet.runtime.perform.team import Team
from rabbet.store import open_store
from tests.dashboard.test_pages import text_of
from tests.support import server


async def show(run):
    return trace_text(await open_store().trace(run), whole=False)


async def as_json(run):
    return trace_dict(await open_store().trace(run))


async def test_a_hand_off_and_a_summary_with_its_cost(site, serve):
    usage = {"prompt_tokens": 700, "completion_tokens": 20, "cost": 0.25}
    serve([server.text("The <b>gist</b>.", usage=usage)] * 2)  # It is written in two pieces.
    billing = Agent("billing", "Count.", model=ScriptedModel(["Long. " * 800, "Paid."], "big"))
    front = Agent(
        "front",
        model=ScriptedModel([call("transfer_to_billing")], "small"),
        handoffs=[billing],
        compact=Compact(above=900, model="openai-chat/mini"),
    )
    first, second = [(await front.run("Pay", conversation="c")).id for _ in range(2)]

    lines = [line.partition(",")[0] for line in (await show(first)).splitlines()]
    assert [line for line in lines if line.startswith(("step", "handed"))] == [
        "step 1: front on scripted/small",
        "handed off to billing",
        "step 2: billing on scripted/big",
    ]
    page = text_of(await site.get(f"/runs/{first}"))
    assert "Step 1 front ·" in page and "Step 2 billing ·" in page
    assert "Handed off to billing on scripted/big Instructions Count." in page

    assert "summary (openai-chat/mini, 720 tokens, $0.25): The <b>gist</b>." in await show(second)
    [turn] = (await as_json(second))["visits"][0]["turns"]
    assert [step["agent"] for step in turn["steps"]] == ["billing"]
    assert [(each["kind"], each.get("cost")) for each in turn["asides"]] == [
        ("handoff", None),
        ("summary", 0.25),
        ("summary", 0.25),
    ]
    page = text_of(await site.get(f"/runs/{second}"))
    assert "messages openai-chat/mini · 720 tokens · $0.25 Summary The <b>gist</b>." in page


@pytest.mark.parametrize("is_durable", [True, False])
@pytest.mark.parametrize(
    ("method", "owner", "part"),
    [
        ("check_input", 0, "input"),
        ("check_input", 1, "input"),
        ("wrap_tool", 0, "tool call"),
        ("check_output", 1, "output"),
    ],
)
async def test_what_was_blocked_is_named(site, is_durable, method, owner, part):
    async def refuse(*_):
        raise Blocked("Not <i>that</i>.")

    guards = {owner: [type("Guard", (Middleware,), {method: refuse})()]}
    other = Agent("other", middleware=guards.get(1, ()))
    model = ScriptedModel([call("transfer_to_other"), "So."])
    agent = Agent("front", model=model, handoffs=[other], middleware=guards.get(0, ()))
    if is_durable:
        await agent.run("Go", run_id="r1")
    else:
        with record(), suppress(AgentError):
            await agent.prompt("Go", run_id="r1")
    assert f"blocked {part}: Not <i>that</i>." in await show("r1")
    assert f"Blocked {part} Not <i>that</i>." in text_of(await site.get("/runs/r1"))


async def test_a_guards_cost_is_in_its_visit_whether_or_not_it_blocks(project, serve):
    project.tools("""
        from rabbet import Agent, Blocked, Middleware
        class Guard(Middleware):
            async def check_input(self, text, context):
                if (await Agent("guard").prompt(text)).output == "No.":
                    raise Blocked("Off topic.")
    """)
    project.agent("a", "middleware: Guard")
    project.flow("- { id: x, agent: a }")
    flow = load_flow("main")
    serve(["No.", "Yes.", "Done."] * 2)
    for program in (flow, Team(flow.snapshot).agent("a")):
        for tokens, blocked in ((15, "input"), (30, None)):
            run = await program.run("Go")
            [visit] = (await open_store().trace(run.id)).visits
            assert (run.tokens.total, visit.spend.tokens.total) == (tokens, tokens)
            assert (await as_json(run.id))["visits"][0].get("blocked") == blocked
        assert "a middleware asked a model (openai-chat/test, 15 tokens" in await show(run.id)


async def test_a_value_a_skipped_block_and_a_caught_failure(site, project):
    project.flow("""
        - { id: sum, value: "'<b>' + string(size(input) * 617)" }
        - { id: never, when: "!sum.ok", map: [x], do: [{ id: inner, agent: a }] }
        - { id: lost, value: 1 / 0, on-fail: continue }
    """)
    run = await load_flow("main").run("go")
    page = text_of(await site.get(f"/runs/{run.id}?visit=sum"))
    assert "Output <b>1234" in page and "1 visit failed" in page
    assert "1 item, when !sum.ok" in page and "inner" not in page
