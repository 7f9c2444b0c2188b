import asyncio
import sqlite3
from contextlib import closing

import pytest

from rabbet import Agent, AgentError, ScriptedModel, observers, record
from rabbet.events import EvalCompleted
from rabbet.models.scripted import call, submit
from rabbet.store import EvalResult, open_store
from tests.support.journals import python


def agent(*replies, name="clerk", **options):
    return Agent(name, model=ScriptedModel(replies), **options)


def case_event(case, **fields):
    usual = {"status": "passed", "pass_": True, "tokens": 3, "cost": 0.5, "duration": 1.0}
    return EvalCompleted(run_id="r", eval_id="e", suite="s", case=case, **usual, **fields)


async def test_a_run_is_recorded_once_with_its_delegates_inside(store):
    scout = agent("Found it.", name="scout")
    replies = call("scout", task="Look."), submit("seven"), submit(7)
    with record(store) as recorder:
        assert record(store) is recorder
        result = await agent(*replies, tools=[scout.as_tool()], output=int).prompt("How many?")
    await agent("Too late.").prompt("Hello")

    [run] = await store.runs()
    assert (run.kind, run.name, run.status, run.refused) == ("agent", "clerk", "done", 1)
    assert run.spend.tokens == result.tokens
    trace = await store.trace(run.run)
    assert (trace.input, trace.output, trace.turn.steps) == ("How many?", "7", result.steps)
    [delegate] = trace.turn.delegates
    assert (delegate.prompts, delegate.ending.output) == (["Look."], "Found it.")
    assert set((await store.overview()).agents) == {"clerk", "scout"}


async def test_a_run_shows_while_it_runs_and_when_it_fails_or_is_cancelled(store):
    asked = asyncio.Event()

    async def never(request):
        asked.set()
        await asyncio.Event().wait()

    with record(store) as recorder:
        with pytest.raises(AgentError):
            await agent("prose", output=int).prompt("Count.")
        running = asyncio.create_task(agent(never).prompt("Wait."))
        await asked.wait()
        while len(await store.runs()) < 2:
            await asyncio.sleep(0.02)
        assert [run.status for run in await store.runs()] == ["running", "failed"]
        running.cancel()
        await asyncio.wait([running])
        recorder.flush()
        endings = [(run.status, run.error.kind) for run in await store.runs()]
        assert endings == [("stopped", "cancelled"), ("failed", "schema")]


async def test_a_run_under_way_when_recording_starts_is_recorded_whole(store):
    def start_recording() -> str:
        """Start."""
        record(store)
        return "started"

    await agent(call("start_recording"), "Done.", tools=[start_recording]).prompt("Go.")
    record(store).close()
    [run] = await store.runs()
    assert (run.input, len((await store.trace(run.run)).turn.steps)) == ("Go.", 2)


async def test_conversations_outlive_the_agent(store):
    model = ScriptedModel(["Ada."])
    with record(store):
        await agent("Noted.").prompt("I am Ada.", conversation="c")
        await Agent("other", model=model).prompt("Who am I?", conversation="c")
    await agent("Unheard.").prompt("Hello", conversation="c")

    assert [m.text for m in model.requests[0].messages] == ["I am Ada.", "Noted.", "Who am I?"]
    assert len(await store.conversations.load("c")) == 4


async def test_without_content_no_word_of_it_reaches_the_disk(tmp_path):
    def echo(text: str) -> str:
        """Echo."""
        return text

    replies = ["SECRET", call("echo", text="SECRET")], "SECRET", *[submit("SECRET")] * 5
    with record(tmp_path / "runs.db", content=False) as recorder:
        talker = agent(*replies[:2], tools=[echo], instructions="SECRET")
        await talker.prompt("SECRET", conversation="c")
        with pytest.raises(AgentError, match="SECRET"):
            await agent(*replies[2:], output=int).prompt("SECRET")
        observers.emit(case_event("a", reason="got SECRET"))

    assert [run.spend.tokens.total > 0 for run in await recorder.store.runs()] == [True, True]
    recorder.store.close()
    assert [b"SECRET" in file.read_bytes() for file in tmp_path.iterdir()] == [False]


async def test_evals_are_recorded_but_the_runners_fuller_result_stands(store):
    fuller = EvalResult(eval_id="e", case="a", status="passed", detail={"output": "yes"})
    await store.add_eval_result(fuller)
    with record(store):
        observers.emit(case_event("a"))
        observers.emit(case_event("b", score=0.9))

    a, b = await store.eval_results("e")
    assert (a, b.score, b.run, b.cost) == (fuller, 0.9, "r", 0.5)
    assert [each.suite for each in await store.evals()] == ["s"]


async def test_a_durable_runs_turns_are_left_to_its_journal(store):
    with record(store):
        run = await agent("Once.").run("Go.", store=store.place)
    assert [(each.run, each.resumable) for each in await store.runs()] == [(run.id, True)]


async def test_a_broken_store_is_logged_and_harms_no_run(tmp_path, caplog):
    with record(tmp_path / "runs.db"):
        with closing(sqlite3.connect(tmp_path / "runs.db")) as vandal:
            vandal.execute("DROP TABLE facts")
        assert (await agent("Fine.").prompt("Hello")).text == "Fine."
    assert "not recorded" in caplog.text


async def test_what_is_heard_is_flushed_at_exit(target):
    body = """
        from rabbet import Agent, ScriptedModel
        record(args[0])
        for _ in range(30):
            await Agent("a", model=ScriptedModel(["Hi."])).prompt("Hello")
    """
    python(body, target).communicate()
    store = open_store(target)
    assert len(await store.runs(status="done")) == 30
    store.close()


@pytest.mark.parametrize("where", ["parent", "worker"])
async def test_a_forked_worker_flushes_when_it_ends(tmp_path, where):
    body = """
        import multiprocessing
        from rabbet import Agent, ScriptedModel

        def work():
            if args[1] == "worker":
                record(args[0])
            Agent("a", model=ScriptedModel(["Hi."])).prompt_sync("Hello")

        if args[1] == "parent":
            record(args[0])
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
    """
    python(body, tmp_path / "runs.db", where).communicate()
    assert [run.status for run in await open_store(tmp_path / "runs.db").runs()] == ["done"]
