"""The `wait` node."""

import asyncio

import pytest

from rabbet import FlowFaults, Runtime, load_flow, rerun, resume, workflow
from rabbet.durable import waits
from rabbet.durable.facts import VisitBegun, VisitDone
from rabbet.runtime.dry.export import script_of
from rabbet.store import open_store
from tests.support.project import ByNode
from tests.support.scripts import cancel, until

NODES = "- {{ id: one, agent: a }}\n- {{ id: rest, wait: {} }}\n- {{ id: two, agent: b }}"


async def time_of(run, kind):
    entries = await open_store().read_keys(run, ["rest@1"], [kind])
    return entries[0].time if entries else None


async def test_a_short_wait_sleeps_even_beside_a_question(project, engine):
    project.flow("""
        - id: both
          parallel:
            left: [{ id: rest, wait: 0.05s }]
            right: [{ id: sure, ask: Sure?, confirm: true }]
    """)
    parked = await engine.run(ask="park")
    assert [wait.kind for wait in parked.waiting] == ["question"]
    assert (await engine.answer(parked.id, "yes")).output["left"] == {"ok": True, "output": {}}


async def test_a_long_wait_parks_and_an_early_resume_keeps_its_deadline(project, serve, engine):
    project.flow(NODES.format("2d"))
    serve(model := ByNode())
    parked = await engine.run()
    [wait] = parked.waiting
    assert (parked.status, wait.kind, wait.visit) == ("waiting", "timer", "rest")
    assert wait.deadline == await time_of(parked.id, VisitBegun) + 2 * 86400
    assert (await engine.resume(parked.id)).waiting == (wait,)
    await engine.stop(parked.id)
    assert (await open_store().summary(parked.id)).status == "stopped" and model.asked == {"one": 1}


async def test_a_parked_wait_is_woken(project, serve, engine, monkeypatch):
    monkeypatch.setattr(waits, "LONGEST_SLEEP", 0)
    project.flow(NODES.format("0.6s"))
    serve(model := ByNode())
    run = await engine.run()

    async def is_done():
        return (await open_store().summary(run.id)).status == "done"

    async with Runtime([load_flow("main")]):  # It leaves a run on Temporal to the workers.
        await until(is_done)
    assert await time_of(run.id, VisitDone) >= await time_of(run.id, VisitBegun) + 0.59
    assert model.asked == {"one": 1, "two": 1}


async def test_a_sleep_that_was_cut_off_counts_from_its_first_start(project, serve, monkeypatch):
    project.flow(NODES.format("50s"))
    serve(ByNode())
    task = asyncio.ensure_future(load_flow("main").run("go", run_id="cut"))
    await until(lambda: time_of("cut", VisitBegun))
    await cancel(task)
    monkeypatch.setattr(waits, "LONGEST_SLEEP", 0)
    [wait] = (await resume("cut")).waiting
    assert wait.deadline == await time_of("cut", VisitBegun) + 50


async def test_a_flow_that_a_workflow_calls_parks_its_run(project):
    project.flow("- { id: rest, wait: 1h }")
    flow = load_flow("main")

    @workflow
    async def main() -> bool:
        return (await flow.run("go")).ok

    parked = await main.run()
    assert [wait.kind for wait in parked.waiting] == ["timer"]
    assert (await resume(parked.id)).waiting == parked.waiting


async def test_a_rerun_waits_again_only_after_something_was_redone(project, serve):
    project.flow(nodes := NODES.format("0.01s"))
    serve(ByNode())
    first = await load_flow("main").run("go")
    project.flow(nodes, two=" Twice.")
    assert (await rerun(first.id)).reused == ("one", "rest")
    project.flow(nodes, one=" Twice.")
    assert (await rerun(first.id)).reused == ("two",)
    project.flow(NODES.format("0.02s"))
    assert (await rerun(first.id)).reused == ("one", "two")

    script = script_of([entry.fact for entry in await open_store().read(first.id)])
    assert script == {"one": "one", "two": "two"}


def test_a_plan_counts_a_wait_and_a_dry_run_passes_it(project):
    project.flow(NODES.format("2d"), keys="timeout: 1d")
    flow = load_flow("main")
    assert (flow.plan().seconds, flow.plan().nodes[1].detail) == (4 * 86400, "2d")
    assert flow.dry_run("go").ok
    assert flow.dry_run("go", script={"one": "One.", "two": "Two."}).output == "Two."
    with pytest.raises(FlowFaults, match=r"answer-unknown-node.*passes it at once"):
        flow.dry_run("go", script={"rest": {}})


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        ("2", "key-type.*`2d`"),
        ("0d", "key-type.*above 0"),
        ("3651d", "key-type.*at most `3650d`"),
        ("1d, retry: 1", "retry-refused"),
    ],
)
def test_a_bad_wait_is_a_fault(project, written, fault):
    project.flow(NODES.format(written))
    with pytest.raises(FlowFaults, match=fault):
        load_flow("main")
