"""`thinking`, `temperature`, `max-tokens` and `mustCallTool`, and a level in a model's name."""

import pytest
from msgspec.structs import replace

from rabbet import Agent, FlowFaults, load_flow, rerun
from rabbet.flow.check import snapshot_agent
from rabbet.models import default_model_name, endpoint_model, resolve_model
from tests.support.project import ByNode
from tests.support.server import call, submit

LOOK = '''
    @tool
    def look() -> str:
        """Look."""
        return "seen"
'''


def sent(request):
    limit = request.get("max_tokens") or request.get("max_completion_tokens")
    return request.get("reasoning_effort"), request.get("temperature"), limit


@pytest.mark.parametrize(
    ("name", "model", "level"),
    [
        ("m:low", "m", "low"),
        ("m:off", "m", "none"),
        ("qwen3:8b", "qwen3:8b", None),
        ("qwen3:8b:high", "qwen3:8b", "high"),
        ("org/m:free", "org/m:free", None),
    ],
)
async def test_a_level_at_the_end_of_a_name_sets_the_reasoning(serve, name, model, level):
    server = serve(lambda request: "Yes.")
    provider = default_model_name().partition("/")[0]
    for given in (f"{provider}/{name}", endpoint_model(f"{provider}/{name}")):
        result = await Agent("a", model=given).prompt("Go.")
        assert (server.requests[-1]["model"], sent(server.requests[-1])[0]) == (model, level)
        assert result.steps[0].model == f"{provider}/{model}"


def test_ollamas_size_is_no_level():
    assert resolve_model("ollama/phi3:medium").name == "ollama/phi3:medium"
    assert resolve_model("ollama/gpt-oss:20b:medium").name == "ollama/gpt-oss:20b"


async def test_the_nearest_setting_wins_and_a_runs_level_beats_all(project, serve):
    serve(model := ByNode(handed=[call("transfer_to_a"), "Done."]))
    name = default_model_name()
    project.agent("a", "tools: []\nthinking: low\ntemperature: 0.5\nmax-tokens: 100")
    project.agent("b", f"tools: []\nthinking: low\nmodel: {name}:medium\nhandoffs: a")
    project.flow("""
        - { id: own, agent: a }
        - { id: node, agent: a, thinking: off, temperature: 0, max-tokens: 7 }
        - { id: named, agent: b }
        - { id: handed, agent: b, thinking: high, max-tokens: 9 }
    """)
    assert (await load_flow("main").run("go")).ok
    assert {node: list(map(sent, each)) for node, each in model.requests.items()} == {
        "own": [("low", 0.5, 100)],
        "node": [("none", 0, 7)],
        "named": [("medium", None, None)],
        "handed": [("high", None, 9), ("high", 0.5, 9)],
    }
    assert (await load_flow("main").run("go", model=f"{name}:minimal")).ok
    assert {sent(each[-1])[0] for each in model.requests.values()} == {"minimal"}


@pytest.mark.parametrize(
    ("node", "agent", "suffix", "reused"),
    [
        ("", "", "", ("one",)),
        ("thinking: low", "", "", ()),
        ("temperature: 0", "", "", ()),
        ("max-tokens: 9", "", "", ()),
        ("", "thinking: low", "", ()),
        ("", "mustCallTool: true", "", ()),
        ("", "", ":low", ()),
    ],
)
async def test_a_rerun_sees_an_edit(project, serve, node, agent, suffix, reused):
    serve(ByNode())
    project.tools(LOOK)
    project.agent("a", "tools: look")
    project.flow("- { id: one, agent: a }")
    first = await load_flow("main").run("go")
    project.agent("a", f"tools: look\n{agent}")
    project.flow(f"- {{ id: one, agent: a, {node} }}")
    assert (await rerun(first.id, model=default_model_name() + suffix)).reused == reused


@pytest.mark.parametrize(
    ("node", "agent", "words"),
    [
        ("thinking: hard", "", "`high`"),
        ("thinking: true", "", "a number of tokens"),
        ("temperature: -1", "", "0 or more"),
        ("max-tokens: 0", "", "1 or more"),
        ("", "thinking: [low]", "`high`"),
        ("", "mustCallTool: yes", "`true` or `false`"),
        ("", "mustCallTool: true\ntools: [submit]", "no tool to call"),
    ],
)
def test_a_bad_value_is_a_fault(project, node, agent, words):
    project.agent("a", agent)
    project.flow(f"- {{ id: one, agent: a, {node} }}")
    with pytest.raises(FlowFaults, match=f"key-type.*{words}"):
        load_flow("main")


def test_a_run_saved_before_these_keys_still_ignores_them(project):
    project.agent("a", "thinking: high\nmustCallTool: true")
    project.flow("- { id: one, agent: a }")
    spec = snapshot_agent(replace(load_flow("main").snapshot, format=2), "a")
    assert (spec.thinking, spec.must_call_tool) == (None, False)


@pytest.mark.parametrize(
    ("keys", "replies", "kind"),
    [
        ("", ["Guess."], "no-tool"),
        ("output: { n: integer }", [submit({"n": 1})], "no-tool"),
        ("", [call("lost"), "Guess."], "no-tool"),
        ("", [call("look"), "Seen."], None),
        ("retry: 1", ["Guess.", "Guess."], "no-tool"),
        ("retry: 1", ["Guess.", call("look"), "Seen."], None),
        ("retry: 1, output: { n: integer }", [call("look"), "Text.", submit({"n": 1})], None),
    ],
)
async def test_an_answer_with_no_tool_call_fails(project, serve, keys, replies, kind):
    project.tools(LOOK)
    project.agent("a", "tools: look\nmustCallTool: true")
    # The call that the first node makes, in the same conversation, does not count for the second.
    project.flow(f"""
        - {{ id: first, agent: a, memory: flow }}
        - {{ id: one, agent: a, memory: flow, {keys} }}
    """)
    serve(model := ByNode(first=[call("look"), "Seen."], one=replies))
    run = await load_flow("main").run("go")
    assert (run.error and run.error.kind, model.asked["one"]) == (kind, len(replies))
    if keys == "retry: 1":
        assert "failed (no-tool): a must call one of its tools" in model.prompts("one")[1]
