"""The three programs of docs/workflows.md, run as the page says."""

import runpy
import shlex
import subprocess
import sys
import time

import pytest

import rabbet
from rabbet.runtime.loading import load_program
from tests.support.pages import ROOT, blocks
from tests.support.server import submit

BLOCKS = list(blocks(ROOT / "docs/workflows.md"))


@pytest.fixture(autouse=True)
def files(project):
    for block in BLOCKS:
        if block.file:
            project.write(block.file, block.text)


def test_research(project, serve):
    project.write("notes.txt", "A rabbet is a recess.\nGlue sets.\nA tenon fits a mortise.\n")
    server = serve([submit({"keywords": ["Tenon", "rabbet"]}), "The report."])
    assert subprocess.check_output([sys.executable, "research.py"], text=True) == "The report.\n"
    asked = server.requests[1]["messages"][-1]["content"]
    assert asked == "joinery\n\nA tenon fits a mortise.\nA rabbet is a recess."


def test_order(project, monkeypatch):
    lines = next(block for block in BLOCKS if block.language == "sh").text.splitlines()
    start, approve, resume, ship = (shlex.split(line, comments=True)[1:] for line in lines)
    assert project.json(*start, status=3)["waiting"][0]["kind"] == "approval"
    assert project.read("ledger.txt") == ""
    [timer] = project.json(*approve, status=3)["waiting"]
    assert project.json(*resume, status=3)["waiting"] == [timer]
    later = time.time() + 2 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert rabbet.resume_sync("o-17").waiting[0].question.question == "Ship it?"
    assert project.json(*ship)["output"] == "shipped"
    assert [line.split()[0] for line in project.read("ledger.txt").splitlines()] == [
        "charged",
        "shipped",
    ]


def test_the_orders_dry_run(project):
    test = next(block for block in BLOCKS if block.text.startswith("script ="))
    exec(test.text, runpy.run_path("order.py"))
    assert load_program("order.py:order").dry_run().output == "shipped"
    assert project.read("ledger.txt") == ""


def test_essay(project, serve):
    bad, good = ({"is_good": is_good, "advice": "Shorter."} for is_good in (False, True))
    server = serve(["Long.", submit(bad), "Short.", submit(good), submit(good)])
    run = project.json("run", "essay.py:essay", "Oak")
    assert run["output"] == "Short."
    said = [message["content"] for message in server.requests[2]["messages"][1:]]
    assert said == ["Oak", "Long.", "Shorter."]
    project.write("essay.py", project.read("essay.py").replace("strictly", "kindly"))
    again = project.json("rerun", run["run"])
    assert (again["output"], len(again["reused"]), len(server.requests)) == ("Long.", 1, 5)
