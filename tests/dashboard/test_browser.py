"""A real browser, on a dashboard in this process unless a test needs `rabbet ui` itself."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from rabbet import Agent, Runtime, ScriptedModel, load_flow, record
from rabbet.store import open_store
from tests.support import server
from tests.support.dashboard import IN_BROWSER, IS_FIREFOX, started
from tests.support.mounted import application

pytestmark = IN_BROWSER

MARKUP = "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"
HIDDEN_COLUMNS = """[...document.querySelectorAll("th")]
    .filter((cell) => cell.getBoundingClientRect().right > innerWidth).length"""


@pytest.fixture
def other_process():
    with started() as dashboard:
        yield dashboard


def status(page, path):
    return page.locator(f'[id="row-{path}"] > .row .status')


async def test_a_live_run_fills_in_and_leaves_the_reader_alone(
    page, run, serve, gate, other_process
):
    ui = other_process
    serve([server.call("stock", item="screws"), "Counted.", gate.before("Both."), "All done."])
    await page.goto(ui.opening("/runs"))
    await expect(page.get_by_text("No runs yet")).to_be_visible()
    assert page.url == ui.at("/runs")

    running = asyncio.create_task(run("staged"))
    await page.get_by_role("link", name="staged").click()
    await expect(status(page, "both/right/count")).to_have_accessible_name("done")
    await expect(status(page, "both/left/second")).to_have_accessible_name("running")
    await expect(status(page, "last")).to_have_accessible_name("pending")

    await page.locator("#outline").get_by_text("first").click()
    await expect(page.locator("#transcript .visit")).to_have_count(1)
    await expect(page.locator("#transcript pre", has_text="Do the first part.")).to_be_visible()
    result, opener = page.get_by_text("41 screws in stock"), page.locator(".call > summary")
    await expect(result).to_be_hidden()
    await opener.press("Enter")
    await expect(result).to_be_visible()

    gate.set()
    await running
    await expect(page.locator("#output")).to_contain_text("All done.")
    await expect(status(page, "last")).to_have_accessible_name("done")
    await expect(result).to_be_visible()
    await expect(opener).to_be_focused()

    left, right, last = [
        await page.locator(f'[id="row-{path}"] .bar').bounding_box()
        for path in ("both/left/second", "both/right/count", "last")
    ]
    assert left["x"] == pytest.approx(right["x"], abs=1)
    assert last["x"] > left["x"] + left["width"] / 2
    await page.go_back()
    await expect(page.locator("#transcript .visit")).to_have_count(4)


async def test_questions_are_answered_and_half_an_answer_survives_updates(page, run, ui):
    other = await run("asking", ask="park")
    parked = await run("asking", ask="park")
    await page.goto(ui.opening("/inbox"))
    await page.locator(f'[id^="wait-{parked.id}"]').get_by_role("button", name="green").click()
    note = page.get_by_label("Your answer")
    await note.fill("Half\nan")

    await page.request.post(ui.at(f"/runs/{other.id}/stop"))
    await expect(page.locator(".wait")).to_have_count(1)
    await run("asking", ask="park")
    await expect(page.locator(".wait")).to_have_count(2)
    await page.keyboard.type(" answer, café")
    await page.keyboard.press("Control+Enter")
    await expect(note).to_have_count(0)

    await page.goto(ui.at(f"/runs/{parked.id}"))
    await expect(page.locator("#run-status")).to_have_text("done")
    trace = await open_store().trace(parked.id)
    assert trace.output == "Half\nan answer, café"
    assert trace.by_path["colour"].outcome.value["answer"] == "green"


async def test_stop_and_resume_and_no_resume_that_must_be_refused(page, run, ui):
    parked, hopeless = await run("asking", ask="park"), await run("wide", "1001")
    await page.goto(ui.opening(f"/runs/{parked.id}"))
    await page.get_by_role("button", name="Stop").dblclick(delay=100)
    await expect(page.locator("#run-status")).to_have_text("stopped")
    await page.get_by_role("button", name="Resume").click()
    await expect(page.get_by_role("button", name="green")).to_be_visible()

    await page.goto(ui.at(f"/runs/{hopeless.id}"))
    await expect(page.locator("#no-resume")).to_contain_text(f"rabbet rerun {hopeless.id}")
    await expect(page.get_by_role("button", name="Resume")).to_have_count(0)


async def test_filters_apply_as_they_are_typed_and_are_links(page, run, serve, ui):
    serve(["One.", "Two.", server.error(400, "No such model.")])
    for input in ("red hinges", "green hinges", "green nails"):
        await run("simple", input)
    await page.goto(ui.opening("/runs"))
    rows = page.locator(".runs tbody tr")
    await expect(rows).to_have_count(3)
    await page.keyboard.type("/green")
    await expect(rows).to_have_count(2)
    await expect(page.get_by_label("Search")).to_be_focused()
    await page.get_by_label("Status").select_option("done")
    await expect(rows).to_have_text([re.compile("green hinges")])
    assert page.url == ui.at("/runs?q=green&status=done")

    await page.reload()
    await expect(page.get_by_label("Status")).to_have_value("done")
    await page.keyboard.press("j")
    await page.keyboard.press("Enter")
    await expect(page.locator("#output")).to_contain_text("Two.")


async def test_eval_history_leads_to_a_comparison_and_a_trace(page, evaluate, ui):
    await evaluate(wrong="ab")
    await evaluate(wrong="a", skip="d")
    await page.goto(ui.opening("/evals"))
    await page.get_by_role("link", name="sums").click()
    await expect(page.locator(".whisker")).to_have_count(2)
    await expect(page.locator("rect.tone-gap")).to_have_count(1)
    await evaluate(broken="a")
    await expect(page.locator(".whisker")).to_have_count(3)
    await expect(page.locator(".cells")).to_have_text(["✕✕!", "✕✓✓", "✓✓✓", "✓–✓"])

    await page.get_by_role("link", name="b", exact=True).click()
    await expect(page.locator(".cells")).to_have_text(["✕✓✓"])
    await page.locator("[name=a]").last.check()
    await page.get_by_role("button", name="Compare A with B").click()
    improved = page.get_by_role("row", name="better")
    await expect(improved.get_by_role("rowheader")).to_have_text("b")
    await improved.get_by_role("link", name="Trace").first.click()
    await expect(page.locator("#ends .value")).to_have_text(["Is it b", "no"])


async def test_markup_stays_text_on_every_page_and_each_fits_a_phone(
    page, run, serve, evaluate, ui
):
    serve([server.calls((MARKUP, {MARKUP: MARKUP}), ("stock", {"item": MARKUP})), MARKUP])
    done, parked = await run("simple", MARKUP), await run("confirming", MARKUP, ask="park")
    report = await evaluate(wrong="a", answer=MARKUP, suite=MARKUP, model=MARKUP)
    with record():
        await Agent(MARKUP, model=ScriptedModel([MARKUP], MARKUP)).prompt(MARKUP)
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(ui.opening(f"/runs/{done.id}"))
    await expect(page.locator("#output .value")).to_have_text(MARKUP)

    await page.goto(ui.at("/evals"))
    suite = await page.locator("[data-row]").get_attribute("href")
    for path in [
        *("/", "/runs", f"/runs?q={MARKUP}&name={MARKUP}", "/inbox", "/evals", suite),
        *(f"/runs/{done.id}?visit={MARKUP}", f"/runs/{done.id}", f"/runs/{parked.id}"),
        *(f"/evals/{report.id}", f"/evals/compare?a={report.id}&b={report.id}"),
        f"/runs?status={MARKUP}",
    ]:
        await page.goto(ui.at(path))
        await expect(page.locator("main")).to_contain_text("<img src=x")
        assert await page.locator("main :is(img, script, [onerror])").count() == 0, path
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path
        if path in ("/runs", suite) or "compare" in path:
            assert await page.evaluate(HIDDEN_COLUMNS) == 0, path


@pytest.mark.skipif(IS_FIREFOX, reason="Playwright cannot set the system's theme in Firefox")
async def test_the_theme_follows_the_system_until_one_is_chosen(page, ui):
    await page.emulate_media(color_scheme="dark")
    await page.goto(ui.opening("/"))
    await expect(page.locator("body")).to_have_css("background-color", "rgb(16, 17, 20)")
    await page.get_by_label("Switch between light and dark").click()
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(248, 248, 250)")


async def test_two_dashboards_keep_their_own_cookies_and_one_that_ends_says_so(page, ui):
    await page.goto(ui.opening("/"))
    with started() as second:
        await page.goto(second.opening("/"))
        assert (await page.goto(ui.at("/runs"))).status == 200
        assert (await page.goto(second.at("/runs"))).status == 200
        await expect(page.get_by_role("status")).to_have_text("Live")
    await expect(page.get_by_role("status")).to_have_text("Offline")


async def test_a_question_can_be_answered_with_scripts_off(browser, run, ui):
    parked = await run("asking", ask="park")
    async with await browser.new_context(java_script_enabled=False) as context:
        page = await context.new_page()
        await page.goto(ui.opening(f"/runs/{parked.id}"))
        await page.get_by_role("button", name="red").click()
        await page.wait_for_url(ui.at(f"/runs/{parked.id}"))
    assert (await open_store().trace(parked.id)).by_path["colour"].answers == {"colour@1": "red"}


WORKFLOW = """
import asyncio
from rabbet import Agent, ask, step, workflow

