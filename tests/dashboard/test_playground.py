"""Starting runs from forms, chatting, rerunning, and comparing two runs."""

import asyncio
import dataclasses
import re
import socket
from contextlib import asynccontextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path

import aiohttp
import pytest
from playwright.async_api import expect
from starlette.applications import Starlette

from rabbet import Agent, Runtime, ScriptedModel, load_flow, workflow
from rabbet.dashboard import create_app
from rabbet.dashboard.differences import differences
from rabbet.hosting import hosted
from rabbet.store import open_store
from tests.dashboard.test_finding import past_run, prompted, replied
from tests.support.dashboard import IN_BROWSER, started

pytestmark = IN_BROWSER

ORDER = """---
name: order
description: Take an order
types:
  Line: { item: string, price: decimal, count: integer = 1 }
input: { scan: file, due: date, tone: warm | dry = dry, rush?: boolean, lines: [Line],
  ship?: { city: string }, span?: Span }
nodes:
  - { id: same, value: input }
---
"""
SPAN = """
from pydantic import BaseModel, field_validator

class Span(BaseModel):
    days: int

    @field_validator("days")
    @classmethod
    def is_short(cls, days):
        if days > 30:
            raise ValueError("a month at most")
        return days
"""
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@dataclasses.dataclass
class Stay:
    first: date
    nights: int = 2


@workflow
async def book(stay: Stay, price: Decimal, extras: dict[str, int] | None = None) -> str:
    return f"{stay.first:%d %B} for {stay.nights * price} with {extras}"


@workflow
async def print_file(paths: list[Path]) -> str:
    return paths[0].read_text()


@pytest.fixture
def order(run):
    Path(".rabbet/flows/order.md").write_text(ORDER)
    Path(".rabbet/tools/spans.py").write_text(SPAN)
    return load_flow("order")


@asynccontextmanager
async def application(programs, listed=None, **options):
    """Gives the URL of a dashboard that is mounted beside a Runtime."""
    app = Starlette()
    listed = programs if listed is None else listed
    app.mount("/admin", create_app(authenticate=lambda _: True, programs=listed))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with Runtime(programs, **options), hosted(app, listener):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/admin"


async def post(url, form):
    async with (
        aiohttp.ClientSession() as session,
        session.post(url, data=form, allow_redirects=False) as response,
    ):
        return response.status, response.headers.get("Location") or await response.text()


async def ended(location):
    run = re.search("[0-9a-f]{16}$", location)[0]
    async with asyncio.timeout(60):
        while (await open_store().summary(run)).status == "running":
            await asyncio.sleep(0.02)
    return await open_store().trace(run)


async def test_a_form_keeps_what_was_typed_beside_its_problems_and_starts_one_run(page, order):
    def control(name):
        return page.locator(f'[id="control-input.{name}"]')

    def problem(name):
        return page.locator(f'[id="field-input.{name}"] > .problem')

    async with application([order]) as url:
        await page.goto(f"{url}/playground")
        await page.get_by_role("link", name="order").click()
        await control("scan").set_input_files(
            {"name": "März.txt", "mimeType": "text/plain", "buffer": b"two nails"}
        )
        for row, item in enumerate(["dropped", "<b>nail</b>\nlong"]):
            await control(f"lines.{row}.item").fill(item)
            await control(f"lines.{row}.price").fill("twelve")
            if not row:
                await page.get_by_role("button", name="Add to lines").click()
        await page.get_by_role("button", name="Remove lines 1").click()
        await expect(control("lines.0.item")).to_have_count(0)
        await page.get_by_role("button", name="Include span").click()
        await control("span.days").fill("31")
        await control("rush").select_option("false")
        await control("span.days").press("Enter")
        await expect(problem("due")).to_have_text("Fill this in.")
        await expect(problem("lines.1.price")).to_contain_text("not a number")
        await expect(control("due")).to_be_focused()

        await control("due").fill("2031-01-31")
        await control("lines.1.price").fill("12345678901234567.50")
        await page.locator("#send").click()
        await expect(problem("span.days")).to_contain_text("a month at most")
        await expect(page.locator(".problem")).to_have_count(1)
        assert await open_store().runs() == []

        await control("span.days").fill("30")
        await page.locator("#send").dblclick()
        await expect(page.locator("#run-status")).to_have_text("done")
        await page.go_back()
        await expect(page.locator("#recent tbody tr")).to_have_count(1)
    [summary] = await open_store().runs()
    output = (await open_store().trace(summary.run)).output
    scan = output.pop("scan")
    assert scan["name"] == "März.txt"
    assert await open_store().read_file(summary.run, scan["$file"]) == b"two nails"
    assert output == {
        "due": "2031-01-31",
        "tone": "dry",
        "rush": False,
        "lines": [{"item": "<b>nail</b>\nlong", "price": "12345678901234567.50", "count": 1}],
        "span": {"days": 30},
    }


