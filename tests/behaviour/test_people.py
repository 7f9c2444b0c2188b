"""Questions, answers, stops, and going on after a failure."""

import asyncio

import pytest

from rabbet import FlowFaults
from rabbet.runtime import Refused
from tests.support.project import ByNode, user_texts, wait_until
from tests.support.server import error, silent, submit

OPTIONS = "options: [red, { label: blue, description: Calm }]"


@pytest.mark.parametrize(
    ("form", "answer", "output"),
    [
        (OPTIONS, "Blue", {"answered": True, "answer": "blue"}),
        (f"{OPTIONS}, enough: Stop", "Stop", {"answered": False}),
        ("confirm: true", "no", {"yes": False}),
        ("reads: [input]", "teal", "teal"),
    ],
)
async def test_a_parked_question_takes_one_answer(project, engine, form, answer, output):
    project.flow(f"- {{ id: q, ask: Which?, {form} }}")
    run = await engine.run(ask="park")
    assert (run.ok, run.to_dict()["waiting"][0]["question"]) == (False, "Which?")
    assert (await engine.answer(run.id[:8], answer)).output == output
    with pytest.raises(Refused, match="not waiting"):
        await engine.answer(run.id, answer)


async def test_a_wrong_answer_is_refused_and_the_question_stays(project, engine):
    project.flow(f"- {{ id: q, ask: Which?, {OPTIONS} }}")
    run = await engine.run(ask="park")
    with pytest.raises(Refused, match="one of 'red', 'blue'"):
        await engine.answer(run.id, "teal")
    assert (await engine.answer(run.id, "red")).ok


@pytest.mark.parametrize(("answer", "custom"), [("red", False), ("teal", True)])
async def test_a_question_that_an_agent_wrote(project, serve, engine, answer, custom):
    project.flow("- { id: pose, agent: a, output: Question }\n- { id: q, ask-from: pose }")
    serve([submit({"question": "Which?", "options": [{"label": "red"}, {"label": "blue"}]})])
    run = await engine.run(ask=lambda question: question.question == "Which?" and answer)
    assert run.output == {"answered": True, "answer": answer, "custom": custom}


@pytest.mark.parametrize(
    ("form", "output"),
    [
        (f"{OPTIONS}, default: blue, enough: Stop", {"answered": True, "answer": "blue"}),
        (f"{OPTIONS}, enough: Stop", {"answered": False}),
        ("confirm: true, default: false", {"yes": False}),
        ('default: ""', ""),
    ],
)
async def test_with_nobody_there(project, engine, form, output):
    project.flow(f"- {{ id: q, ask: Which?, {form} }}")
    assert (await engine.run()).output == output


async def test_a_question_that_nobody_could_answer_is_a_fault_at_launch(project, engine):
    project.flow("- { id: q, ask: Which? }")
    with pytest.raises(FlowFaults, match="unattended-ask"):
        await engine.run()


async def test_a_question_times_out(project, engine):
    project.flow("""
        - { id: soft, ask: Sure?, confirm: true, default: true, timeout: 1s }
        - { id: hard, ask: Why?, timeout: 1s }
    """)

    async def never(_):
        await asyncio.Event().wait()

    run = await engine.run(ask=never)
    assert (run.error.kind, run.path) == ("timeout", "hard")


async def test_declining_stops_the_run_whatever_on_fail_says(project, engine):
    project.flow("- { id: q, ask: Which?, on-fail: continue }")
    run = await engine.run(ask=lambda _: None)
    assert (run.status, run.error.kind, run.path) == ("stopped", "stopped", "q")


async def test_a_question_blocks_only_its_branch(project, serve, engine):
    project.flow("""
        - id: all
          parallel:
            one: [{ id: q1, ask: One? }]
            two: [{ id: work, agent: a }, { id: q2, ask: Two? }]
    """)
    serve(model := ByNode())
    run = await engine.run(ask="park")
    with pytest.raises(Refused, match="all/one/q1, all/two/q2"):
        await engine.answer(run.id, "x")
    run = await engine.answer(run.id, "2", visit="all/two/q2")
    assert [wait.visit for wait in run.waiting] == ["all/one/q1"]
    run = await engine.answer(run.id, "1")
    assert [entry["output"] for entry in run.output.values()] == ["1", "2"]
    assert (model.asked, run.tokens.total) == ({"work": 1}, 15)


async def test_what_a_called_flow_did_before_it_asked_is_not_done_again(project, engine):
    project.tools('''
        @tool
        def count(context: Context) -> int:
            """Count."""
            with (context.tree / "count").open("a") as file:
                return file.write("x")
    ''')
    project.flow("- { id: act, tool: count }\n- { id: q, ask: Well? }", "callee")
    project.flow("- { id: spec, flow: callee, input: input }")
    run = await engine.run(ask="park")
    assert run.waiting[0].visit == "spec/q"
    assert (await engine.answer(run.id, "Fine.")).output == "Fine."
    assert project.read("count") == "x"


async def test_a_stopped_run_can_be_resumed(project, serve, engine):
    project.flow("- { id: one, agent: a }\n- { id: two, agent: a, on-fail: continue }")
    serve(model := ByNode(two=[silent(), "Two."]))
    running = asyncio.create_task(engine.run(run_id="stop-me"))
    await asyncio.to_thread(wait_until, lambda: model.asked["two"])
    await engine.stop("stop-me")
    run = await running
    assert (run.status, run.error.kind, run.path) == ("stopped", "stopped", "two")
    assert (await engine.resume(run.id)).output == "Two."
    assert model.asked == {"one": 1, "two": 2}


async def test_a_failed_visit_is_resumed_with_fresh_retries_and_its_memory(project, serve, engine):
    project.flow("""
        - { id: one, agent: a, memory: flow }
        - id: both
          parallel:
            left: [{ id: bad, agent: a, memory: flow, retry: 1 }]
            right: [{ id: good, agent: b }]
    """)
    serve(model := ByNode(bad=[*[error(400)] * 3, "Mended."]))
    run = await engine.run()
    assert (run.error.kind, run.path) == ("provider", "both/left/bad")
    project.flow("- { id: other, agent: a }")
    run = await engine.resume(run.id)
    assert run.output["left"]["output"] == "Mended."
    assert model.asked == {"one": 1, "bad": 4, "good": 1}
    assert user_texts(model.requests["bad"][-1])[0].startswith("Do one.")
    assert "main.md" in run.notes[0]
    assert (await engine.resume(run.id)).output == run.output


async def test_a_failure_that_the_flow_decided_is_not_resumed(project, serve, engine):
    project.flow("- { id: round, loop: 'false', max: 1, do: [{ id: one, agent: a }] }")
    serve(ByNode())
    run = await engine.run()
    with pytest.raises(Refused, match="unconverged"):
        await engine.resume(run.id)
