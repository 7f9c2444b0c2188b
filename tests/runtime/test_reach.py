"""The agents that a flow can come to use: delegates, those of combo's folder, and a tool's own."""

import pytest

from rabbet import load_flow
from tests.support.project import ByNode
from tests.support.server import call


def roster(request):
    [tool] = (each["function"] for each in request["tools"] if "agent" in str(each))
    return set(tool["parameters"]["properties"]["agent"]["enum"])


@pytest.mark.parametrize(
    ("body", "more", "shipped"),
    [
        ("You are a coder.", "", set()),
        ("Ask a scout.", "", {"scout"}),
        ("Give edits to `coder`.", "", {"coder"}),
        ("Lead.", "- { id: two, agent: coder }", {"coder"}),
    ],
)
async def test_a_shipped_agent_is_a_delegate_only_when_named(project, serve, body, more, shipped):
    project.agent("a", "tools: subagent", body)
    project.flow(f"- {{ id: one, agent: a }}\n{more}")
    serve(model := ByNode())
    assert (await load_flow("main").run("go")).ok
    assert roster(model.requests["one"][0]) == {"a", "b"} | shipped


async def test_what_another_agent_asked_for_is_out_of_reach(project, serve):
    project.agent("a", "tools: read, subagent")
    project.agent("b", "tools: subagent", "Give edits to `coder`.")
    project.flow("- { id: one, agent: a }\n- { id: two, agent: b }")
    serve(model := ByNode(one=[call("subagent", agent="coder", task="Do write."), "Done."]))
    assert (await load_flow("main").run("go")).ok
    assert model.asked == {"one": 2, "two": 1}
    assert "coder" in roster(model.requests["two"][0])


def test_combos_user_folder_is_a_root_after_the_project(project, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path_factory.mktemp("home")))
    project.flow("- { id: theirs, agent: a }", name="triage")
    (home / ".pi").mkdir()
    (project.path / ".rabbet").rename(home / ".pi/agent")
    assert load_flow("triage").checked.nodes[0].id == "theirs"
    project.flow("- { id: ours, agent: a }", name="triage")
    assert load_flow("triage").checked.nodes[0].id == "ours"


def test_a_plan_notes_the_tools_that_run_agents(project):
    project.tools("""
    from rabbet import Agent

    helper = Agent("helper")

    async def summary(text):
        return [chunk async for chunk in helper.stream(text)]

    @tool
    async def indirect() -> None:
        await summary("x")

    @tool
    async def given(context: Context) -> None:
        await context.deps.agent.prompt("x")

    @tool
    def plain() -> str:
        return "prompt"
    """)
    project.agent("a", "tools: given, plain")
    project.flow("""
        - { id: one, tool: indirect, timeout: 1s }
        - { id: two, tool: plain, timeout: 1s }
        - { id: three, agent: a }
    """)
    [note] = load_flow("main").plan().notes
    assert note.endswith("agents that are run by the Python of indirect, given")
