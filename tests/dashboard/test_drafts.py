"""Replies that appear while they are written."""

import asyncio
import threading

import pytest
from playwright.async_api import expect

from rabbet import Agent, Middleware
from rabbet.middleware import Redact
from rabbet.store import open_store
from tests.support import server
from tests.support.dashboard import IN_BROWSER

pytestmark = IN_BROWSER


async def until(condition):
    while not (found := await condition()):
        await asyncio.sleep(0.01)
    return found


@pytest.fixture
def rest():
    """A paused reply goes on once this is set."""
    event = threading.Event()
    yield event
    event.set()


async def test_another_process_s_reply_appears_while_it_is_written(page, project, serve, ui, rest):
    model = serve([server.paused("A **rabbet** is", rest, " a groove.")])
    project.flow("- { id: reply, agent: a }")
    store = open_store()
    with project.start("run", "main", "Define it"):
        [run] = await until(store.runs)
        await until(lambda: asyncio.sleep(0, model.requests))
        assert await store._drafts(run.run) == []
        await page.goto(ui.opening(f"/runs/{run.run}"))
        await expect(page.locator(".draft .markdown")).to_have_text("A rabbet is")
        rest.set()
        await expect(page.locator("#output .markdown")).to_have_text("A rabbet is a groove.")
    await expect(page.locator(".draft")).to_have_count(0)
    assert await store._drafts(run.run) == []


class Holding(Middleware):
    hold_stream = True

    def check_output(self, output, context):
        return output


async def test_a_chat_shows_only_what_a_stream_would_and_only_while_it_is_open(
    page, serve, ui, rest, monkeypatch
):
    monkeypatch.setattr("rabbet.store.journal.drafts.WATCH_SECONDS", 1.5)
    text = "Write to ada@example.com today. " + "Or else call. " * 40
    serve(lambda request: server.paused(text, rest, " Bye."))
    store, runs = open_store(), []
    for id, middleware in (("held", Holding()), ("redacted", Redact("email"))):
        agent = Agent("clerk", middleware=[middleware])
        runs.append(asyncio.create_task(agent.run("Who?", conversation=id, run_id=id)))
        await until(lambda id=id: store.runs(conversation=id))
    await page.goto(ui.opening("/conversations/redacted"))
    await expect(page.locator(".draft")).to_contain_text("today.")
    assert "ada@" not in await page.content()

    await store._ask_for_drafts("held")
    await page.close()
    while await store._drafts("redacted"):
        assert await store._drafts("held") == []
        await asyncio.sleep(0.01)
    rest.set()
    assert [run.status for run in await asyncio.gather(*runs)] == ["done", "done"]