def double(n: int) -> int:
    return n * 2

@workflow
async def sums() -> int:
    both = await asyncio.gather(step(double, 1), step(double, 2))
    await Agent("teller").prompt("Say it.")
    if await ask("Add them?", bool):
        await asyncio.sleep(86400)
    return sum(both)
"""


async def test_a_workflow_has_an_outline_and_is_answered(page, project, serve, ui):
    serve(["Two and four."])
    project.write("sums.py", WORKFLOW)
    arguments = ("run", "sums.py:sums", "--ask", "park")
    run = (await asyncio.to_thread(project.json, *arguments, status=3))["run"]
    await page.goto(ui.opening(f"/runs/{run}"))
    await expect(page.locator('#outline [id^="row-double."] .bar')).to_have_count(2)
    await expect(page.locator("#transcript")).to_contain_text("Two and four.")
    await page.get_by_role("button", name="Yes").click()
    await expect(page.locator('[id^="row-sleep."] > .row .status')).to_have_accessible_name(
        "waiting"
    )
    await page.goto(ui.at("/inbox"))
    await expect(page.locator(".wait")).to_have_count(0)


async def test_a_mounted_dashboard_is_live_and_notices_a_lost_sign_in(page, run, monkeypatch):
    monkeypatch.setattr("rabbet.dashboard.live.MOUNTED_SECONDS", 0)
    async with application() as app, Runtime([load_flow("asking")]):
        await page.goto(f"{app.origin}/sign-in")
        await page.goto(f"{app.origin}/admin/rabbet/inbox")
        await expect(page.get_by_role("status")).to_have_text("Live")
        await run("asking", ask="park")
        await page.get_by_role("button", name="green").click()
        await page.get_by_label("Your answer").fill("None.")

        await page.context.clear_cookies()
        await page.keyboard.press("Control+Enter")
        await expect(page.get_by_role("alert")).to_contain_text("sign in again")
        await expect(page.get_by_label("Your answer")).to_have_value("None.")
