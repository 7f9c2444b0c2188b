"""A workflow has all that a flow has: commands, reruns, dry runs, evals, MCP and events."""

import json
import os
import sys

import mcp
import pytest

import rabbet
from rabbet import load_flow, step, workflow
from rabbet.runtime.loading import load_program
from tests.events.test_otel import Traced
from tests.support.llama import SMALL_MODEL, cached_model
from tests.support.project import wait_until

SHOP = '''
import asyncio
from pathlib import Path

from pydantic import BaseModel
from rabbet import Agent, Context, ask, step, workflow

TAX = 2
clerk = Agent("clerk", "Say it nicely.")

class Bill(BaseModel):
    cents: int
    words: str

def note(text):
    with Path("calls").open("a") as calls:
        print(text, file=calls)

def price(item: str) -> int:
    note(item)
    if item == "moon":
        raise KeyError(item)
    return len(item)

def taxed(cents: int) -> int:
    note("tax")
    return cents * TAX

@workflow
async def bill(items: list[str], tip: int = 0) -> Bill:
    """Write a bill."""
    prices = await asyncio.gather(*(step(price, item) for item in items), return_exceptions=True)
    cents = await step(taxed, sum(each for each in prices if not isinstance(each, KeyError)))
    return Bill(cents=cents + tip, words=(await clerk.prompt("Thank them.")).output)

def who(context: Context) -> str:
    return context.deps

@workflow
async def greet() -> str:
    return await ask("How?") + await step(who)

async def user_of(tags):
    return tags["user"]
'''
ITEMS = '{"items": ["oak", "moon", "pine"]}'
BILL = {"cents": 14, "words": "Thanks."}


@pytest.fixture
def server(project, serve):
    project.write("shop.py", SHOP)
    return serve(lambda request: "Thanks.")


def test_a_run_is_listed_and_shown(project, server):
    run = project.json("run", "shop.py:bill", ITEMS, "--events", "events")
    assert (run["output"], run["tokens"]["total"]) == (BILL, 15)
    assert [(each["name"], each["kind"]) for each in project.json("runs")] == [("bill", "workflow")]
    visits = [(each["kind"], each["status"]) for each in project.json("show", run["run"])["visits"]]
    assert visits == [
        *(("step", status) for status in ("done", "failed", "done", "done")),
        ("agent", "done"),
    ]
    shown = project.rabbet("show", run["run"]).stdout
    assert "KeyError: 'moon'" in shown and "gave: 14" in shown and "says: Thanks." in shown
    events = [json.loads(line) for line in project.read("events").splitlines()]
    assert [events[0]["kind"], events[-1]["kind"]] == ["flow.started", "flow.ended"]
    ended = [each["nodeKind"] for each in events if each["kind"] == "visit.ended"]
    assert ended == ["step"] * 4 + ["agent"]


@pytest.mark.parametrize("written", ['{"items": "oak"}', "oak", '{"item": []}'])
def test_an_input_that_does_not_fit_is_refused(project, server, written):
    ran = project.rabbet("run", "shop.py:bill", written)
    assert ran.returncode == 2 and "Traceback" not in ran.stderr
    assert project.json("runs") == []


def test_arguments_with_defaults_can_be_given_by_name(project):
    project.write(
        "job.py",
        "from rabbet import workflow\n@workflow\n"
        "async def job(folder: str, limit: int = 3): return [folder, limit]\n",
    )
    assert project.json("run", "job.py:job", '{"folder": "in", "limit": 5}')["output"] == ["in", 5]
    assert project.json("run", "job.py:job", "in")["output"] == ["in", 3]
    assert "limt" in project.rabbet("run", "job.py:job", '{"folder": "in", "limt": 5}').stderr


def test_a_rerun_pays_only_for_what_changed(project, server):
    first = project.json("run", "shop.py:bill", '{"items": ["oak"]}')["run"]
    project.write("shop.py", "# A comment moves every line.\n" + SHOP)
    assert len(project.json("rerun", first)["reused"]) == 3
    project.write("shop.py", SHOP.replace("TAX = 2", "TAX = 10"))
    assert project.json("rerun", first)["output"]["cents"] == 30
    assert (project.read("calls").split(), len(server.requests)) == (["oak", "tax", "tax"], 1)
    project.json("rerun", first, "--from", "clerk")
    assert len(server.requests) == 2


def test_an_exported_script_gives_the_same_dry_run(project, server):
    run = project.json("run", "shop.py:bill", ITEMS)
    project.write("script.json", project.rabbet("export", run["run"], "--script").stdout)
    calls = project.read("calls")
    dry = project.json("run", "shop.py:bill", ITEMS, "--dry-run", "--script", "script.json")
    assert (dry["output"], project.read("calls"), len(server.requests)) == (BILL, calls, 1)


