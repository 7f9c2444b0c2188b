"""`run --temporal`, `worker`, and the commands that find a run on Temporal."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rabbet.cli.detached import DetachedControl
from rabbet.runtime import stopping
from rabbet.store import open_store
from tests.support.project import ByNode, wait_until
from tests.support.server import call, closed_port, silent, submit

VARYING = {"run", "runId", "parentId", "time", "duration", "started", "id"}
ADD = '''
    @tool(idempotent=True)
    def add(a: int) -> int:
        """Add one."""
        return a + 1
'''


def steady(value):
    if isinstance(value, dict):
        return {key: steady(each) for key, each in value.items() if key not in VARYING}
    return [steady(each) for each in value] if isinstance(value, list) else value


def lines(text):
    return [steady(json.loads(line)) for line in text.splitlines()]


def test_the_result_events_progress_and_journal_are_those_of_a_local_run(
    project, serve, cluster, tmp_path_factory
):
    project.tools(ADD)
    project.agent("a", "tools: [add]")
    project.flow("""
        - id: each
          map: [x, y]
          do: [{ id: one, agent: a, output: integer }, { id: more, tool: add, args: { a: one } }]
    """)
    serve(lambda request: submit(2) if len(request["messages"]) > 2 else call("add", a=1))
    far = tmp_path_factory.mktemp("far")
    cluster.worker("--root", project.path / ".rabbet", folder=far).ready()

    def seen(*flags):
        ran = project.rabbet("run", "main", "go", "--json", "--events", "events", *flags)
        run = json.loads(ran.stdout)
        facts = [(f["fact"], f["key"]) for f in lines(project.rabbet("export", run["run"]).stdout)]
        progress = [line.split()[:2] for line in ran.stderr.splitlines()[1:-1]]
        return ran.returncode, steady(run), lines(project.read("events")), progress, facts

    local = seen()
    assert local[1]["ok"] and len(local[2]) == 20
    assert seen(*cluster.flags) == local


def test_only_workers_need_model_keys_and_no_api_key_is_kept(project, serve, cluster, monkeypatch):
    project.flow("- { id: one, agent: a }\n- { id: two, agent: a }")
    serve(model := ByNode())
    worker = cluster.worker(TEMPORAL_API_KEY="hush-hush")
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "RABBET_MODEL"):
        monkeypatch.delenv(name)
    run = cluster.run("go", "--api-key", "hush-hush")
    assert run["output"] == "two"
    project.flow("- { id: one, agent: a }\n- { id: two, agent: a }", two=" Anew.")
    again = project.json("rerun", run["run"], "--model", "openai-chat/test")
    assert (again["reused"], model.asked) == (["one"], {"one": 1, "two": 2})
    assert "hush" not in worker.said + project.rabbet("export", run["run"]).stdout


async def test_a_detached_run_waits_for_a_worker_and_can_be_stopped_without_one(
    project, serve, cluster, monkeypatch
):
    monkeypatch.setattr(stopping, "_WORKERS_SECONDS", 0.5)
    project.flow("- { id: one, agent: a }")
    serve(model := ByNode())
    kept, stopped = cluster.run("go", "--detach"), cluster.run("go", "--detach")
    assert kept["status"] == "running" and "No worker is on the queue" in kept["notes"][0]
    await stopping.stop(stopped["run"])
    worker = cluster.worker()
    wait_until(lambda: "stopped or resumed elsewhere" in worker.said)
    assert project.json("resume", kept["run"])["output"] == "one"
    assert [each["status"] for each in project.json("runs")] == ["stopped", "done"]
    assert model.asked == {"one": 1}


async def test_the_dashboard_answers_and_stops(project, serve, cluster):
    project.flow("- { id: q, ask: Which? }\n- { id: one, agent: a, reads: [q] }")
    serve(model := ByNode(one=silent()))
    cluster.worker()
    run, control = cluster.run("go", "--ask", "park", status=3), DetachedControl(open_store())
    await control.answer(run["run"], run["waiting"][0]["id"], "teal")
    assert "teal" in wait_until(lambda: model.prompts("one"))[0]
    await control.stop(run["run"])
    assert [(each["status"], each["path"]) for each in project.json("runs")] == [("stopped", "one")]


def test_a_worker_with_another_store_or_without_the_tool_says_so(project, cluster, tmp_path):
    project.tools(ADD)
    project.flow("- { id: one, tool: add, args: { a: input } }", input="integer")
    (elsewhere := tmp_path / "elsewhere").mkdir()

    astray = cluster.worker(RABBET_STORE=str(elsewhere / "other.db"))
    run = cluster.run("1", status=1)
    assert run["status"] == "interrupted"
    assert "other.db" in run["error"]["message"] and "RABBET_STORE" in run["error"]["message"]
    astray.process.kill()

    cluster.worker(folder=elsewhere)
    run = project.json("resume", run["run"], status=1)
    assert (run["path"], run["error"]["kind"]) == ("one", "unavailable")
    assert "`add`" in run["error"]["message"] and "the worker on" in run["error"]["message"]

    shutil.copytree(project.path / ".rabbet/tools", elsewhere / ".rabbet/tools")
    assert project.json("resume", run["run"])["output"] == 2


def refusal(ran):
    assert ran.returncode == 2, ran.stderr
    [line] = ran.stderr.splitlines()
    return line


@pytest.mark.parametrize("command", [["worker"], ["run", "main", "go"]])
def test_a_server_that_cannot_be_used_is_one_line(project, temporal_server, command):
    project.flow("- { id: q, ask: Sure?, confirm: true, default: true }")
    with closed_port() as url:
        address = url.split("/")[2]
        assert f"cannot reach Temporal at {address}" in refusal(
            project.rabbet(*command, "--temporal", address)
        )
    flags = ["--temporal", temporal_server.address, "--namespace", "nowhere"]
    assert "no namespace 'nowhere'" in refusal(project.rabbet(*command, *flags))
    assert project.json("runs") == []


@pytest.mark.parametrize(
    ("flags", "says"), [(["--temporal", "http://host"], "HOST:PORT"), (["--detach"], "--temporal")]
)
def test_bad_usage(project, flags, says):
    project.flow("- { id: one, agent: a }")
    assert says in refusal(project.rabbet("run", "main", "go", *flags))


def test_the_missing_extra_is_named():
    without = "import sys; sys.modules['temporalio'] = None; from rabbet.cli import main; main()"
    command = [sys.executable, "-c", without, "worker", "--temporal", "127.0.0.1:1"]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=Path(sys.prefix))
    assert 'pip install ".[temporal]"' in refusal(ran)
