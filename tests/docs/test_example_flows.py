"""The flows in examples/ that move data, and one that has a little of every way to."""

import json
import re
import sqlite3
import time
from contextlib import closing

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rabbet import load_flow, resume
from tests.support.pages import ROOT
from tests.support.project import ByNode, user_texts
from tests.support.server import error, submit


async def wiki(request):
    if (query := request.query["gsrsearch"]) == "broken":
        raise web.HTTPServiceUnavailable
    page = {"fullurl": f"wiki/{query}", "extract": f"All about {query}."}
    return web.json_response({"query": {"pages": [page]}})


async def test_research(serve, folder, monkeypatch):
    reviews = iter([{"approved": False, "remarks": "Too bold."}, {"approved": True}])

    def model(request):
        asked = user_texts(request)[-1]
        if asked.startswith("Give three"):
            return submit({"queries": ["tides", "broken", "dams", "tides"]})
        if asked.startswith("Note"):
            sources = [re.search(r"wiki/\w+", asked)[0], "wiki/invented"]
            return submit({"facts": [{"text": "So.", "source": each} for each in sources]})
        if asked.startswith("Write"):
            return "Modest." if "Too bold." in asked else "Bold."
        return submit(next(reviews))

    server, app = serve(model), web.Application()
    app.router.add_get("/", wiki)
    async with TestServer(app) as site:
        monkeypatch.setenv("WIKI_API", str(site.make_url("/")))
        run = await load_flow(ROOT / "examples/flows/research.md").run({"topic": "Tidal power"})
    assert (run.output, run.failed_visits, len(server.requests)) == ("report.md", 1, 7)
    report = (folder / "report.md").read_text()
    assert report == "Modest.\n\n## Sources\n\n- wiki/dams\n- wiki/tides\n"


async def test_leads(serve, folder):
    def model(request):
        asked = user_texts(request)[-1]
        number = int(re.search(r"Firm (\d+)", asked)[1])
        if number == 7:
            return error(400)
        if asked.startswith("Score"):
            return submit({"score": number // 2, "reason": "Its size."})
        return f"Dear {number}"

    rows = "".join(f"{n}@firm.example,Firm {n}\n" for n in range(200))
    (folder / "leads.csv").write_text(f"email,company\n{rows}")
    serve(model)
    given = {"leads": "leads.csv", "product": "Hinges", "threshold": 98}
    run = await load_flow(ROOT / "examples/flows/leads.md").run(given)
    best = [{"company": f"Firm {n}", "score": n // 2} for n in (198, 199, 196)]
    assert run.output == {"qualified": 4, "best": best, "failed": ["7@firm.example"]}
    with closing(sqlite3.connect("crm.db")) as crm:
        mails = [mail for [mail] in crm.execute("SELECT mail FROM leads ORDER BY mail")]
    assert mails == [""] * 195 + [f"Dear {n}" for n in range(196, 200)]


INVOICE = """---
name: main
description: Book an invoice that has no large line
input: { scan: file, due?: date }              # also datetime and decimal; a file reaches agents as an image, PDF or text
types: { Line: { text: string, cents: integer } }
nodes:
  - { id: read, agent: clerk, reads: [input.scan], output: Invoice, thinking: low }   # a class in tools/, or in types
  - id: large
    value: read.output.lines.filter(l, l.cents > 10000).map(l, l.text)                # no model, no Python
  - { id: book, tool: book, when: size(large.output) == 0, args: { invoice: read, tries: 3, ledger: "'2026'" } }
  - { id: rest, wait: 2d }
  - id: result
    value: { total: read.output.total, large: large.output }
---
## read
Do read.
"""  # noqa: E501


@pytest.mark.parametrize("cents", [450, 20_000])
async def test_an_invoice_from_its_scan_to_a_result(project, serve, monkeypatch, cents):
    project.tools("""
    from decimal import Decimal
    from pydantic import BaseModel

    class Line(BaseModel):
        text: str
        cents: int

    class Invoice(BaseModel):
        lines: list[Line]
        total: Decimal

    @tool
    def book(invoice: Invoice, tries: int, ledger: str) -> None:
        pathlib.Path("booked").write_text(repr((invoice.total, tries, ledger)))
    """)
    project.write(".rabbet/flows/main.md", INVOICE)
    project.write("scan.txt", "Hinges")
    serve(
        model := ByNode(
            read=submit({"lines": [{"text": "Hinges", "cents": cents}], "total": "4.50"})
        )
    )
    parked = await load_flow("main").run({"scan": "scan.txt", "due": "2031-01-31"})
    [request] = model.requests["read"]
    assert request["reasoning_effort"] == "low" and "Hinges" in json.dumps(request["messages"])
    assert project.read("booked") == ("(Decimal('4.50'), 3, '2026')" if cents == 450 else "")

    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 2 * 86400)
    assert [wait.visit for wait in parked.waiting] == ["rest"]
    large = [] if cents == 450 else ["Hinges"]
    assert (await resume(parked.id)).output == {"total": "4.50", "large": large}