def test_a_run_that_had_nobody_to_ask_says_how_to_go_on(project):
    code = "@workflow\nasync def go() -> bool:\n    return await ask('Go?', bool)"
    project.write("go.py", f"from rabbet import ask, workflow\n{code}")
    failed = project.rabbet("run", "go.py:go", "--run-id", "q")
    assert "Go on with: rabbet resume q --ask park" in failed.stderr
    assert "its status is failed" in project.rabbet("answer", "q", "yes").stderr
    project.json("resume", "q", "--ask", "park", status=3)
    assert project.json("answer", "q", "yes")["output"] is True


def test_scripts(project, server):
    bill = load_program("shop.py:bill")
    script = {"price": [1, {"raise": "KeyError"}], "taxed": 5, "clerk": "Hi."}
    assert bill.dry_run(["a", "b"], 1, script=script).output.cents == 6
    run = bill.dry_run(["a", "b"], script=script | {"price": [KeyError, KeyError("b")], "tax": 1})
    assert run.ok and run.notes == ("No call took the script's answer for tax.",)
    assert bill.dry_run(["a"], script={"price": 1}).unscripted.startswith("taxed.")
    with pytest.raises(rabbet.FlowFaults, match="no answer for `price`"):
        bill.dry_run(["a"], script={"price": "one"})


def test_deps_are_made_from_the_tags(project, server):
    deps = ("--deps", "shop.py:user_of")
    start = ("run", "shop.py:greet", "--ask", "park", "--tag", "user=Ash", *deps)
    run = project.json(*start, status=3)["run"]
    refused = project.rabbet("answer", run, "Hello, ")
    assert "answer is recorded" in refused.stderr and "--deps" in refused.stderr
    assert project.json("resume", run, *deps)["output"] == "Hello, Ash"


def test_an_eval(project, server):
    project.write(
        "suite.yaml",
        "name: bills\nworkflow: shop.py:bill\n"
        "metrics: [{condition: output.cents == expect.cents}]\ncases:\n"
        "  - {input: {items: [oak]}, expect: {cents: 6}}\n"
        "  - {input: {items: [oak], tip: 1}, expect: {cents: 6}}\n",
    )
    ran = project.rabbet("eval", "suite.yaml")
    assert ran.returncode == 1 and "1/2" in ran.stdout.replace(" of ", "/"), ran


def test_an_eval_can_be_given_deps(project, server):
    project.write("shop.py", SHOP + "def case_of(tags): return tags['case']\n")
    project.write("shop.py", project.read("shop.py").replace('await ask("How?") + ', ""))
    cases = "cases: [{name: Ash, input: {}, expect: Ash}]"
    project.write("suite.yaml", f"name: s\nworkflow: shop.py:greet\nmetrics: [exact]\n{cases}\n")
    ran = project.rabbet("eval", "suite.yaml", "--deps", "shop.py:case_of")
    assert ran.returncode == 0, ran


async def test_it_is_served_over_mcp(project, server):
    arguments = ["-m", "rabbet", "mcp", "shop.py:bill"]
    launch = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with mcp.Client(launch) as client:
        [tool] = (await client.list_tools()).tools
        assert (tool.description, tool.input_schema["required"]) == ("Write a bill.", ["items"])
        assert (await client.call_tool("bill", json.loads(ITEMS))).structured_content == BILL


async def test_spans(project, server, double):
    project.flow("- {id: one, agent: a}")
    flow = load_flow("main")

    @workflow
    async def outer():
        await step(double, 1)
        await flow.run("x")

    traced = Traced()
    await outer.run()
    traced.stop()
    assert {
        ("invoke_workflow outer", None),
        ("visit double", "invoke_workflow outer"),
        ("visit main", "invoke_workflow outer"),
        ("visit one", "visit main"),
        ("invoke_agent a", "visit one"),
    } <= traced.parents()


def test_it_is_killed_between_turns_of_the_embedded_model_and_finishes(project, monkeypatch):
    cached_model()
    monkeypatch.setenv("RABBET_MODEL", SMALL_MODEL)
    project.write("story.py", STORY)
    with project.start("run", "story.py:story", "--run-id", "r") as process:
        wait_until(lambda: project.read("calls"))
        process.kill()
    assert project.json("runs")[0]["status"] == "interrupted"
    first, second = project.json("resume", "r")["output"]
    assert first and second and json.loads(project.read("calls")) == first
    visits = project.json("show", "r")["visits"]
    assert [len(turn["steps"]) for visit in visits for turn in visit["turns"]] == [1, 1]


STORY = """
import json, time
from pathlib import Path

from rabbet import Agent, Settings, step, tool, workflow

writer = Agent("writer", "Answer in three words.", settings=Settings(temperature=1))

@tool(idempotent=True)
def keep(text: str) -> None:
    if not Path("calls").exists():
        Path("calls").write_text(json.dumps(text))
        time.sleep(60)

@workflow
async def story() -> list[str]:
    first = (await writer.prompt("What colour is oak?")).output
    await step(keep, first)
    return [first, (await writer.prompt("What colour is snow?")).output]
"""
