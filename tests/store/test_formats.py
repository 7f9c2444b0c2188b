"""A store of each released format, holding every kind of fact it had. Never rewrite these files."""

import sqlite3
import typing
from contextlib import closing

import pytest

from rabbet import Media, Refused, runtime
from rabbet.store import migrations, open_store
from rabbet.store.facts import AnyFact
from tests.store.formats import make_2_workflows
from tests.store.formats.make_2 import APP, reply
from tests.store.formats.scrub import FOLDER, copy_fixture
from tests.support.project import ByNode
from tests.support.server import call


@pytest.mark.parametrize("version", range(1, len(migrations.STEPS) + 1))
async def test_a_store_of_any_format_can_be_read_and_written(version, tmp_path):
    store = open_store(copy_fixture(f"{version}.db", tmp_path))

    traces = [await store.trace(each.run) for each in await store.runs()]
    recorded, waiting, stopped, finished = traces[-4:]
    assert (finished.output, finished.branch) == ("café", "rabbet/sort")
    [turn] = finished.by_path["each[1]/sort"].turns
    assert (turn.steps[0].tool_calls[0].result, turn.spend.usd) == ("refunded", 0.5)
    assert stopped.visits[0].reused.saved == finished.summary.spend
    assert waiting.waits[0].wait.question.question == "Send it?"
    assert recorded.turn.steps[0].text == "Hello."
    assert [message.text for message in await store.conversations.load("c")] == ["Hi", "Hello."]
    assert [result.run for result in await store.eval_results("e")] == ["finished"]

    await store.answer("waiting", "ok@1", True)
    assert len(await store.prune(keep=0)) == len(traces) - 1
    assert (await store.overview(0, waiting.summary.started + 1)).total.runs == 1


@pytest.mark.parametrize("version", range(1, len(migrations.STEPS) + 1))
@pytest.mark.parametrize(
    ("run", "asked"), [("parked", {"help": 1, "audit": 1}), ("failed", {"audit": 1})]
)
async def test_a_run_of_any_format_goes_on_where_it_was(version, run, asked, tmp_path, serve):
    """Both were in a loop's second iteration, with a conversation and an open obligation."""
    store = copy_fixture(f"{version}-runs.db", tmp_path)
    resolved = [{"id": "o1", "how": "addressed"}]
    serve(model := ByNode(audit=call("verdict", approved=True, resolved=resolved)))
    if run == "parked":
        ended = await runtime.answer(run, "yes", store=store)
    else:
        ended = await runtime.resume(run, store=store)
    assert (ended.output["iterations"], ended.output["converged"], model.asked) == (2, True, asked)
    assert "Add tests" in str(model.requests["audit"][0]["messages"][2])


def test_the_newest_fixtures_have_their_format_and_every_kind_of_fact(tmp_path):
    newest, kinds = len(migrations.STEPS), set()
    for file in FOLDER.glob(f"{newest}*.db"):
        with closing(sqlite3.connect(copy_fixture(file.name, tmp_path))) as db:
            assert db.execute("PRAGMA user_version").fetchall() == [(newest,)]
            kinds |= {kind for (kind,) in db.execute("SELECT fact FROM facts")}
    assert kinds == {fact.__struct_config__.tag for fact in typing.get_args(AnyFact)}


async def test_agents_runs_of_format_2_keep_their_tags_media_and_edits(project):
    project.write("app.py", APP)
    store = open_store(copy_fixture("2.db", project.path))

    assert [each.run for each in await store.runs(tags={"user": "u1"})] == ["superseded", "edited"]
    edited = await store.trace("edited")
    assert edited.launched.agent.media == (Media("image/png", b"receipt"),)
    assert (edited.summary.conversation, edited.output) == ("c-1", "Done.")
    [delegate] = edited.visits[0].turns[0].delegates
    assert delegate.steps[0].tool_calls[0].result == "refunded 5"
    texts = [message.text for message in await store.conversations.load("c-2")]
    assert (texts[0], texts[-2:]) == ("Refund me.", ["Never mind.", "Done."])
    with pytest.raises(Refused, match="conversation"):
        await runtime.resume("superseded", store=store.place)


@pytest.mark.parametrize(
    ("command", "refunds", "requests"),
    [(["answer", "delegating", "yes"], "900\n", 2), (["resume", "answered"], "5\n", 1)],
)
def test_an_agents_run_of_format_2_goes_on(project, serve, monkeypatch, command, refunds, requests):
    project.write("app.py", APP)
    monkeypatch.setenv("RABBET_STORE", copy_fixture("2-runs.db", project.path))
    server = serve(reply)
    assert project.json(*command)["output"] == "Done."
    assert (project.read("refunds"), len(server.requests)) == (refunds, requests)
    assert "data:image/png" in str(server.requests[-1])


EVERY_CALL = ["LARGE", "café b c", "bound café", "CAFÉ", "Hello.", "Hello.", "gone", "SMALL", "red"]


@pytest.mark.parametrize(
    ("command", "output", "calls"),
    [
        (["answer", "every-call", "yes"], [*EVERY_CALL, "paid 700"], ["pay"]),
        (["resume", "sleeping"], "before after", ["join"]),
        (["answer", "retried", "Ada"], ["once", "worked", "Ada"], []),
    ],
)
def test_a_workflows_run_of_format_2_goes_on(project, serve, monkeypatch, command, output, calls):
    """If this fails as `diverged`, the keys of calls have changed, which strands parked runs."""
    project.write("app.py", make_2_workflows.APP)
    project.write("calls", "")
    project.flow(make_2_workflows.NODES)
    monkeypatch.setenv("RABBET_STORE", copy_fixture("2-workflows.db", project.path))
    server = serve(lambda request: "Paid for twice.")
    assert project.json(*command)["output"] == output
    assert (project.read("calls").split(), server.requests) == (calls, [])


async def test_workflows_runs_of_format_2_keep_their_launches_and_waits(tmp_path):
    store = open_store(copy_fixture("2-workflows.db", tmp_path))
    waits = {each.run: each.wait.kind for each in await store.waits(timers=True)}
    assert waits == {"every-call": "approval", "sleeping": "timer", "retried": "question"}
    assert [each.run for each in await store.due_runs()] == ["sleeping"]
    [run] = await store.runs(kind="workflow", tags={"user": "u1"})
    launched = (await store.trace(run.run)).launched
    assert (launched.workflow.reference.name, launched.input) == ("every_call", {"id": 7})
