"""A store of each released format, holding every kind of fact it had. Never rewrite these files."""

import shutil
from pathlib import Path

import pytest

from rabbet import runtime
from rabbet.store import migrations, open_store
from tests.support.project import ByNode
from tests.support.server import call


@pytest.mark.parametrize("version", range(1, len(migrations.STEPS) + 1))
async def test_a_store_of_any_format_can_be_read_and_written(version, tmp_path):
    kept = Path(__file__).parent / "formats" / f"{version}.db"
    store = open_store(shutil.copy(kept, tmp_path))

    recorded, waiting, stopped, finished = [await store.trace(r.run) for r in await store.runs()]
    assert (finished.output, finished.branch) == ("café", "rabbet/sort")
    [turn] = finished.by_path["each[1]/sort"].turns
    assert (turn.steps[0].tool_calls[0].result, turn.spend.usd) == ("refunded", 0.5)
    assert stopped.visits[0].reused.saved == finished.summary.spend
    assert waiting.waits[0].wait.question.question == "Send it?"
    assert recorded.turn.steps[0].text == "Hello."
    assert [message.text for message in await store.conversations.load("c")] == ["Hi", "Hello."]
    assert [result.run for result in await store.eval_results("e")] == ["finished"]

    await store.answer("waiting", "ok@1", True)
    assert len(await store.prune(keep=0)) == 3
    assert (await store.overview(0, waiting.summary.started + 1)).total.runs == 1


@pytest.mark.parametrize("version", range(1, len(migrations.STEPS) + 1))
@pytest.mark.parametrize(
    ("run", "asked"), [("parked", {"help": 1, "audit": 1}), ("failed", {"audit": 1})]
)
async def test_a_run_of_any_format_goes_on_where_it_was(version, run, asked, tmp_path, serve):
    """Both were in a loop's second iteration, with a conversation and an open obligation."""
    store = shutil.copy(Path(__file__).parent / "formats" / f"{version}-runs.db", tmp_path)
    resolved = [{"id": "o1", "how": "addressed"}]
    serve(model := ByNode(audit=call("verdict", approved=True, resolved=resolved)))
    if run == "parked":
        ended = await runtime.answer(run, "yes", store=store)
    else:
        ended = await runtime.resume(run, store=store)
    assert (ended.output["iterations"], ended.output["converged"], model.asked) == (2, True, asked)
    assert "Add tests" in str(model.requests["audit"][0]["messages"][2])