async def test_a_chat_goes_on_in_the_conversations_page_with_its_tags(page):
    def reply(request):
        return f"**{len(request.messages)}** so far, {len(request.messages[0].media)} picture"

    users = []
    agent = Agent("desk", model=ScriptedModel(reply))
    async with application([agent], deps=lambda tags: users.append(tags["user"])) as url:
        await page.goto(f"{url}/playground/desk")
        await page.get_by_label("Message").fill("Hello")
        await page.locator("#more summary").click()
        await page.get_by_label("Tags").fill("user=u1")
        await page.locator("#control-media").set_input_files(
            {"name": "a.png", "mimeType": "image/png", "buffer": PNG}
        )
        await page.locator("#send").click()
        await expect(page.locator("#chat")).to_contain_text("1 so far, 1 picture")
        await page.get_by_label("Message").fill("And again")
        await agent.run(
            "Meanwhile",
            conversation=(await open_store().runs())[0].conversation,
            tags={"user": "u1"},
        )
        await expect(page.locator("#chat")).to_contain_text("3 so far")
        await page.locator("#send").click()
        await expect(page.locator("#chat")).to_contain_text("5 so far")
        await expect(page.locator(".from-user").last).to_contain_text("And again")
        await expect(page.get_by_label("Message")).to_have_value("")
    assert users == ["u1", "u1"]


async def test_a_rerun_from_a_visit_links_to_what_changed(page, run):
    replies = iter(["one", "two", "the old end", "the <i>new</i> end"])
    model = ScriptedModel(lambda _: next(replies))
    first = await run("staged", model=model)
    flow = Path(".rabbet/flows/staged.md")
    flow.write_text(flow.read_text().replace("the last part", "the final part"))
    async with application([load_flow("staged")], model=model) as url:
        await page.goto(f"{url}/runs/{first.id}")
        await page.locator("#visit-last").get_by_role("button", name="Rerun from here").dblclick()
        await page.get_by_role("link", name="Compare with the original").click()
        last = page.locator("#change-last")
        await expect(last.locator("[data-part=Prompt] :is(del, ins)")).to_have_text(
            ["last", "final"]
        )
        await expect(last.locator("[data-part=Output] :is(del, ins)")).to_have_text(
            ["old", "<i>new</i>"]
        )
        await expect(page.locator("#unchanged")).to_contain_text("3 visits did not change")
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        second, _ = await open_store().runs()
        saved = first.spend.tokens.total - second.spend.tokens.total
        await expect(page.locator("#tokens td").last).to_have_text(f"−{saved}")
        await page.goto(f"{url}/compare?b={first.id}")
        await page.locator("#others a").click()
        await expect(last.locator("[data-part=Prompt] del")).to_have_text("final")
    assert (await open_store().trace(second.run)).launched.rerun_from == "last"


async def test_a_workflows_form_sent_twice_is_one_run_and_an_edited_one_is_another():
    form = {"ticket": "t", "input.stay.first": "2031-03-01", "input.price": "10.10"}
    async with application([book]) as url:
        one, two = await asyncio.gather(*(post(f"{url}/playground/book", form) for _ in "12"))
        assert one == two
        assert (await ended(one[1])).output == "01 March for 20.20 with None"
        status, text = await post(f"{url}/playground/book", form | {"input.extras": '{"tea": "x"}'})
        assert status == 422
        assert re.search(r'id="problem-input.extras"[^>]*>tea: ', text)
        _, other = await post(f"{url}/playground/book", form | {"input.extras": '{"tea": 1}'})
        assert (await ended(other)).output.endswith("{'tea': 1}")
    assert len(await open_store().runs()) == 2


