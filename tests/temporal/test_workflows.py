"""Python workflows on Temporal, with the workers in this process."""

import asyncio
import uuid
from collections import Counter

import pytest
from pydantic import BaseModel

import rabbet
from rabbet import Agent, Approve, Runtime, ScriptedModel, ask, load_flow, step, tool, workflow
from rabbet.durable import waits
from rabbet.models import call
from rabbet.store import open_store
from tests.support.project import ByNode
from tests.support.scripts import calling, until
from tests.support.temporal import OnTemporal


class Receipt(BaseModel):
    lines: list[str]


@pytest.fixture
async def engine(project, temporal_server):
    async with OnTemporal(temporal_server) as cluster:
        yield cluster.temporal


@pytest.fixture
def made():
    return []


@pytest.fixture
def note(made):
    async def note(text: str) -> str:
        made.append(text)
        return text

    return note


async def test_inner_programs_park_go_on_and_are_reused_by_a_rerun(
    project, serve, engine, note, made
):
    @tool(needs_approval=True)
    def pay(cents: int) -> str:
        """Pay."""
        made.append(cents)
        return f"paid {cents}"

    serve(script := ByNode())
    project.flow("- {id: one, agent: a}\n- {id: sure, ask: Sure?}")
    flow, clerk = load_flow("main"), Agent("c", model=calling(call("pay", cents=5)), tools=[pay])
    last = ["old"]

    @workflow
    async def inner(text: str) -> str:
        return await step(note, await ask(text))

    @workflow
    async def main() -> Receipt:
        lines = [(await clerk.prompt("Pay")).output, await step(pay, 7), await inner("Name?")]
        return Receipt(lines=[*lines, (await flow.run("x")).output, await step(note, last[0])])

    run, asked = await main.run(ask="park", engine=engine), []
    for said in (True, Approve({"cents": 2}), "Ash", "sure"):
        asked.append(run.waiting[0].kind)
        run = await rabbet.answer(run.id, said, engine=engine)
    assert asked == ["approval", "approval", "question", "question"]
    assert run.output == Receipt(lines=["paid 5", "paid 2", "Ash", "sure", "old"])
    assert (made, script.asked) == ([5, 2, "Ash", "old"], {"one": 1})

    last[0] = "new"
    again = await rabbet.rerun(run.id, engine=engine, ask=lambda _: "sure")
    assert again.output.lines[-1] == "new" and again.reused
    assert made == [5, 2, "Ash", "old", "new"]


async def test_the_clients_functions_answer_even_if_the_launch_had_none(engine, caplog):
    @tool(needs_approval=True)
    def pay(cents: int) -> int:
        """Pay."""
        return cents

    @workflow
    async def main() -> list[str | int]:
        return [await ask("Name?"), await step(pay, 5)]

    run = await main.run(engine=engine)
    assert run.error.kind == "nobody"
    assert (await rabbet.resume(run.id, engine=engine, ask=lambda _: 1 / 0)).status == "waiting"
    assert "stays open" in caplog.text
    people = {"ask": lambda _: "Ash", "approver": lambda _: Approve({"cents": 1})}
    assert (await rabbet.resume(run.id, engine=engine, **people)).output == ["Ash", 1]


async def test_a_stop_leaves_a_step_in_doubt_and_an_answer_settles_it(engine, note, made):
    async def charge() -> int:
        made.append("charge")
        await asyncio.sleep(600)
        return 7

    @workflow
    async def main() -> int:
        await step(note, "first")
        return await step(charge)

    task = asyncio.create_task(main.run(run_id=(run := uuid.uuid4().hex), engine=engine))
    await until(lambda: "charge" in made)
    await rabbet.stop(run)
    assert (await task).status == "stopped"
    assert (await rabbet.resume(run, engine=engine)).waiting[0].kind == "doubt"
    assert (await rabbet.answer(run, "done", result=3, engine=engine)).output == 3
    assert made == ["first", "charge"]


async def test_a_resume_goes_past_a_budget_and_a_failed_step_but_not_past_bad_code(engine, made):
    agent = Agent("a", model=(model := ScriptedModel(lambda request: "one two three")))

    def fragile() -> None:
        made.append("tried")
        if len(made) == 1:
            raise OSError("disk full")

    @workflow
    async def main() -> None:
        for n in range(6):
            await agent.prompt(f"Go {n}")
        await step(fragile)
        raise ValueError("bad code")

    run = await main.run(max_tokens=12, engine=engine)
    assert run.error.kind == "budget" and 0 < len(model.requests) < 6
    run = await rabbet.resume(run.id, max_tokens=10_000, engine=engine)
    assert "disk full" in run.error.message and len(model.requests) == 6
    for _ in range(2):
        run = await rabbet.resume(run.id, engine=engine)
        assert run.status == "failed" and "bad code" in run.error.message
    assert made == ["tried"] * 2


async def test_edited_code_runs_nothing_until_it_is_put_back(engine, note, made):
    text = ["one"]

    @workflow
    async def main() -> str:
        return await step(note, text[0]) + await ask("More?")

    run = await main.run(ask="park", engine=engine)
    text[0] = "two"
    run = await rabbet.answer(run.id, "!", engine=engine)
    assert run.status == "interrupted" and "rabbet rerun" in run.error.message
    text[0] = "one"
    assert ((await rabbet.resume(run.id, engine=engine)).output, made) == ("one!", ["one"])


async def test_a_runtime_streams_answers_and_wakes_it(engine, monkeypatch):
    monkeypatch.setattr(waits, "LONGEST_SLEEP", 0)
    agent, kinds = Agent("a", model=ScriptedModel(["one two"])), Counter()

    @workflow
    async def main(text: str) -> str:
        said = (await agent.prompt(text)).output + await ask("More?")
        await asyncio.sleep(0.5)
        return said

    async with Runtime([main], engine=engine, observer=lambda e: kinds.update([e.kind])) as runtime:
        handle = await runtime.start(main, "Go")
        assert "".join([c.text async for c in handle.stream() if c.kind == "text"]) == "one two"
        await handle.answer("!")
        await until(lambda: open_store().runs(status="done"))
        assert (await handle.result()).output == "one two!"
    assert kinds["agent.completed"] == 1
