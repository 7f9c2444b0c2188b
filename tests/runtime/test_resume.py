"""Going on in mid-turn, with all that the turn held."""

import asyncio
import json
import sys

import pytest

from rabbet import load_flow, resume
from rabbet.agent.facts import ToolEnded
from rabbet.runtime import Refused, answer
from rabbet.store import Store, StoreError
from tests.support import wires
from tests.support.mcp_server import SHOP_ARGS
from tests.support.project import ByNode
from tests.support.server import call, calls, delayed, silent

PAY = '''
    @tool(needs_approval=True)
    def pay() -> str:
        """Pay."""
        with open("paid", "a") as file:
            file.write("x")
        return "paid"
'''


@pytest.fixture(autouse=True)
def files(project):
    project.tools(PAY)
    project.agent("a", "tools: [pay]")
    project.flow("- { id: one, agent: a }")


async def test_an_approved_tool_runs_once_though_the_store_then_fails(project, serve, monkeypatch):
    append, failures = Store.append, [StoreError("the disk is full;")]

    async def failing_once(self, run, facts, lease):
        if failures and isinstance(facts[-1], ToolEnded):
            raise failures.pop()
        await append(self, run, facts, lease)

    monkeypatch.setattr(Store, "append", failing_once)
    server = serve([call("pay"), "Done."])
    run = await load_flow("main").run("go", approver=lambda _: True)
    assert (run.status, "disk is full" in run.error.message) == ("interrupted", True)
    assert ((await resume(run.id)).output, project.read("paid")) == ("Done.", "x")
    roles = [message["role"] for message in server.requests[1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool"]


@pytest.mark.parametrize("provider", wires.PROVIDERS)
async def test_a_signature_comes_back_after_a_resume(serve, monkeypatch, provider):
    signed = wires.reply(provider, calls=[("c1", "pay", {})], signed=True)
    server = serve([signed, wires.reply(provider, "Done.")])
    for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, server.origin)
    run = await load_flow("main").run("go", model=f"{provider}/test", ask="park")
    assert (await answer(run.id, "yes")).output == "Done."
    assert wires.SIGNATURE in json.dumps(server.requests[1])


async def test_a_delegate_goes_on_where_it_waited(project, serve):
    project.agent("b", "tools: [subagent]")
    project.flow("- { id: one, agent: b }")
    server = serve([call("subagent", agent="a", task="Pay."), call("pay"), "Paid.", "Done."])
    run = await load_flow("main").run("go", ask="park")
    assert [(wait.visit, wait.tool) for wait in run.waiting] == [("one", "pay")]
    run = await answer(run.id, "yes")
    assert (run.output, run.tokens.total, project.read("paid")) == ("Done.", 60, "x")
    assert server.requests[3]["messages"][-1]["content"] == "Paid."


@pytest.mark.parametrize("approve", ["add", "ad"])
async def test_an_agent_files_approve_covers_its_servers_tools(project, serve, approve):
    shop = json.dumps({"command": sys.executable, "args": SHOP_ARGS})
    project.agent("a", f"tools: []\napprove: [{approve}]\nmcp: {{ shop: {shop} }}")
    server = serve([call("add", a=1, b=2), "Done."])
    run = await load_flow("main").run("go", ask="park")
    if approve == "ad":
        assert (run.error.kind, server.requests) == ("unavailable", [])
    else:
        assert (await answer(run.id, "yes")).output == "Done."
        assert "3" in server.requests[1]["messages"][-1]["content"]


async def test_delegates_that_wait_at_once_are_shown_and_answered_one_by_one(project, serve):
    project.agent("a", "tools: [write]\napprove: [write]")
    project.agent("b", "tools: [subagent]")
    project.flow("- { id: one, agent: b }")

    def reply(request):
        if request["messages"][-1]["role"] == "tool":
            return "Done."
        if (task := request["messages"][-1]["content"]) in ("slow", "quick"):
            return delayed(0.2 * (task == "slow"), call("write", path=task, content="x"))
        return calls(*(("subagent", {"agent": "a", "task": task}) for task in ("slow", "quick")))

    serve(reply)
    run = await load_flow("main").run("go", ask="park")
    first = run.waiting[0].args["path"]
    run = await answer(run.id, "yes")
    [second] = [wait.args["path"] for wait in run.waiting]
    assert (await answer(run.id, "no")).ok
    assert (project.read(first), project.read(second), first != second) == ("x", "", True)


async def test_an_answer_after_the_timeout_is_refused(project):
    project.flow("- { id: q, ask: Sure?, confirm: true, default: false, timeout: 0.5s }")
    run = await load_flow("main").run("go", ask="park")
    await asyncio.sleep(0.5)
    with pytest.raises(Refused, match=r"timed out|not waiting"):
        await answer(run.id, "yes")
    assert (await resume(run.id)).output == {"yes": False}


async def test_a_run_whose_tree_is_gone_is_not_resumed(project, serve, tmp_path):
    project.agent("a", "tools: [write]")
    project.flow("- { id: q, ask: Well? }\n- { id: one, agent: a }")
    serve([])
    (tree := tmp_path / "tree").mkdir()
    run = await load_flow("main").run("go", ask="park", tree=tree)
    tree.rmdir()
    with pytest.raises(Refused, match=r"answer is recorded.*is gone"):
        await answer(run.id, "Fine.")


async def test_a_resume_says_that_a_tool_has_changed(project, serve):
    serve([call("pay"), "Done."])
    run = await load_flow("main").run("go", ask="park")
    project.tools(PAY.replace('"x"', '"y"'))
    assert "since the launch: pay." in (await answer(run.id, "yes")).notes[0]


async def test_a_visit_that_a_budget_held_back_sees_the_ledger_as_it_then_is(project, serve):
    review = "[{ id: %s, agent: b, memory: flow, verdict: round }]"
    both = f"{{ id: both, parallel: {{ l: {review % 'first'}, r: {review % 'second'} }} }}"
    project.flow(f"- {{ id: round, loop: 'true', max: 1, ledger: round, do: [{both}] }}")
    raising = call("verdict", approved=False, raised=["Add tests"])
    serve(model := ByNode(first=raising, second=call("verdict", approved=True)))
    run = await load_flow("main").run("go", max_tokens=0)
    assert (await resume(run.id, max_tokens=100)).ok
    assert "Add tests" in model.prompts("second")[0]


async def test_a_turns_clock_stands_still_for_a_person_and_its_timeout_is_told(project, serve):
    project.flow("- { id: one, agent: a, timeout: 2s }")
    serve([call("pay"), silent()])
    events = []

    async def slowly(_):
        await asyncio.sleep(2.1)
        return True

    await load_flow("main").run("go", approver=slowly, observer=events.append)
    [failed] = [event for event in events if event.kind == "agent.failed"]
    assert (project.read("paid"), failed.error_kind) == ("x", "timeout")


async def test_an_answer_that_only_one_visit_can_take_is_for_that_one(project):
    branches = "l: [{ id: q, ask: A?, confirm: true }], r: [{ id: p, ask: B?, options: [x, z] }]"
    project.flow(f"- {{ id: both, parallel: {{ {branches} }} }}")
    run = await load_flow("main").run("go", ask="park")
    assert [wait.visit for wait in (await answer(run.id, "z")).waiting] == ["both/l/q"]
