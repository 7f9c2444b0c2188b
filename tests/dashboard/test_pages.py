"""What the pages hold as the server sends them, with no script run."""

import gc
import html
import re
from urllib.parse import quote

import pytest

from rabbet import Agent, AgentError, Media, ScriptedModel, load_flow, record
from rabbet.dashboard import words
from rabbet.events import Spend
from rabbet.models import ModelError, call, submit
from rabbet.runtime import answer
from rabbet.store import VisitTrace, open_store
from rabbet.store.views.timeline import Timeline
from tests.support import server
from tests.support.project import Project
from tests.support.repos import Repo


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def href(page, label):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{label}<', page)[1])


def listed(page):
    return re.findall(r'<tr id="run-(\w+)"', page)


async def record_runs(count, name="helper", model="small"):
    with record():
        for number in range(count):
            await Agent(name, model=ScriptedModel(["Done."], model)).prompt(f"Job {number}")


async def test_an_empty_store_says_how_to_begin(site):
    for path, advice in [
        ("/", "rabbet run hello"),
        ("/runs", "record()"),
        ("/inbox", "--ask park"),
        ("/evals", "rabbet eval triage"),
    ]:
        assert advice in await site.get(path)


async def test_the_overview_sums_runs_by_agent_and_model(site, run, serve):
    serve(["One.", "Two.", "Three.", server.error(400, "No such model.")])
    for _ in range(4):
        await run("simple")
    for span in ("1h", "24h", "7d", "30d", "all"):
        page = text_of(await site.get(f"/?range={span}"))
        assert "25% 1 of 4 ended" in page and "45 30 in · 15 out" in page
        assert "clerk 4 unknown 45 25%" in page and "openai-chat/test 4 unknown 45 25%" in page


async def test_runs_are_paged_with_their_filters_kept(site):
    await record_runs(60)
    await record_runs(2, name="other", model="large")
    first = await site.get("/runs?name=helper")
    second = await site.get(href(first, "Older"))
    everyone = [each.run for each in await open_store().runs(name="helper", limit=None)]
    assert (len(listed(first)), listed(first) + listed(second)) == (50, everyone)
    assert ">Older<" not in second
    for query, count in [
        ("model=scripted/large", 2),
        ("q=JOB+59", 1),
        ("q=%25", 0),
        ("status=failed", 0),
        ("until=1000", 0),
        ("range=1h&name=other&status=done&q=", 2),
    ]:
        assert len(listed(await site.get(f"/runs?{query}"))) == count, query


async def test_bad_values_are_refused_or_ignored(site, run, evaluate):
    parked, report = await run("asking", ask="park"), await evaluate()
    assert "`status` is one of running, waiting" in text_of(await site.get("/runs?status=x", 400))
    assert "there is no run 'zzz'" in text_of(await site.get("/runs/zzz", 404))
    pages = {
        "/?": "range whole",
        "/runs?": "q status name model range since until before",
        "/inbox?": "skip",
        f"/runs/{parked.id}?": "visit",
        "/evals?": "skip",
        "/evals/suite?": "name",
        "/evals/suite?name=sums&": "model case skip",
        f"/evals/compare?a={report.id}&": "b",
        f"/evals/{report.id}?": "case skip",
    }
    values = ["", "-1", "nan", "9" * 10, "9" * 400, "%00", "%ff%ed%a0%80", "²", "'%22<", "1.5_%00"]
    paths = [f"{page}{name}=" for page, names in pages.items() for name in names.split()]
    for path in [*paths, "/runs/", "/evals/", "/static/", "/events?run=x"]:
        for value in values:
            async with site.session.get(site.opening(path + value)) as response:
                assert response.status < 500, path + value


async def test_a_failed_run_leads_with_its_cause(site, run, serve):
    serve(["First.", server.error(400, "No such model.")])
    failed = await run("staged")
    page = text_of(await site.get(f"/runs/{failed.id[:6]}"))
    cause = page.index("Failed with provider at both/left/second")
    assert cause < page.index("No such model.") < page.index("Input nails")
    assert "41 nails in stock" in page


