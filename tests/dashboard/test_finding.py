"""Search, filters, sorting and the figures of the overview and of evals, in a browser."""

import re
import time

from playwright.async_api import expect

from rabbet.agent.facts import AttemptLost, HandedOff
from rabbet.store import EvalResult, EvalRun, open_store
from tests.support.dashboard import IN_BROWSER
from tests.support.journals import prompted, replied, whole_run

pytestmark = IN_BROWSER

HOUR, DAY = 3600, 86400


async def past_run(monkeypatch, ago, run, *facts, **launch):
    then = time.time() - ago
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: then)
        await whole_run(open_store(), run, *facts, **({"name": run} | launch))
    return time.strftime("%Y-%m-%d", time.localtime(then))


def listed(page):
    return expect(page.locator(".runs .covers"))


async def test_runs_are_searched_filtered_and_sorted(page, ui, monkeypatch):
    long = "x " * 475 + "a late phrase"
    day = await past_run(monkeypatch, 3 * DAY, "old", input=long, tags={"batch": "june"})
    spare = [AttemptLost("a@1", "down", True), replied("a@1", "q/spare", 9.0, "我想申请退款")]
    await past_run(monkeypatch, HOUR, "dear", prompted("a@1", "host"), *spare, tags={"user": "u1"})
    await past_run(monkeypatch, 60, "new", prompted("a@1"), replied("a@1"))

    await page.goto(ui.opening(f"/runs?until={int(time.time() - DAY)}"))
    await listed(page).to_have_text(["old"])
    await page.get_by_label("Time", exact=True).select_option("24h")
    await listed(page).to_have_text(["new", "dear"])
    assert "until" not in page.url
    await expect(page.locator("#run-dear")).to_contain_text("q/spare")
    await expect(page.locator("#run-dear")).not_to_contain_text("p/small")
    for cell in (page.get_by_text("$9.00"), page.locator("#run-dear time")):
        await expect(cell).to_be_in_viewport(ratio=1)

    for name in ("From", "To"):
        await page.get_by_label(name, exact=True).fill(day)
    await listed(page).to_have_text(["old"])
    assert "range" not in page.url
    await page.get_by_role("link", name="Clear").click()
    await page.wait_for_load_state()  # Typing searches only once the scripts have run.

    search = page.get_by_label("Search")
    for text, found in [("LATE phrase", ["old"]), ("退款", ["dear"])]:
        await search.fill(text)
        await listed(page).to_have_text(found)
    await search.press("Escape")
    await expect(search).not_to_be_focused()
    await expect(search).to_have_value("退款")
    await search.fill("")

    await page.get_by_label("Batch").select_option("june")
    await listed(page).to_have_text(["old"])
    await page.get_by_label("Batch").select_option("")
    await page.get_by_label("Tag").fill("user=u1")
    await listed(page).to_have_text(["dear"])
    await page.get_by_label("Tag").fill("")
    await listed(page).to_have_count(3)
    for order in (["dear", "new", "old"], ["old", "new", "dear"]):
        await page.get_by_role("link", name="Cost").click()
        await listed(page).to_have_text(order)
    await page.get_by_label("Agent").select_option("clerk")
    await listed(page).to_have_text(["new"])
    assert "sort=cost" in page.url


async def test_the_overviews_tables_add_up_and_agree_with_the_list(page, ui, monkeypatch):
    busy = [f for n in range(28) for f in (prompted(f"a@{n}", f"a{n:02}"), replied(f"a@{n}"))]
    handed = [prompted("a@1", "a00"), HandedOff("a@1", "rich", "p/big"), replied("a@1", cost=21.0)]
    killed = [prompted("a@1", "killed"), replied("a@1", "p/big", 9.0)]
    await past_run(monkeypatch, DAY + 90, "too-old", replied("a@1"))
    await past_run(monkeypatch, 5 * HOUR, "unpriced", prompted("a@1"), replied("a@1", cost=None))
    await past_run(monkeypatch, 120, "busy", *busy, ending="failed")
    await past_run(monkeypatch, 120, "handed", *handed, tags={"user": "ada"})
    await past_run(monkeypatch, 120, "killed", *killed, ending=None, tags={"user": "bo"})

    await page.goto(ui.opening("/?range=24h"))
    runs, failures, _, _, cost, _ = await page.locator(".chart").all()
    await expect(runs.locator(".headline")).to_have_text("4")
    await expect(cost.locator(".headline")).to_contain_text("≥ $37.00")
    await expect(cost.locator("rect.tone-unknown")).to_have_count(1)
    await expect(cost.locator("title", has_text="cost unknown for 1 run")).to_have_count(1)
    for table, first in [("agent", "rich"), ("model", "p/small"), ("tag", "ada")]:
        await expect(page.locator(f"#by-{table} tbody th").first).to_have_text(first)
        cells = await page.locator(f"#by-{table} td:nth-child(3)").all_inner_texts()
        assert sum(map(float, re.findall(r"\$([\d.]+)", " ".join(cells)))) == 37
    await expect(page.locator("#by-agent tfoot th")).to_have_text("6 other agents")
    await page.locator("#by-agent").get_by_role("link", name="Turns").click()
    await expect(page.locator("#by-agent tbody th").first).to_have_text("a00")

    await failures.locator(".slot", has_text=re.compile("failed [1-9]")).click()
    await listed(page).to_have_text(["busy"])
    await page.get_by_label("Time", exact=True).select_option("24h")
    await page.get_by_label("Status").select_option("")
    await listed(page).to_have_count(4)


async def test_an_unfinished_eval_is_marked_and_passed_over(page, ui, evaluate):
    store, first = open_store(), await evaluate(wrong="ab")
    model = (await store.find_eval(first.id)).model
    for id, result in [
        ("judged", {"status": "failed", "errored": True, "detail": {"error": "metric"}}),
        ("killed", {"status": "passed"}),
    ]:
        await store.begin_eval(EvalRun(id=id, suite="sums", model=model, started=time.time()))
        await store.add_eval_result(EvalResult(eval_id=id, case="a", **result))
    await page.goto(ui.opening("/evals"))
    await expect(page.locator(".headline")).to_contain_text(re.compile("^50%.*unfinished"))

    await page.get_by_role("link", name="sums").click()
    await expect(page.locator("#eval-killed")).to_contain_text("unfinished")
    await expect(page.locator("#eval-killed")).not_to_contain_text("100%")
    await page.get_by_role("link", name="Pass rate").first.click()
    await expect(page.locator("th.name")).to_have_text(["c", "d", "a", "b"])

    await page.goto(ui.at(f"/evals/compare?a={first.id}&b=judged"))
    await expect(page.locator("h1")).to_have_text("Nothing to compare")

    last = await evaluate(wrong="a")
    await page.goto(ui.at(f"/runs/{last.cases[0].samples[0].run}"))
    await page.locator(".facts div", has_text="Eval case").get_by_role("link").click()
    before = page.get_by_role("link", name="Compare with the one before")
    await expect(before).to_have_attribute("href", f"/evals/compare?a={first.id}&b={last.id}")
