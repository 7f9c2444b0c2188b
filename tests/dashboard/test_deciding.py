"""What pages say about approvals, before and after the decision. None needs a browser."""

import re
import socket
from html import unescape
from pathlib import Path

import aiohttp
import pytest
from msgspec.structs import replace

import rabbet
from rabbet import Agent, Approve, Deny, ScriptedModel, load_flow, tool
from rabbet.cli.detached import DetachedControl
from rabbet.cli.render.output import seconds
from rabbet.cli.render.traces import trace_text
from rabbet.dashboard import serving
from rabbet.dashboard.playground.launching import Listed
from rabbet.evals import Case, Suite
from rabbet.models import call
from rabbet.store import open_store
from rabbet.store.views.timeline import Timeline
from tests.dashboard.conftest import Site

BUY = """---
name: buy
description: Buy
input: string
nodes:
  - { id: buy, tool: order, args: { item: input } }
---
"""


class InProcess:
    def programs(self):
        return {"buy": Listed.of(load_flow("buy"))}

    async def start(self, program, start, run):
        await program.load().run(start.input, ask="park", run_id=run, **start.options)


@pytest.fixture
async def site(run):
    Path(".rabbet/flows/buy.md").write_text(BUY)
    store, offered = open_store(), {"launcher": InProcess(), "project": Path.cwd()}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with (
            serving(store, DetachedControl(store), listener, **offered) as url,
            aiohttp.ClientSession() as session,
        ):
            site = Site(url)
            site.session = session
            yield site


async def text_at(site, path):
    return " ".join(unescape(re.sub("<[^>]*>", "", await site.get(path))).split())


async def shown(run):
    return trace_text(await open_store().trace(run.id), whole=True)


@tool(idempotent=True)
def look_up() -> str:
    """Find the order."""
    raise LookupError("no such order")


@tool(needs_approval=True)
def refund(cents: int) -> str:
    """Pay back."""
    return "paid"


def script(request):
    replies = [call("look_up"), call("refund", cents=900), "Done."]
    return replies[len(request.messages) // 2]


support = Agent("support", tools=[look_up, refund], model=ScriptedModel(script))


async def test_a_call_is_marked_as_it_waits_and_as_it_was_decided(site):
    first = await support.run("It\u2019s \u201cbroken\u201d", ask="park", conversation="ann")
    assert "1 call, of which 1 failed: look_up" in await text_at(site, "/inbox")
    assert 'href="/conversations/ann?run=' in await site.get("/inbox")
    assert "refundwaiting" in await text_at(site, f"/runs/{first.id}")

    await rabbet.answer(first.id, Approve({"cents": 450}))
    for path in (f"/runs/{first.id}", f"/runs/{first.id}/export", "/conversations/ann"):
        page = await text_at(site, path)
        assert "refundedited" in page
        assert re.search(r"The model asked for\D*900\D*Approved with\D*450", page)

    await rabbet.rerun(first.id, ask="park", start="support")
    said = f"Rerun of {first.id[:8]}, which already made this call. It ran with"
    page = await text_at(site, "/inbox")
    assert re.search(rf"{said}\D*450", page), page

    other = await support.run("Again", ask="park", conversation="bob", tags={"user": "u2"})
    await rabbet.answer(other.id, Deny("too late"))
    page = await text_at(site, f"/runs/{other.id}")
    assert "refunddeniedtoo late" in page
    assert "word on refund: denied: too late" in page
    assert "    denied: too late" in await shown(other)
    assert "user=u2" in await text_at(site, "/conversations/bob")

    for typed, found in (('it\'s "broken"', "ann"), ("USER=u2", "bob")):
        listed = await site.get(f"/conversations?q={typed}")
        assert re.findall(r'href="/conversations/(\w+)', listed) == [found]


async def test_a_rerun_is_told_of_the_calls_of_the_original_and_of_other_reruns(site, run):
    first = await run("buy", ask="park", run_id="0123456789abcdef0123-1-01234567")
    await rabbet.answer(first.id, False)
    assert "may repeat" not in await text_at(site, f"/runs/{first.id}")
    second = await rabbet.rerun(first.id, ask="park")
    assert f"Rerun of {first.id}. " in await text_at(site, "/inbox")

    await rabbet.answer(second.id, Approve({"item": "screws"}))
    assert re.search(r"Approved with\W*item\W*screws", await text_at(site, f"/runs/{second.id}"))
    assert re.search(r"approved with:\W*item\W*screws", await shown(second))
    page = await text_at(site, f"/runs/{first.id}")
    assert "Rerun (may repeat calls)" in page
    assert "already: order." in page
    await rabbet.rerun(first.id, ask="park")
    assert f"The run {second.id[:8]} already made this call." in await text_at(site, "/inbox")
    assert "auto-approve: [order]" in await text_at(site, f"/runs/{second.id}/case")

    reusing = await rabbet.rerun(second.id)
    compared = await text_at(site, f"/compare?a={second.id}&b={reusing.id}")
    assert "second run reused 1 visit, which these totals count as zero" in compared


async def test_an_agents_suite_takes_an_approver():
    for approver, result in ((None, "Nobody is there"), (lambda pending: True, "paid")):
        report = await Suite(
            "s", support, [Case(input="Hi", expect="Done.")], approver=approver
        ).run()
        turn = (await open_store().trace(report.cases[0].samples[0].run)).turn
        assert result in turn.steps[1].tool_calls[0].result


async def test_a_card_says_that_its_run_is_from_the_playground(site, run):
    await run("buy", ask="park")
    await site.post("/playground/buy", ticket="t", input="nails")
    assert (await text_at(site, "/inbox")).count("Started in the playground.") == 1


async def test_a_question_is_markdown_and_an_eval_cannot_answer_it(site, run):
    asked = await run("confirming", "**Nails**", ask="park")
    assert "<strong>Nails</strong>" in await site.get("/inbox")
    assert "give a default to: sure." in await text_at(site, f"/runs/{asked.id}/case")
    answered = await run("hurried")
    assert "refuses" not in await text_at(site, f"/runs/{answered.id}/case")


async def test_show_leaves_parked_time_out_of_a_visit(run):
    parked = await run("confirming", ask="park", model=ScriptedModel(lambda _: "Yes."))
    await rabbet.answer(parked.id, True, model=ScriptedModel(lambda _: "Yes."))
    trace = await open_store().trace(parked.id)
    visit = trace.visits[0]
    # As if the answer had come an hour later.
    visit.ended += 3600
    trace.summary = replace(trace.summary, ended=trace.summary.ended + 3600)
    trace.marks[-2:] = [replace(each, time=each.time + 3600) for each in trace.marks[-2:]]
    assert Timeline(trace).bar(visit.started, visit.ended).duration < 3_600_000
    assert f"(ask, done, {seconds(Timeline(trace).bar(visit.started, visit.ended).duration)}" in (
        trace_text(trace, whole=True)
    )
