import asyncio
import re
import socket
import threading

import aiohttp
import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from rabbet import Agent, ScriptedModel, load_flow
from rabbet.cli.detached import DetachedControl
from rabbet.dashboard import serving
from rabbet.evals import Case, Suite
from rabbet.store import open_store
from tests.support.dashboard import (
    CHROMIUM,
    FIREFOX,
    IS_FIREFOX,
    IS_PHONE,
    LAUNCH,
    LAUNCH_FIREFOX,
    PHONE,
    Dashboard,
)
from tests.support.needs import missing

expect.set_options(timeout=30_000)

LOST_STREAM = re.compile(r"connection to .*/events")
"""Firefox reports an event stream that ends as it would a script's error."""

TOOLS = '''
import os
from pathlib import Path

from rabbet import tool

@tool(idempotent=True)
def stock(item: str) -> str:
    """How many are in stock."""
    return f"41 {item} in stock"

@tool(needs_approval=True)
def order(item: str) -> str:
    """Order more."""
    Path("ordered.txt").write_text(item)
    return "ordered"

@tool
def pay(item: str) -> str:
    """Pay. The first call ends its process."""
    if not Path("tried").exists():
        Path("tried").touch()
        os._exit(1)
    return "paid"

@tool(idempotent=True)
def numbers(text: str) -> list[int]:
    """As many numbers as the text says."""
    return list(range(1, int(text) + 1))

@tool(idempotent=True)
def halve(number: int) -> int:
    """Half of a number."""
    if number == 77:
        raise ValueError("77 is unlucky")
    return number // 2
'''

FLOWS = {
    "simple": """
  - { id: reply, agent: clerk, reads: [input] }
""",
    "staged": """
  - { id: first, agent: clerk, reads: [input] }
  - id: both
    parallel:
      left: [{ id: second, agent: clerk }]
      right: [{ id: count, tool: stock, args: { item: input } }]
  - { id: last, agent: clerk }
""",
    "asking": """
  - { id: colour, ask: "Which colour?", options: [red, green] }
  - { id: note, ask: "Any note?" }
""",
    "confirming": """
  - { id: sure, ask: "Are you sure?", confirm: true, reads: [input] }
  - { id: reply, agent: clerk }
""",
    "reviewing": """
  - id: polish
    loop: review.output.approved
    max: 2
    ledger: polish
    do: [{ id: review, agent: clerk, verdict: polish }]
  - id: gate
    choice:
      - when: "!polish.output.converged"
        do: [{ id: never, tool: stock, args: { item: input } }]
    default: [{ id: count, tool: stock, args: { item: input } }]
""",
    "paying": """
  - { id: settle, tool: pay, args: { item: input } }
""",
    "ordering": """
  - id: each
    map: [nails, screws]
    concurrency: 2
    do: [{ id: buy, tool: order, args: { item: item } }]
""",
    "hurried": """
  - { id: note, ask: "Any note?", timeout: 1h, default: none }
""",
    "wide": """
  - { id: all, tool: numbers, args: { text: input } }
  - id: each
    map-from: all
    max: 1000
    concurrency: 50
    do: [{ id: half, tool: halve, args: { number: item } }]
""",
}
SECTIONS = {
    "simple": ["reply"],
    "staged": ["first", "second", "last"],
    "confirming": ["reply"],
    "reviewing": ["review"],
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs one of FLOWS, in a working tree of its own."""
    tree = tmp_path / "my project"
    files = {
        "tools/shop.py": TOOLS,
        "agents/clerk.md": "---\nname: clerk\ndescription: A clerk\ntools: [stock, order]\n---\n"
        "You mind the shop.\n",
    }
    for name, nodes in FLOWS.items():
        body = "".join(f"## {id}\nDo the {id} part.\n" for id in SECTIONS.get(name, ()))
        head = f"name: {name}\ndescription: A test\ninput: string\nnodes:{nodes}"
        files[f"flows/{name}.md"] = f"---\n{head}---\n{body}"
    for name, text in files.items():
        (tree / ".rabbet" / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / ".rabbet" / name).write_text(text)
    monkeypatch.chdir(tree)
    monkeypatch.setenv("RABBET_RETRIES", "0")
    return lambda flow, input="nails", **options: load_flow(flow).run(input, **options)


@pytest.fixture
def gate():
    """`gate.before(reply)` is a model's reply that comes once `gate.set()` is called."""
    opened = threading.Event()

    def before(reply):
        async def held(_):
            while not opened.is_set():
                await asyncio.sleep(0.01)
            return reply

        return held

    opened.before = before
    yield opened
    opened.set()


@pytest.fixture
def evaluate():
    """Runs a suite of four cases, of which `wrong` fail, `broken` crash and `skip` are skipped."""

    async def evaluate(wrong="", broken="", skip="", model="small", suite="sums", answer="no"):
        def reply(request):
            name = request.messages[-1].text[-1]
            if name in broken:
                raise RuntimeError("the model fell over")
            return answer if name in wrong else "yes"

        cases = [
            Case(
                name=name,
                input=f"Is it {name}",
                expect="yes",
                skip="later" if name in skip else None,
            )
            for name in "abcd"
        ]
        return await Suite(suite, Agent("adder"), cases).run(ScriptedModel(reply, model))

    return evaluate


class Site(Dashboard):
    async def get(self, path, status=200):
        async with self.session.get(self.opening(path)) as response:
            body = await response.text()
            assert response.status == status, body
            return body

    async def post(self, path, status=303, **form):
        url = self.opening(path)
        async with self.session.post(url, data=form, allow_redirects=False) as response:
            body = await response.text()
            assert response.status == status, body
            return response.headers.get("Location", body)


@pytest.fixture
async def site():
    """The dashboard in this process, with a client that keeps no cookies."""
    store = open_store()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with (
            serving(store, DetachedControl(store), listener, ["Dash.test"]) as url,
            aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session,
        ):
            site = Site(url)
            site.session = session
            yield site


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    """One browser for all files: Chromium, or Firefox with `BROWSER=firefox`."""
    if not (FIREFOX if IS_FIREFOX else CHROMIUM):
        missing(f"{'Firefox' if IS_FIREFOX else 'Chromium'} is not on PATH")
    async with async_playwright() as playwright:
        kind = playwright.firefox if IS_FIREFOX else playwright.chromium
        async with await kind.launch(**(LAUNCH_FIREFOX if IS_FIREFOX else LAUNCH)) as launched:
            yield launched


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser):
    """Fails the test if a script throws, or the page breaks its own policy."""
    async with await browser.new_context(viewport=PHONE if IS_PHONE else None) as context:
        page, faults = await context.new_page(), []
        page.on("pageerror", lambda error: LOST_STREAM.search(str(error)) or faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
    assert not faults


@pytest_asyncio.fixture(loop_scope="session")
async def ui():
    """The dashboard in this process, for a browser."""
    store = open_store()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with serving(store, DetachedControl(store), listener) as url:
            yield Dashboard(url)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`-k in_browser` chooses the tests that use one."""
    for item in items:
        if "browser" in item.fixturenames:
            item.extra_keyword_matches.add("in_browser")
