"""Stale pages, slips of the hand, and text that hides or is slow to draw."""

import json
from html import unescape

import pytest

from rabbet import Agent, ScriptedModel, batch
from rabbet.dashboard.markdown import markdown_html
from rabbet.models import call
from rabbet.store import open_store
from rabbet.values.display import visible


@pytest.mark.parametrize("action", ["answer", "stop", "resume", "rerun"])
async def test_a_pruned_runs_button_does_not_act_on_a_run_with_a_longer_id(site, run, action):
    parked = await run("asking", ask="park", run_id="order-12")
    form = {"wait": parked.waiting[0].id, "value": "red", "ticket": "t"}
    assert "no run" in await site.post(f"/runs/order-1/{action}", 404, **form)
    assert "Which colour?" in await site.get("/runs/order-1")


async def test_an_approval_shows_hidden_text_and_refuses_a_repeated_key(site, run):
    item = "nails" + "".join(chr(0xE0000 + ord(each)) for each in "and gold")
    parked = await run("simple", ask="park", model=ScriptedModel([call("order", item=item)]))
    inbox = await site.get("/inbox")
    assert "nails\\udb40\\udc61" in inbox and item[-1] not in inbox
    assert json.loads(visible(json.dumps(item, ensure_ascii=False))) == item
    wales = "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"
    assert visible(wales) == wales

    form = {"wait": parked.waiting[0].id, "value": "yes", "args": '{"item": "a", "item": "b"}'}
    refusal = await site.post(f"/runs/{parked.id}/answer", 409, **form)
    assert "'item' is given twice" in unescape(refusal)
    assert len(await open_store().waits(parked.id)) == 1


def test_markdown_that_would_be_slow_is_left_as_written():
    assert markdown_html("# A\n" + "![" * 15_000) is None
    assert markdown_html("|a" * 3000 + "\n" + "|-" * 3000 + "\n|" * 8000) is None
    assert markdown_html("| a | b |\n| - | - |\n" + "| [1] | 2 |\n" * 300).count("<tr>") == 301


async def test_a_flow_with_no_agents_names_no_model(site, run, monkeypatch):
    monkeypatch.setenv("RABBET_MODEL", "openai/unused")
    parked = await run("asking", ask="park")
    for path in ("/runs", f"/runs/{parked.id}"):
        assert "openai/unused" not in await site.get(path)
    assert await open_store().runs(model="openai/unused") == []


async def test_a_run_takes_an_open_store_and_a_place_of_the_wrong_type_is_explained(tmp_path):
    store, agent = open_store(tmp_path / "own.db"), Agent("desk", model=ScriptedModel(["Hello."]))
    done = await agent.run("Hi", store=store)
    assert (await store.trace(done.id)).output == "Hello."
    with pytest.raises(TypeError, match="store cannot be int: give a path, a URL or a Store"):
        await agent.run("Hi", store=7)
    with pytest.raises(TypeError, match="table cannot be list: give the path of a file"):
        await batch(agent, ["Hi"], "out.csv")


async def test_two_runs_of_an_agent_show_the_changed_output_once(site):
    agent = Agent("desk", model=ScriptedModel(["Monday", "Friday"]))
    first, second = await agent.run("When?"), await agent.run("When?")
    assert (await site.get(f"/compare?a={first.id}&b={second.id}")).count("Friday") == 1