async def test_a_visit_shows_its_prompt_refusals_and_ledger(site, run, serve):
    resolved = [{"id": "o1", "how": "addressed"}]
    serve(
        [
            server.call("verdict", approved="perhaps"),
            server.call("verdict", approved=False, raised=["Count them again."]),
            server.call("verdict", approved=True, resolved=resolved),
        ]
    )
    done = await run("reviewing")
    first, second = [
        text_of(await site.get(f"/runs/{done.id}?visit={quote(path)}")).partition("whole run")[2]
        for path in ("polish#1/review", "polish#2")
    ]
    assert "You mind the shop." in first and "Do the review part." in first
    assert "verdict refused" in first and "30 tokens" in first and "Open in the ledger" not in first
    assert "Open in the ledger o1 Count them again." in second and "refused" not in second
    outline = text_of(await site.get(f"/runs/{done.id}"))
    assert "when !polish.output.converged not taken otherwise" in outline


async def test_a_recorded_agent_shows_its_steps_and_delegates(site):
    inner = Agent("counter", instructions="You count.", model=ScriptedModel(["Seven."]))

    async def count(thing: str) -> str:
        """Count something."""
        return (await inner.prompt(f"Count the {thing}")).text

    model = ScriptedModel([call("count", thing="hinges"), submit("many"), submit(7)])
    with record():
        await Agent("boss", model=model, tools=[count], output=int).prompt("How many?")
    [recorded] = await open_store().runs()
    page = text_of(await site.get(f"/runs/{recorded.run}"))
    for said in ("How many?", '"thing": "hinges"', "Count the hinges", "Seven.", "submit refused"):
        assert said in page
    assert "Resume" not in page
    assert "only flows can go on" in await site.post(f"/runs/{recorded.run}/resume", 409)


async def test_an_agent_with_no_reply_says_so(site):
    with record(), pytest.raises(AgentError):
        await Agent("mute", model=ScriptedModel([ModelError("It is down.")])).prompt("Hello?")
    [recorded] = await open_store().runs()
    assert "No model has replied." in await site.get(f"/runs/{recorded.run}")


async def test_a_last_slash_changes_nothing(site):
    await record_runs(2)
    [run] = listed(await site.get("/runs/?q=job+1"))
    assert "Job 1" in await site.get(f"/runs/{run}/")
    await site.get("/nowhere/", 404)


async def test_a_search_takes_every_character_as_itself(site):
    inputs = ["100% off", "1000 off", "a_c", "abc", "x\\y", "xy", "z" * 120 + "1", "z" * 120 + "2"]
    with record():
        for text in inputs:
            await Agent("finder", model=ScriptedModel(["Done."])).prompt(text)
    for text in inputs:
        assert len(listed(await site.get(f"/runs?q={quote(text.upper())}"))) == 1, text


async def test_a_page_keeps_only_the_visits_that_it_shows(site, run):
    def kept():
        return sum(type(each) is VisitTrace for each in gc.get_objects())

    failed = await run("wide", "300")
    gc.disable()
    try:
        before = kept()
        page = await site.get(f"/runs/{failed.id}?visit=each")
        assert kept() - before <= 20
    finally:
        gc.enable()
    assert 'id="scope-cause"' in page


async def test_a_huge_value_is_cut_and_can_be_had_whole(site, run):
    huge = "<b>é</b>" * 100_000
    parked = await run("confirming", huge, ask="park", model=ScriptedModel([]))
    page = await site.get(f"/runs/{parked.id}")
    assert len(page) < 100_000
    assert "the start of 800,000 characters" in page
    link = href(page[page.index('id="ends"') :], "Show all of it")
    async with site.session.get(site.opening(link)) as response:
        assert (response.content_type, await response.text()) == ("text/plain", huge)
    assert huge in await site.get(href(await site.get("/inbox"), "Show all of it"))


async def test_a_long_map_shows_one_page_and_whatever_failed(site, run):
    failed = await run("wide", "300")

    def items(page):
        return [int(number) for number in re.findall(r'id="row-each\[(\d+)\]/half"', page)]

    page = await site.get(f"/runs/{failed.id}")
    assert items(page) == [*range(1, 51), 77]
    assert "77 is unlucky" in page
    assert items(await site.get(href(page, "223 more"))) == list(range(51, 101))
    last = await site.get(f"/runs/{failed.id}?visit=each[300]/half")
    assert items(last) == [77, *range(251, 301)]
    assert "Output 150" in text_of(last)