async def test_only_what_is_listed_starts_and_no_form_names_a_file_on_the_server(order, run):
    Path("secret.txt").write_text("secret")
    agent = Agent("desk", model=ScriptedModel(lambda _: "Hello"))
    unlisted, parked = await run("wide", "1"), await run("asking", ask="park")
    running = [order, print_file, agent, load_flow("wide")]
    async with application(running, [order, print_file, agent, book, load_flow("asking")]) as url:
        for path, form, status, words in [
            ("playground/wide", {"input": "1"}, 404, "no program"),
            ("playground/.rabbet%2Fflows%2Fwide.md", {"input": "1"}, 404, "no program"),
            (f"runs/{unlisted.id}/rerun", {"ticket": "t"}, 409, "no program that this dashboard"),
            (f"runs/{parked.id}/rerun", {"ticket": "t"}, 409, "stop it first"),
            ("playground/order", {"input.scan": "secret.txt"}, 422, "Choose a file."),
            ("playground/print_file", {"input.0": "secret.txt"}, 409, "takes a path"),
            ("playground/desk", {"input": "Hi", "conversation": "c-17"}, 422, "Only a chat"),
            ("playground/desk", {"input": "Hi", "tags": "u1"}, 422, "one tag a line"),
            (
                "playground/book",
                {"input.stay.first": "2031-03-01", "input.price": "1"},
                422,
                "no open Runtime",
            ),
        ]:
            answer = await post(f"{url}/{path}", form)
            assert answer[0] == status and words in answer[1], path
    assert len(await open_store().runs()) == 2


async def test_a_runtime_reruns_its_agent_with_the_deps_of_the_earlier_tags():
    agent, users = Agent("desk", model=ScriptedModel(["old", "new"])), []
    first = await agent.run("Hi", tags={"user": "u1"}, deps="theirs")
    async with application([agent], deps=lambda tags: users.append(tags["user"]) or "made") as url:
        _, location = await post(f"{url}/runs/{first.id}/rerun", {"ticket": "t", "visit": "desk"})
        assert (await ended(location)).output == "new"
    assert users == ["u1"]


async def test_two_runs_show_the_change_in_cost_only_if_it_is_known(monkeypatch):
    for run, usd in [("dear", 2.0), ("cheap", 0.5), ("unpriced", None)]:
        await past_run(monkeypatch, 60, run, prompted("a@1"), replied("a@1", "p/small", usd))
    async with application([]) as url, aiohttp.ClientSession() as session:
        for other, change in [("cheap", "−$1.50"), ("dear", "none"), ("unpriced", "unknown")]:
            text = await (await session.get(f"{url}/compare?a=dear&b={other}")).text()
            assert re.search('<tr id="cost">.*<td>(.*)</td></tr>', text)[1] == change


HELD = """
import time
from pathlib import Path
from rabbet import step, workflow

def hold() -> str:
    while not Path("go").exists():
        time.sleep(0.02)
    return "went"

@workflow
async def held(word: str) -> str:
    return word + await step(hold)
"""


async def test_runs_that_rabbet_ui_starts_outlive_it(run):
    Path("jobs.py").write_text(HELD)
    earlier = await run("wide", "1")
    try:
        with started("jobs.py:held") as ui:
            (_, location), (_, again) = await asyncio.gather(
                post(ui.opening("/playground/held"), {"input": "--it "}),
                post(ui.opening(f"/runs/{earlier.id}/rerun"), {"ticket": "t", "visit": "all"}),
            )
    finally:
        Path("go").touch()
    assert ui.process.returncode is not None
    assert (await ended(location)).output == "--it went"
    assert (await ended(again)).summary.rerun_of == earlier.id


async def test_a_change_deep_in_a_long_text_is_shown_and_the_rest_is_left_out():
    filler = "word " * 20_000
    before, after = differences(f"{filler}yes {filler}", f"{filler}no {filler}")
    assert [text for kind, text in before + after if kind == "changed"] == ["yes", "no"]
    assert sum(len(text) for _, text in before) < 1000
