import asyncio
import socket
import threading

import aiohttp
import pytest

from rabbet import Agent, ScriptedModel, load_flow
from rabbet.cli.detached import DetachedControl
from rabbet.dashboard import serving
from rabbet.evals import Case, Suite
from rabbet.store import open_store
from tests.support.dashboard import Dashboard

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
