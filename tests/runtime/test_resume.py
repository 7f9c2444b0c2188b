"""Going on in mid-turn, with all that the turn held."""

import json
import sys

import pytest

from rabbet import load_flow, resume
from rabbet.agent.facts import ToolEnded
from rabbet.runtime import answer
from rabbet.store import Store, StoreError
from tests.support import wires
from tests.support.mcp_server import SHOP_ARGS
from tests.support.server import call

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
