"""The commands other than `run`."""

import asyncio
import json
import os
import sys
import threading

import mcp

from tests.support.project import ByNode
from tests.support.server import call, error, submit

NODES = """
    - { id: list, agent: a, output: [string], retry: 1 }
    - { id: each, map-from: list, max: 3, do: [{ id: one, agent: a, reads: [item] }] }
"""


def test_init_gives_a_flow_that_checks_and_runs_and_overwrites_nothing(project, serve):
    mine = project.agent("assistant", body="Mine.").read_text()
    assert "kept" in project.rabbet("init").stdout
    assert project.read(".rabbet/agents/assistant.md") == mine
    assert project.json("check") == {"faults": []}
    assert "## input" in project.rabbet("run", "hello", "--dry-run").stderr
    serve([submit({"mood": "happy", "topic": "work"}), "Well done!"])
    assert project.rabbet("run", "hello", "I got the job!").stdout == "Well done!\n"


def test_check_covers_the_whole_root_or_what_is_named(project):
    project.flow(NODES)
    project.flow("- { id: one, agent: a, reads: [nope] }", "bad")
    broken = project.write(".rabbet/agents/c.md", "---\nname: c\n---\nBe c.")
    codes = [fault["code"] for fault in project.json("check", status=2)["faults"]]
    assert sorted(codes) == ["missing-key", "unknown-address"]
    assert project.json("check", "main") == {"faults": []}
    assert len(project.json("check", "bad", broken, "mian", status=2)["faults"]) == 3
    shown = project.rabbet("check", "bad").stdout.splitlines()
    assert shown[1][shown[2].index("^") :].startswith("nope")


def test_plan_gives_the_worst_case_and_what_past_runs_took(project, serve):
    project.flow(NODES)
    plan = project.json("plan", "main")
    assert (plan["turns"], plan["seconds"], "recorded" in plan) == (5, 5 * 1800, False)
    assert project.rabbet("plan", "main", "--mermaid").stdout.startswith("flowchart")
    serve(ByNode(list=submit(["x"])))
    project.json("run", "main", "go", "--model", "openai-chat/gpt-4o")
    assert project.json("plan", "main")["recorded"]["median"]["cost"] > 0
    assert "90th percentile: $" in project.rabbet("plan", "main").stdout


def test_runs_show_export_rerun_and_prune(project, serve):
    project.flow(NODES)
    serve(ByNode(list=["Prose.", submit(["x", "y"]), error(400)], one=[call("look"), "Seen."]))
    good = project.json("run", "main", "first")
    bad = project.json("run", "main", "second", status=1)
    assert [each["run"] for each in project.json("runs")] == [bad["run"], good["run"]]
    assert [each["input"] for each in project.json("runs", "--status", "done")] == ["first"]
    assert "second" in project.rabbet("runs", "--search", "SEC", "--since", "1h").stdout

    shown = project.rabbet("show", good["run"][:8]).stdout
    assert all(text in shown for text in ("each[2]/one", "Prose.", "calls look", "75 tokens"))
    assert project.json("show", good["run"])["visits"][1]["visits"][0]["output"] == "Seen."
    lines = [json.loads(line) for line in project.rabbet("export", good["run"]).stdout.splitlines()]
    assert (lines[0]["fact"], lines[-1]["output"]) == ("launched", good["output"])

    project.write("script.json", project.rabbet("export", good["run"], "--script").stdout)
    rehearsed = project.json("run", "main", "first", "--dry-run", "--script", "script.json")
    assert rehearsed["output"] == good["output"]
    assert "Reused 3 visits, which saved 75 tokens" in project.rabbet("rerun", good["run"]).stderr

    assert project.rabbet("prune").returncode == 2
    assert project.json("prune", "--status", "failed") == {"runs": [bad["run"]]}
    assert project.rabbet("show", bad["run"]).returncode == 2


async def test_mcp_serves_flows_as_typed_tools(project, serve):
    progress, goes_on = [], threading.Event()

    async def note(count, total, message):
        progress.append((count, message))
        if count:
            goes_on.set()

    async def slowly(request):
        await asyncio.to_thread(goes_on.wait, 60)
        return "say"

    project.flow("- { id: sum, agent: a, output: { n: integer } }", input="{ of: [integer] }")
    project.flow("- { id: say, agent: a }", "talk")
    project.flow("- { id: one, agent: absent }", "broken")
    project.flow("- { id: v, when: input > 1, value: input }", "large", input="integer")
    serve(ByNode(sum=[submit({"n": 3}), error(400)], say=[slowly]))
    server = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "rabbet", "mcp"], env=dict(os.environ), cwd=project.path
    )
    async with mcp.Client(server) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {"main", "talk", "large"}
        assert not (await client.call_tool("large", {"input": 0})).is_error
        assert tools["main"].input_schema["required"] == ["of"]
        assert (await client.call_tool("main", {"of": [1, 2]})).structured_content == {"n": 3}
        said = await client.call_tool("talk", {"input": "Hi"}, progress_callback=note)
        assert said.content[0].text == "say"
        assert progress[:2] == [(0, "talk is running"), (1, "talk is running")]
        refused = await client.call_tool("main", {"of": "1"})
        failed = await client.call_tool("main", {"of": []})
    assert refused.is_error and "expected a list" in refused.content[0].text
    assert failed.is_error and "provider" in failed.content[0].text
