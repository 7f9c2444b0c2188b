import asyncio
import threading

from rabbet.store import open_store
from tests.support import server


async def test_a_watched_run_publishes_its_reply_in_flight(engine, project, serve):
    rest, store = threading.Event(), open_store()
    serve([server.paused("So far", rest, " so good.")])
    project.flow("- { id: reply, agent: a }")
    running = asyncio.create_task(engine.run(run_id="r"))
    try:
        while not (drafts := await store._drafts("r")):
            await store._ask_for_drafts("r")
            await asyncio.sleep(0.02)
        [turn] = (await store.trace("r")).by_path["reply"].turns
    finally:
        rest.set()
    assert [(each.key, each.after, each.text) for each in drafts] == [
        (turn.key, turn.entries[-1].seq, "So far")
    ]
    assert (await running).output == "So far so good."
    assert await store._drafts("r") == []
