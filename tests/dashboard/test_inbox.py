"""The inbox in a browser. Runs go on in a `Runtime` here, unless a test is about the processes."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest_asyncio
from playwright.async_api import expect

from rabbet import Agent, Runtime, load_flow, tool
from rabbet.cli.detached import DetachedControl
from rabbet.dashboard import serving
from rabbet.store import open_store
from tests.support import server
from tests.support.dashboard import IN_BROWSER, PHONE, Dashboard
from tests.support.mounted import application
from tests.support.postgres import PostgresServer
from tests.support.temporal import OnTemporal, temporal_server  # noqa: F401

pytestmark = IN_BROWSER

SCRIPT = 'set -e\necho "refund" > $OUT'


@asynccontextmanager
async def mounted(page, **options):
    """Gives the dashboard's address. Leaving the page first spares a wait for its event stream."""
    async with application(**options) as app:
        await page.context.add_cookies([{"name": "user", "value": "admin", "url": app.origin}])
        yield f"{app.origin}/admin/rabbet"
        await page.goto("about:blank")


@pytest_asyncio.fixture(loop_scope="session")
async def app(page):
    async with mounted(page) as address:
        yield address


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def over(run):
    async with asyncio.timeout(60):
        while (await open_store().summary(run)).status not in ("done", "failed"):
            await asyncio.sleep(0.02)
    return await open_store().trace(run)


async def test_a_second_click_does_not_reach_the_card_that_slides_under_it(page, run, app):
    runs = [await run("confirming", ask="park") for _ in range(3)]
    await page.goto(f"{app}/inbox")
    # The page's timers wait, so that the second click is early on a machine of any speed.
    await page.evaluate("""() => {
        const [later, held] = [setTimeout, []];
        window.setTimeout = (call, wait) => (wait === 700 ? held.push(call) : later(call, wait));
        window.letGo = () => { window.setTimeout = later; held.forEach((call) => call()); };
    }""")
    yes = button(page, "Yes")
    place = await yes.first.bounding_box()
    await yes.first.click()
    await expect(yes).to_have_count(2)
    assert await yes.first.bounding_box() == place
    middle = place["x"] + place["width"] / 2, place["y"] + place["height"] / 2
    await page.mouse.click(*middle)
    await page.evaluate("letGo()")

    await button(page, "No").last.click()
    await expect(yes).to_have_count(1)
    assert [each.run for each in await open_store().waits()] == [runs[1].id]


async def test_a_card_has_enough_to_decide_on_and_an_edit_is_checked(page, run, serve, app):
    asked = server.call("order", item=SCRIPT)
    model = serve([server.calls(("order", {"item": SCRIPT}), text="We are out."), asked, "Done."])
    async with Runtime([load_flow("simple")]):
        parked = await run("simple", "Restock <b>now</b>", ask="park", tags={"shop": "north"})
        await page.goto(f"{app}/inbox")
        for told in (parked.id, "shop=north", "Restock <b>now</b>", "clerk", "We are out."):
            await expect(page.locator(".background")).to_contain_text(told)
        assert await page.locator(".arguments .value").inner_text() == SCRIPT

        await page.get_by_label("Reason to deny").fill("Not before Monday.")
        await button(page, "Deny").click()
        await expect(page.get_by_text("We are out.")).to_have_count(0)
        await page.get_by_text("Edit the arguments").click()
        assert "Not before Monday." in str(model.requests[1])
        await expect(button(page, "Approve")).to_be_hidden()

        edit = page.get_by_label("Arguments, as JSON")
        for wrong, why in [('{"item": ', "not JSON"), ("[]", "object"), ('{"item": [3]}', "item")]:
            await edit.fill(wrong)
            await button(page, "Run with these").click()
            await expect(page.locator(".amend").get_by_role("alert")).to_contain_text(why)
            await expect(edit).to_have_value(wrong)
        await edit.fill('{"item": "tacks"}')
        await button(page, "Run with these").click()
        assert (await over(parked.id)).output == "Done."
    assert Path("ordered.txt").read_text() == "tacks"
    await expect(page.get_by_text("export RABBET_STORE=")).to_be_visible()
    await expect(page.get_by_label("Your draft")).to_have_count(0)


async def test_two_cards_of_one_run_are_approved_at_once_on_postgresql(page, run, monkeypatch):
    with PostgresServer() as database, socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("RABBET_STORE", database.url())
        parked, store = await run("ordering", ask="park"), open_store()
        async with serving(store, DetachedControl(store), listener) as url:
            await page.goto(Dashboard(url).opening("/inbox"))
            items = page.locator("dt:text-is('Item') + dd")
            await expect(items).to_have_text(["nails", "screws"])
            replies = asyncio.Queue()
            page.on("response", lambda r: r.request.method == "POST" and replies.put_nowait(r))
            await button(page, "Approve").evaluate_all("(all) => all.forEach((b) => b.click())")
            assert (await over(parked.id)).summary.status == "done"
            assert [(await replies.get()).status for _ in range(2)] == [303, 303]
            await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
        store.close()


async def test_a_run_on_temporal_is_answered(page, project, serve, ui, temporal_server):  # noqa: F811
    project.flow("- { id: q, ask: Which? }")
    async with OnTemporal(temporal_server) as engine:
        parked = await engine.run(ask="park")
        await page.goto(ui.opening(f"/runs/{parked.id}"))
        await page.get_by_label("Your answer").fill("Teal.")
        await button(page, "Answer").click()
        await expect(page.locator("#output")).to_contain_text("Teal.")


