"""Answering, resuming and stopping, with the real `rabbet resume` processes."""

import asyncio
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, build_opener

from rabbet.store import open_store
from tests.support import server
from tests.support.dashboard import started


async def until(found):
    async with asyncio.timeout(60):
        while not (result := await found()):
            await asyncio.sleep(0.05)
    return result


async def ending(run):
    store = open_store()

    async def ended():
        return (await store.summary(run)).status != "running"

    await until(ended)
    return await store.trace(run)


async def test_an_answered_run_goes_on_in_its_own_tree_and_outlives_the_dashboard(
    run, serve, gate, tmp_path, monkeypatch
):
    serve([server.call("order", item="nails"), gate.before("Ordered.")])
    monkeypatch.setenv("RABBET_STORE", str(tmp_path / "runs.db"))
    parked = await run("simple", ask="park")
    form = urlencode({"wait": parked.waiting[0].id, "value": "yes"}).encode()
    with monkeypatch.context() as patch:
        patch.setenv("RABBET_STORE", "runs.db")
        with started(cwd=tmp_path) as ui:
            client = build_opener(HTTPCookieProcessor())
            client.open(ui.opening(f"/runs/{parked.id}/answer"), form).close()
    gate.set()
    assert (await ending(parked.id)).output == "Ordered."
    assert Path("ordered.txt").read_text() == "nails"


async def test_an_answer_that_will_not_do_is_refused_and_the_question_stays(site, run):
    parked = await run("asking", ask="park")
    answer, wait = f"/runs/{parked.id}/answer", parked.waiting[0].id
    assert "answer one of" in await site.post(answer, 409, wait=wait, value="blue")
    assert "does not wait for this" in await site.post(answer, 409, wait="other", value="red")
    assert "`wait` and `value`" in await site.post(answer, 400, wait=wait)
    assert "Which colour?" in await site.get("/inbox")


async def test_of_two_answers_at_once_one_is_taken(site, run):
    parked = await run("asking", ask="park")

    async def answer(value):
        form = {"wait": parked.waiting[0].id, "value": value, "from": "//other.test"}
        url = site.opening(f"/runs/{parked.id}/answer")
        async with site.session.post(url, data=form, allow_redirects=False) as response:
            return response.status, response.headers.get("Location")

    answers = await asyncio.gather(answer("red"), answer("green"))
    assert sorted(answers) == [(303, f"/runs/{parked.id}"), (409, None)]
    assert [each.wait.visit for each in (await ending(parked.id)).waits] == ["note"]


async def test_a_missing_key_comes_back_and_the_answer_is_kept(site, run, serve, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", serve([]).origin)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-test")
    parked = await run("confirming", ask="park", model="anthropic/claude-sonnet-5")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    page = await site.post(f"/runs/{parked.id}/answer", 409, wait=parked.waiting[0].id, value="no")
    assert "Your answer is kept" in page and "ANTHROPIC_API_KEY" in page
    assert ">Resume<" in await site.get(f"/runs/{parked.id}")


async def test_a_failure_that_the_flow_decided_is_not_resumed(site, run):
    failed = await run("wide", "1001")
    assert "which the flow itself decided" in await site.post(f"/runs/{failed.id}/resume", 409)


async def test_a_live_run_is_not_resumed_but_can_be_stopped(site, run, serve, gate):
    serve([gate.before("Too late.")])
    running = asyncio.create_task(run("simple"))
    [live] = await until(open_store().runs)
    assert "is running" in await site.post(f"/runs/{live.run}/resume", 409)
    await site.post(f"/runs/{live.run}/stop")
    assert (await running).status == "stopped"
    assert "already ended" in await site.post(f"/runs/{live.run}/stop", 409)


async def test_a_call_in_doubt_is_settled_from_the_inbox(site, run):
    command = [sys.executable, "-m", "rabbet", "run", "paying", "nails"]
    subprocess.run(command, capture_output=True, check=False)
    [crashed] = await open_store().runs(status="interrupted")
    assert "Its process ended before the run did" in await site.get(f"/runs/{crashed.run}")
    await site.post(f"/runs/{crashed.run}/resume")
    [doubt] = (await ending(crashed.run)).waits
    assert "Call in doubt" in await site.get("/inbox")
    happened = {"wait": doubt.wait.id, "value": "done"}
    for result, why in [("41", "of type string"), ('{"paid', "is not JSON")]:
        refusal = await site.post(f"/runs/{crashed.run}/answer", 409, **happened, result=result)
        assert why in refusal and "You sent" in refusal
    form = happened | {"result": "paid by hand", "from": "inbox"}
    assert await site.post(f"/runs/{crashed.run}/answer", **form) == "/inbox"
    assert (await ending(crashed.run)).output == "paid by hand"


async def test_a_run_that_nothing_takes_up_comes_to_the_inbox(site, run, monkeypatch):
    parked = await run("asking", ask="park", deps={"shop": "north"})
    await open_store().answer(parked.id, parked.waiting[0].id, "red")
    monkeypatch.setattr("rabbet.dashboard.needs.GRACE_SECONDS", 3600)
    assert "Nothing waits for you" in await site.get("/inbox")
    monkeypatch.setattr("rabbet.dashboard.needs.GRACE_SECONDS", 0)
    for page in (await site.get("/inbox"), await site.get(f"/runs/{parked.id}")):
        assert "Answered, but not going on" in page
        assert "was given `deps`" in page and ">Resume<" not in page
