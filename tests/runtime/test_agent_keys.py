"""An agent file's `middleware`, `handoffs` and `compact`: checks, plans, reruns and evals."""

import pytest

from rabbet import FlowFaults, ScriptedModel, load_flow, rerun, workflow
from rabbet.evals import load_suite
from rabbet.models import call
from rabbet.runtime.catalogue import check_root
from tests.support import server
from tests.support.project import ByNode

SHOUT = """
    from rabbet import Middleware

    class Shout(Middleware):
        def check_output(self, output, context):
            return output.upper()
"""


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ("middleware: Shuot", "unknown-middleware", "did you mean `Shout`?"),
        ("middleware: Needy", "unknown-middleware", "own = Needy(…)"),
        ("middleware: Idle", "unknown-middleware", "must define one of"),
        ("middleware: Twin", "unknown-middleware", "both have"),
        ("middleware: Torn", "unknown-middleware", "torn.py:1"),
        ("middlewares: Shout", "unknown-key", "did you mean `middleware`?"),
        ("compact: { abve: 9 }", "unknown-key", "did you mean `above`?"),
        ("compact: { above: 1 }", "key-type", "2 or more"),
        ("compact: 5000", "key-type", "above: 100000"),
        ("max-handoffs: 0", "key-type", "1 or more"),
        ("handoffs: a\nhandoffs: a", "yaml-syntax", "line 4 and on line 5"),
        ("tools: transfer_to_a\nhandoffs: a", "handoff-conflict", "in `tools` too"),
    ],
)
def test_a_mistake_is_found_even_in_an_agent_that_is_only_handed_off_to(project, keys, code, words):
    project.tools(f"""{SHOUT}
    class Needy(Shout):
        def __init__(self, word): ...
    class Idle(Middleware): ...
    Twin = Torn = Shout()
    @tool
    def transfer_to_a() -> None: ...
    """)
    project.write(".rabbet/tools/other.py", "from own import Shout\nTwin = Shout()")
    project.write(".rabbet/tools/torn.py", "class Torn(Nothing): ...")
    project.agent("a", "handoffs: b")
    project.agent("b", keys)
    [fault], _ = check_root()
    assert fault.code == code and words in fault.message and fault.file.endswith("b.md")
    project.flow("- { id: x, agent: a }")
    with pytest.raises(FlowFaults) as refusal:
        load_flow("main")
    assert words in str(refusal.value)


@pytest.mark.parametrize("keys", ["model: nope/x", "compact: { model: nope/x }"])
async def test_every_model_on_the_way_is_checked_at_launch(project, serve, keys):
    project.agent("a", "handoffs: b")
    project.agent("b", keys)
    project.flow("- { id: x, agent: a }")
    model = serve([])
    with pytest.raises(FlowFaults, match=r"b\.md:4:.*model-unavailable"):
        await load_flow("main").run("Go")
    assert not model.requests


def test_one_that_takes_over_counts_as_a_writer_and_may_ask_for_the_sandbox(project):
    project.agent("a", "tools: []\nhandoffs: b")
    project.agent("b", "tools: [write]\nsandbox: true")
    project.flow("- { id: x, agent: a }")
    assert load_flow("main").sandbox
    project.flow("- id: p\n  parallel: { l: [{ id: x, agent: a }], r: [{ id: y, agent: a }] }")
    with pytest.raises(FlowFaults, match="copies-needed"):
        load_flow("main")


@pytest.mark.parametrize(
    ("keys", "calls"),
    [("", 6), ("handoffs: a", 12), ("middleware: Shout", 18), ("compact: true", 12)],
)
def test_a_plan_counts_them(project, keys, calls):
    project.tools(SHOUT)
    project.agent("a", "handoffs: b\nmax-steps: 3\nmax-handoffs: 3")
    project.agent("b", f"max-steps: 2\n{keys}")
    project.flow("- { id: x, agent: a }")
    assert load_flow("main").plan().model_calls == calls


async def test_the_worst_turn_makes_as_many_calls_as_the_plan_says(project):
    project.tools("""
        from rabbet import Middleware, TryAgain
        class Never(Middleware):
            def check_output(self, output, context):
                raise TryAgain("No.")
    """)
    project.agent("a", "tools: []\nhandoffs: b\nmax-steps: 1\nmax-handoffs: 3\nmiddleware: Never")
    project.agent("b", "tools: []\nhandoffs: a\nmax-steps: 1")
    project.flow("- { id: x, agent: a }")
    model = ScriptedModel(lambda sent: call(sent.tools[0].name) if sent.tools else "So.")
    flow = load_flow("main")
    assert (await flow.run("Go", model=model)).error.kind == "schema"
    assert len(model.requests) == flow.plan().model_calls == 8


@pytest.mark.parametrize(
    ("edit", "asked"),
    [
        (lambda project: project.tools(f"{SHOUT}\n    # A comment.\n    OTHER = 1"), {}),
        (lambda project: project.tools(SHOUT.replace("upper", "title")), {"x": 3}),
        (lambda project: project.agent("c", "middleware: Shout", body="Be kind."), {"x": 3}),
        (lambda project: project.agent("a", "tools: []\nhandoffs: c\ncompact: true"), {"x": 3}),
    ],
)
async def test_a_rerun_sees_an_edit(project, serve, edit, asked):
    project.tools(SHOUT)
    project.agent("a", "tools: []\nhandoffs: c")
    project.agent("c", "middleware: Shout")
    project.flow("- { id: y, agent: b }\n- { id: x, agent: a }")
    notes = project.write("notes.txt", "Notes")
    turn = [server.call("transfer_to_c"), server.call("read", path=notes.name), "Done."]
    serve(model := ByNode(x=turn))
    run = await load_flow("main").run("Go")
    assert run.output == "DONE."
    model.asked.clear()
    edit(project)
    assert (await rerun(run.id)).ok and model.asked == asked


async def test_they_work_in_a_delegate_an_eval_and_a_workflow(project):
    project.tools(SHOUT)
    project.agent("a", "tools: []\nhandoffs: c")
    project.agent("b", "tools: [subagent]")
    project.agent("c", "tools: []\nmiddleware: Shout")
    project.flow("- { id: x, agent: b }")
    turn = [call("transfer_to_c"), "quiet"]
    script = [call("subagent", agent="a", task="Go"), *turn, lambda sent: sent.messages[-1].text]
    assert (await load_flow("main").run("Go", model=ScriptedModel(script))).output == "QUIET"
    text = "name: s\nagent: a\ncases: [{ input: Go, expect: QUIET }]"
    report = await load_suite(project.write(".rabbet/evals/s.yaml", text)).run(ScriptedModel(turn))
    assert report.passed
    project.flow("- { id: x, agent: a }")
    flow = load_flow("main")

    @workflow
    async def outer(text: str) -> str:
        return (await flow.run(text)).output

    assert (await outer.run("Go", model=ScriptedModel(turn))).output == "QUIET"