async def test_eval_pages_give_the_figures_of_the_reports(site, evaluate):
    before = await evaluate(wrong="a", broken="b")
    after = await evaluate(wrong="c", skip="d")
    await evaluate(model="large")
    assert (before.pass_rate, after.skipped) == (0.5, 1)
    front = text_of(await site.get("/evals"))
    assert "sums scripted/small 66.7% 21–94% · 3 cases · 1 skipped" in front
    assert "sums scripted/large 100% 51–100% · 4 cases" in front
    one = text_of(await site.get(f"/evals/{before.id}"))
    assert "Pass rate 50% (15–85%) Passed 2 Failed 2 (1 error)" in one
    assert "the model fell over" in one
    both = text_of(await site.get(f"/evals/compare?a={before.id}&b={after.id}"))
    assert "No evidence of a difference Of 3 cases in both, 2 did better and 1 worse" in both
    assert "c ▼ worse passed" in both


async def test_the_timeline_leaves_out_the_time_spent_parked(run):
    parked = await run("asking", ask="park")
    await answer(parked.id, "red")
    await answer(parked.id, "Thanks.")
    store = open_store()
    trace = await store.trace(parked.id)
    timeline, summary = Timeline(trace), trace.summary
    assert timeline.length == pytest.approx(summary.duration, abs=0.01)
    assert timeline.length < (summary.ended - summary.started) * 1000 - 0.01


@pytest.mark.parametrize(
    ("write", "value", "written"),
    [
        (words.compact, 999_600, "1M"),
        (words.percent, 1 / 5000, "<0.1%"),
        (words.percent, 4999 / 5000, ">99.9%"),
        (words.duration, 59_990, "1m 0s"),
        (words.duration, 90_000_000, "1d 1h"),
        (words.cost, Spend(usd=0.00001), "<$0.0001"),
        (words.cost, Spend(partial=True), "unknown"),
        (words.cost, Spend(usd=2, partial=True), "≥ $2.00"),
        (words.brief, "rm \u202efr-\n", "rm \\u202efr-"),
    ],
)
def test_figures_and_text_do_not_mislead(write, value, written):
    assert write(value) == written


async def test_the_outline_names_copies_checks_and_called_flows(site, tmp_path, monkeypatch):
    project = Project(tmp_path)
    project.flow("- { id: look, agent: a, reads: [diff] }", name="inspect")
    nodes = """
        - { id: work, map: [api, docs], copies: true, do: [{ id: test, check: test.sh }] }
        - { id: audit, flow: inspect, input: input }
    """
    project.flow(nodes)
    Repo(tmp_path, {"test.sh": "exit 1\n"})
    monkeypatch.chdir(tmp_path)
    done = await load_flow("main").run("Go", model=ScriptedModel(["Fine."]))
    page = text_of(await site.get(f"/runs/{done.id}"))
    rows = [
        "copy the tree for [1]",
        "[2] test check did not pass: test.sh",
        "land the copies",
        "audit flow inspect",
        "read the diff for look",
        "look agent a",
    ]
    assert sorted(rows, key=page.index) == rows


async def test_an_image_from_a_tool_is_shown_as_its_note(site):
    def plot() -> Media:
        return Media("image/png", b"\x89PNG and its pixels")

    model = ScriptedModel([call("plot"), "Seen."])
    done = await Agent("a", model=model, tools=[plot]).run("Plot it")
    page = await site.get(f"/runs/{done.id}")
    assert "[attachment 1: image/png, 19 bytes]" in text_of(page)
    assert "iVBOR" not in page and "its pixels" not in page


async def test_a_runs_tag_leads_to_the_runs_that_have_it(site):
    agent = Agent("helper", model=ScriptedModel(["Done."] * 3))
    for run, batch in (("one", "a=b & c"), ("two", "other"), ("three", "a=b & c")):
        await agent.run("Go", run_id=run, tags={"batch": batch})
    tagged = href(await site.get("/runs/one"), "<code>batch=a=b &amp; c")
    assert listed(await site.get(tagged)) == ["three", "one"]
