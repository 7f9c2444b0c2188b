"""The `extract` flow, on one document and on a folder."""

import csv

from rabbet import batch, load_flow
from tests.support.project import user_texts
from tests.support.server import submit

LETTER = {"kind": "letter", "title": "Hello", "summary": "A greeting."}
INVOICE = {**LETTER, "kind": "invoice", "date": "2031-03-01", "total": "12.50"}


async def test_a_folder_becomes_a_table(project, serve):
    project.write("papers/a.pdf", "").write_bytes(b"%PDF-1.7\n\xff")
    project.write("papers/b.txt", "Dear all")
    server = serve(lambda asked: submit(LETTER if "Dear all" in str(asked) else INVOICE))
    assert (await batch("extract", "papers", "table.csv")).done == 2
    rows = list(csv.DictReader(project.read("table.csv").lstrip("\ufeff").splitlines()))
    assert [(r["file"], r["output.kind"], r["output.date"], r["output.total"]) for r in rows] == [
        ("a.pdf", "invoice", "2031-03-01", "12.50"),
        ("b.txt", "letter", "", ""),
    ]
    assert "data:application/pdf;base64," in str(server.requests)


async def test_a_projects_class_chooses_the_columns(project, serve):
    project.tools("""
    from datetime import date
    from pydantic import BaseModel

    class Extracted(BaseModel):
        ends: date
    """)
    lease = project.write("lease.txt", "Until New Year's Eve")
    server = serve([submit({"ends": "soon"}), submit({"ends": "2031-12-31"})])
    assert (await load_flow("extract").run(lease)).output == {"ends": "2031-12-31"}
    assert "Until New Year's Eve" in str(user_texts(server.requests[0]))
