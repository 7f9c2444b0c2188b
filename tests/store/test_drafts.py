"""What the dashboard's live replies and its list of conversations ask of each database."""

import asyncio
import threading

from rabbet import Agent, ScriptedModel
from tests.support import server


async def test_a_draft_is_written_once_asked_for_and_goes_with_its_holder(store, serve):
    rest = threading.Event()
    serve([server.paused("So far", rest, " so good.")])
    running = asyncio.create_task(Agent("a").run("Go", store=store.place, run_id="r"))
    try:
        while not (drafts := await store._drafts("r")):
            await store._ask_for_drafts("r")
            await asyncio.sleep(0.02)
        assert [(each.kind, each.text) for each in drafts] == [("text", "So far")]
        await store.writer.submit(lambda db: db.execute("UPDATE leases SET expires = 0"))
        await store._ask_for_drafts("r")
        assert await store._drafts("r") == []
    finally:
        rest.set()
        await running


async def test_conversations_are_listed_by_their_last_turns(store):
    agent = Agent("a", model=ScriptedModel(lambda request: "Yes."))
    for text, id in (("one", "x"), ("two", "y"), ("three", None), ("four", "x")):
        await agent.run(text, conversation=id, store=store.place)
    listed = [(c.id, c.turns, c.opening, c.last.input) for c in await store._conversations(9)]
    assert listed == [("x", 2, "one", "four"), ("y", 1, "two", "two")]
    assert [each.id for each in await store._conversations(9, 1)] == ["y"]
