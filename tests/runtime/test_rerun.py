import pytest

from rabbet import load_flow
from rabbet.runtime import Refused, answer, rerun
from tests.support.project import ByNode
from tests.support.repos import Repo
from tests.support.server import call, submit

DEBATE = """
    - id: round
      loop: "false"
      max: 2
      on-fail: continue
      do:
        - { id: pro, agent: a, memory: round, reads: [input] }
        - { id: con, agent: b, reads: [pro] }
    - { id: aside, agent: b, reads: [input] }
    - { id: judge, agent: b, reads: [round.output.last] }
"""


@pytest.fixture
def model(serve):
    serve(made := ByNode())
    return made


async def first_run(model, **options):
    run = await load_flow("main").run("go", **options)
    assert run.ok, run.error
    model.asked.clear()
    return run


async def test_editing_the_judge_pays_for_the_judge_alone(project, model):
    project.flow(DEBATE)
    run = await first_run(model)
    project.flow(DEBATE, judge=" Be stern.")
    again = await rerun(run.id)
    assert (again.ok, again.id != run.id, model.asked) == (True, True, {"judge": 1})
    assert (len(again.reused), again.saved.tokens.total, again.tokens.total) == (5, 75, 15)
    third = await rerun(again.id)
    assert (third.tokens.total, third.saved.tokens.total, third.output) == (0, 90, "judge")


async def test_another_agent_file_or_model_is_not_reused(project, model):
    project.flow(DEBATE)
    run = await first_run(model)
    project.agent("a", body="Be bold.")
    await rerun(run.id)
    assert model.asked == {"pro": 2}
    assert (await rerun(run.id, model="openai-chat/other")).reused == ()


@pytest.mark.parametrize(
    ("start", "asked"),
    [
        ("round#2/con", {"con": 1, "judge": 1}),
        ("round#1/pro", {"pro": 2, "con": 2, "judge": 1}),
        ("round/con", {"con": 2, "judge": 1}),
        ("round#2", {"pro": 1, "con": 1, "judge": 1}),
        ("aside", {"aside": 1}),
    ],
)
async def test_from_forces_a_visit_and_what_depends_on_it(project, model, start, asked):
    project.flow(DEBATE)
    await rerun((await first_run(model)).id, start=start)
    assert model.asked == asked


async def test_a_visit_made_anew_has_its_reused_conversation(project, model):
    project.flow(DEBATE)
    await rerun((await first_run(model)).id, start="round#2/pro")
    assert model.requests["pro"][-1]["messages"] == model.requests["pro"][1]["messages"]


async def test_an_unknown_start_is_refused(project, model):
    project.flow(DEBATE)
    with pytest.raises(Refused, match="did you mean judge"):
        await rerun((await first_run(model)).id, start="jugde")


async def test_a_visit_that_needed_a_retry_is_reused_whole(project, model):
    project.flow("- { id: one, agent: a, output: integer, retry: 1 }")
    model.replies["one"] = ["Prose.", submit(3)]
    again = await rerun((await first_run(model)).id)
    assert (again.output, again.saved.tokens.total, model.asked) == (3, 30, {})


async def test_items_that_moved_are_reused(project, model):
    nodes = "- { id: each, map: [%s], do: [{ id: one, agent: a, reads: [item] }] }"
    project.flow(nodes % "x, y")
    run = await first_run(model)
    project.flow(nodes % "new, x, y")
    assert (await rerun(run.id)).reused == ("each[2]/one", "each[3]/one")


async def test_tools_and_answers_are_reused_until_they_change(project, model):
    source = '''
        @tool
        def stamp() -> int:
            """Count the calls."""
            with open("calls", "a") as file:
                return file.write("%s")

        @tool
        def other() -> int:
            """Unrelated."""
            return %s
    '''
    project.tools(source % ("x", 1))
    project.flow("- { id: one, tool: stamp }\n- { id: q, ask: Why? }")
    run = await first_run(model, ask=lambda _: "Because.")
    project.tools(source % ("x", 22))
    assert ((await rerun(run.id, ask="park")).output, project.read("calls")) == ("Because.", "x")
    project.tools(source % ("yy", 22))
    assert (await rerun(run.id, ask="park")).reused == ("q",)


async def test_a_rerun_that_parks_goes_on_reusing(project, model):
    project.flow("- { id: one, agent: a }")
    run = await first_run(model)
    project.flow("- { id: q, ask: Why? }\n- { id: one, agent: a }")
    parked = await rerun(run.id, ask="park")
    assert ((await answer(parked.id, "So.")).reused, model.asked) == (("one",), {})


async def test_readers_are_reused_on_the_same_tree_and_writers_never(project, model):
    Repo(project.path, {}, commit=False)
    project.write("notes", "old")
    project.write("made", "same")
    project.agent("a", "tools: [read, write]")
    project.flow("- { id: look, agent: a }\n- { id: make, agent: a }")

    def using(first):
        return lambda request: first if len(request["messages"]) == 2 else "Done."

    model.replies["look"] = using(call("read", path="notes"))
    model.replies["make"] = using(call("write", path="made", content="same"))
    run = await first_run(model)
    assert (await rerun(run.id)).reused == ("look",)
    project.write("notes", "new")
    assert (await rerun(run.id)).reused == ()


async def test_a_tool_that_asks_for_the_tree_is_not_reused(project, model):
    project.tools("""
        @tool
        def look(context: Context) -> str:
            return (context.tree / "notes").read_text()
    """)
    project.flow("- { id: q, ask: Why? }\n- { id: one, tool: look }")
    project.write("notes", "old")
    run = await first_run(model, ask=lambda _: "Because.")
    project.write("notes", "new")
    again = await rerun(run.id)
    assert (again.reused, again.output) == (("q",), "new")


@pytest.mark.parametrize("in_git", [True, False])
async def test_a_reader_outlives_an_edited_flow_but_not_an_ignored_file(project, model, in_git):
    if in_git:
        Repo(project.path, {".gitignore": "notes.log"}, commit=False)
    project.write("notes.log", "old")
    project.agent("a", "tools: [read]")
    nodes = "- { id: look, agent: a }\n- { id: judge, agent: b }"
    project.flow(nodes)
    model.replies["look"] = [call("read", path="notes.log"), "Done."]
    run = await first_run(model)
    project.flow(nodes, judge=" Be stern.")
    assert (await rerun(run.id)).reused == ("look",)
    project.write("notes.log", "new")
    assert (await rerun(run.id)).reused == ()


async def test_an_answer_follows_its_item(project, model):
    nodes = "- { id: each, map: [%s], do: [{ id: q, ask: Name? }] }"
    project.flow(nodes % "u, v")
    answers = ["for v", "for u"]
    run = await first_run(model, ask=lambda _: answers.pop())
    project.flow(nodes % "v, u")
    assert [entry["output"] for entry in (await rerun(run.id)).output] == ["for v", "for u"]