async def test_a_run_cut_off_in_a_tool_is_there_and_its_call_is_settled(page, serve, app):
    begun = asyncio.Event()

    @tool
    async def refund(order: int) -> str:
        """Refund an order."""
        begun.set()
        await asyncio.Event().wait()

    model = serve([server.call("refund", order=4711), "Refunded."])
    agent = Agent("desk", tools=[refund])
    running = asyncio.create_task(agent.run("Refund it.", run_id="r"))
    await begun.wait()
    running.cancel()
    with suppress(asyncio.CancelledError):
        await running

    await page.goto(f"{app}/inbox")
    for told in ("Interrupted", "in a call of refund", "4711", "no open Runtime"):
        await expect(page.locator(".wait")).to_contain_text(told)
    await expect(page.locator(".count")).to_have_text("1")
    await expect(button(page, "Resume")).to_have_count(0)
    async with Runtime([agent]):
        await page.get_by_label("Its result").fill("Receipt 88")
        await button(page, "It did happen").click()
        assert (await over("r")).output == "Refunded."
    assert "Receipt 88" in str(model.requests[1])


async def test_an_answered_run_that_cannot_go_on_stays_with_why(page, run, serve, ui, monkeypatch):
    origin = serve([]).origin
    with monkeypatch.context() as patch:
        patch.setenv("ANTHROPIC_BASE_URL", origin)
        patch.setenv("ANTHROPIC_API_KEY", "sk-test")
        await run("confirming", ask="park", model="anthropic/claude-sonnet-5")
    await page.goto(ui.opening("/inbox"))
    await button(page, "Yes").click()
    await expect(page.locator(".wait .refusal")).to_contain_text("ANTHROPIC_API_KEY")
    await expect(button(page, "Resume")).to_be_visible()
    await button(page, "Stop").click()
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()


async def test_a_question_that_times_out_loses_its_form_and_not_its_draft(
    page, run, ui, monkeypatch
):
    [wait] = (await run("hurried", ask="park")).waiting

    class Clock:
        now = wait.deadline - 0.2
        time = classmethod(lambda cls: cls.now)

    monkeypatch.setattr("rabbet.dashboard.needs.time", Clock)
    await page.goto(ui.opening("/inbox?skip=50"))  # A page that has been emptied.
    await page.get_by_label("Your answer").fill(" \n")
    await button(page, "Answer").click()
    await expect(page.get_by_role("alert")).to_contain_text("blank")
    await page.get_by_label("Your answer").fill("Too slow")
    Clock.now += 10
    await expect(page.locator(".wait h2")).to_have_text("Timed out")
    await expect(page.locator(".wait form")).to_have_text(["Resume", "Stop"])
    await expect(page.get_by_label("Your draft")).to_have_value("Too slow")


async def test_a_draft_outlives_a_restart_and_an_answer_from_elsewhere(page, run):
    parked, store = await run("hurried", ask="park"), open_store()
    control, notice = DetachedControl(store), page.locator("#notice")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        async with serving(store, control, listener) as url:
            await page.goto(Dashboard(url).opening("/inbox"))
            await page.get_by_label("Your answer").fill("Half\nan answer")
    await expect(notice).to_contain_text("does not answer")
    with socket.create_server(address) as listener:
        async with serving(store, control, listener) as url:
            await expect(notice).to_contain_text("The token is new each time")
            await page.goto(Dashboard(url).opening(f"/runs/{parked.id}"))
            await expect(page.get_by_label("Your answer")).to_have_value("Half\nan answer")

            await store.answer(parked.id, parked.waiting[0].id, "From another tab.")
            await expect(page.locator(".left-draft")).to_contain_text("answered elsewhere")
            await page.reload()
            await expect(page.get_by_label("Your draft")).to_have_value("Half\nan answer")
            await button(page, "Discard").click()
            assert await page.evaluate("localStorage.length") == 0


async def test_a_link_from_another_site_opens_a_run_until_it_is_pruned(page, run, ui):
    await run("wide", "1", run_id="orders/7")
    await page.set_viewport_size(PHONE)
    await page.goto(ui.opening("/inbox"))
    await page.goto(ui.at("/").replace("127.0.0.1", "localhost"))  # To a browser, another site.
    await page.evaluate("(url) => { location.href = url; }", ui.at("/runs/orders/7"))
    await expect(page.get_by_role("heading", name="wide")).to_be_visible()

    theme = await page.locator("#theme").bounding_box()
    tabs = [await tab.bounding_box() for tab in await page.locator(".top nav a").all()]
    [row] = {box["y"] for box in tabs}
    assert row >= theme["y"] + theme["height"]
    assert all(0 <= box["x"] <= PHONE["width"] - box["width"] for box in tabs)

    await open_store().prune(status="done")
    await expect(page.locator("#notice")).to_contain_text("pruned")


async def test_a_control_written_for_the_release_is_offered_only_what_it_takes(page, run):
    calls = asyncio.Queue()

    class Control:
        async def answer(self, run, wait, value, **ignored):
            calls.put_nowait((value, ignored))

        resume = stop = answer

    parked = await run("ordering", ask="park")
    async with mounted(page, control=Control()) as address:
        await page.goto(f"{address}/inbox")
        await expect(page.locator(".wait textarea")).to_have_count(0)
        form = {"wait": parked.waiting[0].id, "value": "yes", "args": "{}"}
        edited = await page.request.post(f"{address}/runs/{parked.id}/answer", form=form)
        assert edited.status == 409
        await button(page, "Deny").first.click()
        assert await calls.get() == ("no", {})
