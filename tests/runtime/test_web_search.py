"""`web_search` in agent files, and citations in the store."""

import pytest

from rabbet import Agent, FlowFaults, WebSearch, answer, load_flow
from rabbet.store import open_store
from tests.support import wires
from tests.support.searches import URL, searched
from tests.support.server import call

MODEL = "anthropic/claude-sonnet-4-5"
OWN_TOOL = '''
    @tool
    def web_search() -> str:
        """Search our own pages."""
        return "ours"
'''


@pytest.fixture
def claude(serve, monkeypatch):
    def start(script):
        server = serve(script)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
        return server

    return start


async def test_a_resumed_flow_keeps_its_search_its_citations_and_its_fees(project, claude):
    project.agent("a", "tools: [web_search, ls]\napprove: [ls]")
    project.flow("- { id: one, agent: a }")
    server = claude([searched("anthropic", call="ls"), wires.reply("anthropic", "Done.")])
    parked = await load_flow("main").run("go", model=MODEL, ask="park")
    run = await answer(parked.id, "yes")
    assert (run.output, run.cost) == ("Done.", pytest.approx(0.02, abs=0.001))
    assert [each["tools"][-1]["type"] for each in server.requests] == ["web_search_20250305"] * 2
    assert b"opaque" in server.payloads[1]
    (turn,) = (await open_store().trace(run.id)).by_path["one"].turns
    assert [each.url for each in turn.citations] == [URL]


async def test_a_stored_conversation_has_its_citations(claude):
    claude([searched("anthropic")])
    await Agent("a", model=MODEL, tools=[WebSearch()]).run("Go.", conversation="c")
    _, reply = await open_store().conversations.load("c")
    assert [(each.url, reply.text[each.start : each.end]) for each in reply.citations] == [
        (URL, "sunny")
    ]


@pytest.mark.parametrize("is_delegate", [False, True])
async def test_a_python_tool_of_that_name_comes_first(project, serve, is_delegate):
    project.tools(OWN_TOOL)
    project.agent("a", "tools: [web_search]")
    project.agent("b", "tools: [subagent]")
    project.flow("- { id: one, agent: %s }" % ("b" if is_delegate else "a"))
    delegating = [call("subagent", agent="a", task="Look.")] * is_delegate
    server = serve([*delegating, call("web_search"), "Done.", "Done."])
    assert (await load_flow("main").run("go")).ok
    assert server.requests[1 + is_delegate]["messages"][-1]["content"] == "ours"


def test_the_providers_search_cannot_be_under_approve(project):
    project.agent("a", "tools: [web_search]\napprove: [web_search]")
    project.flow("- { id: one, agent: a }")
    with pytest.raises(FlowFaults, match="cannot wait for a yes"):
        load_flow("main")
