"""The dashboard inside an application, behind that application's sign-in."""

import asyncio
import html
import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from starlette.responses import RedirectResponse

from rabbet import Agent, Context, Runtime, ScriptedModel, dashboard, load_flow, tool
from rabbet.dashboard import create_app
from rabbet.dashboard.forms import LARGEST_FORM
from rabbet.models import call
from rabbet.store import open_store
from tests.support.mounted import application

AT = "/admin/rabbet"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    start = subprocess.Popen.__init__

    def checked(self, command, *rest, **options):
        assert "rabbet" not in command
        start(self, command, *rest, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", checked)


async def crawl(app, prefix):
    """Follows one link of each shape, and gives the shapes. Every link must be under the prefix."""
    waiting, seen = [f"{prefix}/", f"{prefix}/runs?status=done"], set()
    while waiting:
        url = urlsplit(waiting.pop())
        assert url.path.startswith(f"{prefix}/") and not url.netloc, url
        shape = (url.path.removeprefix(prefix), *sorted(dict(parse_qsl(url.query))))
        if shape in seen:
            continue
        seen.add(shape)
        is_post = url.path.endswith(("/answer", "/stop", "/resume"))
        status = 405 if is_post else 400 if shape == ("/evals/compare",) else 200
        response = await app.ask(url.geturl(), status)
        found = re.findall(
            r'\b(?:href|src|action|data-events)="(?!data:)([^"#][^"]*)"', response.page
        )
        waiting += map(html.unescape, found)
    return {" ".join([re.sub("[0-9a-f]{16,}", "ID", path), *names]) for path, *names in seen}


@pytest.mark.parametrize(("proxy", "in_path"), [("", True), ("/api", True), ("/api", False)])
async def test_every_link_works_under_the_prefix(run, serve, evaluate, monkeypatch, proxy, in_path):
    monkeypatch.setattr("rabbet.dashboard.pages.evals.CASES", 3)
    serve(["long " * 7000])
    await run("simple")
    parked = await run("asking", ask="park")
    for _ in range(2):
        await evaluate(skip="bcd")
    at = proxy + AT
    async with application(proxy, proxy_in_path=in_path) as app:
        answer = {"wait": parked.waiting[0].id, "value": "red", "from": "inbox"}
        assert await crawl(app, at) >= {
            *("/ range", "/runs since until", "/runs/ID visit", "/runs/ID whole", "/inbox"),
            *("/runs/ID/answer", "/runs/ID/stop", "/events", "/events run", "/static/app.js"),
            *("/evals/ID skip", "/evals/suite case model name", "/evals/compare a b"),
        }
        for path, status, form, target in [
            ("//runs/?q=a%20b", 308, None, "/runs?q=a%20b"),
            (f"/runs/{parked.id}/answer", 303, answer, "/inbox"),
            (f"/runs/{parked.id}/stop", 303, {}, f"/runs/{parked.id}"),
        ]:
            assert (await app.ask(at + path, status, form=form)).headers["Location"] == at + target
        assert f'href="{at}/runs"' in (await app.ask(f"{at}/nowhere", 404)).page


def test_no_template_writes_a_link_without_the_prefix():
    """The crawl cannot reach every branch of every template."""
    for file in Path(dashboard.__file__).with_name("templates").iterdir():
        assert not re.findall(r'(?:href|src|action)="(?:/|\{\{ here).*', file.read_text()), file


@pytest.mark.parametrize("kind", ["sync", "async", "gives a coroutine"])
async def test_only_those_whom_the_application_admits_get_in(kind):
    def check(request):
        return request.headers.get("Staff")

    async def check_later(request):
        return check(request)

    kinds = {"sync": check, "async": check_later}
    async with application(authenticate=kinds.get(kind, lambda each: check_later(each))) as app:
        for path in ("/", "/events", "/static/app.js", "/nowhere"):
            refusal = await app.ask(AT + path, 401)
        await app.ask(f"{AT}/runs/abc/stop", 401, form={})
        page = await app.ask(f"{AT}/", Staff="yes", Host="shop.test", Origin="https://shop.test")
        await app.ask(f"{AT}/runs/abc/stop", 403, form={}, Staff="yes", Origin="http://other.test")
        own_page = await app.ask("/sign-in")
    for response in (refusal, page):
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert response.headers["Cache-Control"] == "no-store"
        assert "Set-Cookie" not in response.headers
    assert "Content-Security-Policy" not in own_page.headers


async def test_a_redirect_must_be_raised_and_one_that_is_returned_admits_nobody(caplog):
    async with application() as app:
        assert (await app.ask(f"{AT}/", 303, Cookie="")).headers["Location"] == "/please-sign-in"
    async with application(authenticate=lambda _: RedirectResponse("/sign-in")) as app:
        await app.ask(f"{AT}/", 500)
    assert "return False or raise HTTPException" in caplog.text


@pytest.mark.parametrize("wrong", [{"authenticate": None}, {"store": 3}, {"control": object()}])
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(TypeError, match=f"{next(iter(wrong))} cannot be"):
        create_app(**{"authenticate": bool} | wrong)


async def test_an_answer_is_checked_and_kept_until_a_runtime_takes_the_run_up(run, tmp_path):
    store = tmp_path / "other.db"
    parked = await run("asking", ask="park", store=store)
    answer, wait = f"{AT}/runs/{parked.id}/answer", parked.waiting[0].id
    async with application(store=store) as app:
        refusal = await app.ask(answer, 409, form={"wait": wait, "value": "blue"})
        assert "answer one of" in refusal.page
        await app.ask(answer, 303, form={"wait": wait, "value": "red"})
        await app.ask(answer, 409, form={"wait": wait, "value": "green"})
    assert await open_store(store).waits() == []
    async with Runtime([load_flow("asking")], store=store) as runtime:
        assert [each.visit for each in (await runtime.get(parked.id).result()).waiting] == ["note"]


async def test_a_run_is_stopped_resumed_and_approved_with_the_deps_of_the_runtime():
    @tool(needs_approval=True)
    def order(context: Context[list]) -> str:
        """Order nails."""
        context.deps.append("nails")
        return "ordered"

    orders = []
    agent = Agent("clerk", tools=[order], model=ScriptedModel([call("order"), "Ordered."]))
    async with application() as app:
        async with Runtime([agent], deps=orders) as runtime:
            await (await runtime.start(agent, "Order.", run_id="order-1")).result()
            await app.ask(f"{AT}/runs/order-1/stop", 303, form={})
        refusal = await app.ask(f"{AT}/runs/order-1/resume", 409, form={})
        assert "no open Runtime" in refusal.page and "rabbet resume order-1" in refusal.page
        async with Runtime([agent], deps=orders) as runtime:
            await app.ask(f"{AT}/runs/order-1/resume", 303, form={})
            [wait] = (await runtime.get("order-1").result()).waiting
            await app.ask(f"{AT}/runs/order-1/answer", 303, form={"wait": wait.id, "value": "yes"})
            async with asyncio.timeout(60):  # With no handle, which would take the run up itself.
                while (await open_store().summary("order-1")).status != "done":
                    await asyncio.sleep(0.02)
            assert "is done" in (await app.ask(f"{AT}/runs/order-1/resume", 409, form={})).page
    assert orders == ["nails"]


async def test_the_reason_that_a_runtime_cannot_resume_is_shown(run):
    failed = await run("wide", "1001")
    async with application() as app, Runtime([load_flow("wide")]):
        refusal = await app.ask(f"{AT}/runs/{failed.id}/resume", 409, form={})
    assert "which the flow itself decided" in refusal.page


async def test_a_control_of_ones_own_gets_each_good_form_and_no_bad_one(run):
    calls = []

    class Control:
        async def answer(self, *given):
            calls.append(given)

        resume = stop = answer

    parked = await run("asking", ask="park")
    at = f"{AT}/runs/{parked.id}"
    async with application(control=Control()) as app:
        await app.ask(f"{at}/answer", 303, form={"wait": "w", "value": "é\r\n+"})
        await app.ask(f"{at}/answer", 303, form={"wait": "w", "value": ""})
        await app.ask(f"{at}/resume", 303, form={})
        await app.ask(f"{at}/answer", 400, form=b"wait=w&value=\xff", **FORM)
        await app.ask(f"{at}/answer", 400, form="wait=w&value=plain text")
        await app.ask(f"{at}/answer", 413, form="wait=w&value=" + "x" * LARGEST_FORM, **FORM)
    assert calls == [(parked.id, "w", "é\n+"), (parked.id, "w", ""), (parked.id,)]


async def test_static_files_are_revalidated_and_the_event_stream_ends(monkeypatch):
    monkeypatch.setattr("rabbet.dashboard.live.MOUNTED_SECONDS", 0)
    async with application() as app:
        script = await app.ask(f"{AT}/static/app.js")
        assert script.headers["Cache-Control"] == "private, no-cache"
        await app.ask(f"{AT}/static/app.js", 304, **{"If-None-Match": script.headers["ETag"]})
        await app.ask(f"{AT}/events", 405, method="HEAD")
        async with app.session.get(f"{app.origin}{AT}/events", cookies={"user": "a"}) as stream:
            assert (await stream.text()).endswith("\n\nevent: again\ndata:\n\n")


async def test_a_run_with_any_id_has_a_page_and_can_be_stopped(run):
    parked = await run("asking", ask="park", run_id="orders/7 é?#%2F")
    async with application() as app:
        [link] = re.findall('class="covers" href="(.*?)"', (await app.ask(f"{AT}/runs")).page)
        [stop] = re.findall('id="stop" method="post" action="(.*?)"', (await app.ask(link)).page)
        assert (await app.ask(stop, 303, form={})).headers["Location"] == link
    assert (await open_store().summary(parked.id)).status == "stopped"
