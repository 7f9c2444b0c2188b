"""A store of each released format, holding every kind of fact it had. Never rewrite these files."""

import shutil
from pathlib import Path

import pytest

from rabbet.store import migrations, open_store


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
