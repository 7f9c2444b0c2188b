import json
import os
import shlex
import signal
import sqlite3
import subprocess
from pathlib import Path

import pexpect
import pytest

from tests.support.project import COMMAND, ByNode, wait_until
from tests.support.server import KEY, call, closed_port, error, silent, submit

TWO = "- { id: one, agent: a, reads: [input] }\n- { id: two, agent: b, output: { n: integer } }"


def test_the_result_goes_to_stdout_and_progress_to_stderr(project, serve):
    project.flow(TWO)
    serve(ByNode(two=submit({"n": 2})))
    ran = project.rabbet("run", "main", "go", "--events", "events.jsonl")
    assert (ran.returncode, json.loads(ran.stdout)) == (0, {"n": 2})
    assert "done   one (" in ran.stderr and "15 tokens" in ran.stderr and "\x1b" not in ran.stderr
    kinds = [json.loads(line)["kind"] for line in project.read("events.jsonl").splitlines()]
    agent = ["agent.started", "agent.step.completed", "agent.completed"]
    assert kinds == ["flow.started", *["visit.started", *agent, "visit.ended"] * 2, "flow.ended"]


def test_a_failure_is_one_document_and_status_1_and_holds_no_key(project, serve):
    project.flow(TWO)
    serve(ByNode(two=error(401, f"Bad key {KEY}")))
    run = project.json("run", "main", "go", "--events", "events.jsonl", status=1)
    assert (run["ok"], run["error"]["kind"], run["path"]) == (False, "provider", "two")
    assert (run["tokens"], run["cost"]) == ({"prompt": 10, "completion": 5, "total": 15}, None)
    stored = Path(os.environ["RABBET_STORE"]).read_bytes().decode(errors="replace")
    assert "Bad key" in stored
    assert KEY not in json.dumps(run) + project.read("events.jsonl") + stored


def test_a_broken_flow_gives_every_fault_and_calls_no_model(project, serve):
    project.flow("- { id: one, agent: aa }\n- { id: two, agent: a, reads: [onee] }")
    server = serve([])
    ran = project.rabbet("run", "main", "go")
    assert (ran.returncode, ran.stdout, server.requests) == (2, "", [])
    assert "main.md:7:23: unknown-agent: " in ran.stderr and "reads: [onee]" in ran.stderr
    faults = project.json("run", "main", "go", status=2)["faults"]
    assert [fault["code"] for fault in faults] == ["unknown-agent", "unknown-address"]


def test_a_server_that_is_down_is_named(project, monkeypatch):
    project.flow(TWO)
    with closed_port() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("RABBET_RETRIES", "0")
        ran = project.rabbet("run", "main", "go", "--model", "openai-chat/test")
    assert ran.returncode == 1 and url.split("/")[2] in ran.stderr and "Traceback" not in ran.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "needs an input"),
        (["go", "--input-file", "x"], "not both"),
        (["--input-file", "absent"], "absent: No such file"),
        (["go", "--script", "x"], "add --dry-run"),
        (["go", "--timeout", "soon"], "write it as 90s"),
        (["go", "--max-usd", "nan"], "write it as 0.50"),
        (["go", "--model", "anthropic/claude-sonnet-5"], "ANTHROPIC_API_KEY"),
        (["go", "--events", "no/such/folder"], "No such file"),
    ],
)
def test_bad_usage_is_status_2_with_the_cure(project, serve, arguments, words):
    project.flow(TWO)
    server = serve([])
    ran = project.rabbet("run", "main", *arguments)
    assert (ran.returncode, server.requests) == (2, [])
    assert words in ran.stderr and "Traceback" not in ran.stderr


@pytest.mark.parametrize("saved", ["é\nb", "\ufeffé\r\nb\r\n", "é\nb  \n\n"])
def test_an_input_file_as_people_save_it(project, serve, saved):
    project.flow("- { id: one, agent: a, reads: [input] }")
    serve(model := ByNode())
    (project.path / "my input.txt").write_bytes(saved.encode())
    project.json("run", "main", "--input-file", "my input.txt")
    project.json("run", "main", "--input-file", "-", input=saved)
    assert all("## input\n\né\nb\n\nWrite" in prompt for prompt in model.prompts("one"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"n": "1"}', "expected an integer"),
        ("{n: 1}", "JSON"),
        ("[" * 100_000, "64"),
        (" " * 10_500_000 + '{"n": 1}', "10 MB"),
    ],
    ids=["type", "syntax", "depth", "size"],
)
def test_an_input_that_will_not_do(project, serve, text, words):
    project.flow("- { id: one, agent: a }", input="{ n: integer }")
    serve([])
    [fault] = project.json("run", "main", "--input-file", "-", input=text, status=2)["faults"]
    assert fault["code"] == ("too-large" if words == "10 MB" else "input-mismatch")
    assert words in fault["message"]


def test_the_result_is_utf8_in_any_locale(project, serve, monkeypatch):
    project.flow("- { id: one, agent: a }")
    serve(["Café ✓"])
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert project.json("run", "main", "go")["output"] == "Café ✓"


def test_what_models_and_tools_print_stays_text(project, serve):
    project.tools(
        "@tool\ndef noisy() -> int:\n    print('noise')\n    return os.system('echo more')"
    )
    project.agent("a", "tools: [noisy]")
    project.flow("- { id: one, agent: a }")
    reply = "\x1b]0;owned\x07[bold]\x9b2J"
    serve(lambda request: call("noisy") if len(request["messages"]) == 2 else reply)
    assert project.rabbet("run", "main", "go").stdout == "\\u001b]0;owned\\u0007[bold]\\u009b2J\n"
    run = project.json("run", "main", "go")
    assert run["output"] == reply
    assert "\x1b" not in project.rabbet("show", run["run"]).stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_cleanly_and_can_be_resumed(project, serve, number):
    project.flow(TWO)
    serve(model := ByNode(two=[silent(), submit({"n": 2})]))
    with project.start("run", "main", "go", "--json") as process:
        wait_until(lambda: model.asked["two"])
        process.send_signal(number)
        out, err = process.communicate()
    run = json.loads(out)
    assert (process.returncode, run["status"]) == (130, "interrupted")
    assert f"rabbet resume {run['run']}" in err and "Traceback" not in err
    assert project.json("resume", run["run"])["tokens"]["total"] == 30


def test_stop_ends_a_run_in_another_process(project, serve):
    project.flow(TWO)
    serve(model := ByNode(one=silent()))
    with project.start("run", "main", "go", "--json") as process:
        wait_until(lambda: model.asked["one"])
        assert project.rabbet("stop", project.json("runs")[0]["run"]).returncode == 0
        out, _ = process.communicate()
    assert (process.returncode, json.loads(out)["error"]["kind"]) == (1, "stopped")


def test_a_store_that_fills_up_stops_the_run_and_it_can_be_resumed(project, serve):
    project.flow(TWO)
    project.json("runs")
    with sqlite3.connect(os.environ["RABBET_STORE"]) as db:
        db.execute(
            "CREATE TRIGGER full BEFORE INSERT ON facts WHEN NEW.key LIKE 'two%' "
            "BEGIN SELECT RAISE(ABORT, 'database or disk is full'); END"
        )
    serve(model := ByNode(two=submit({"n": 2})))
    run = project.json("run", "main", "go", status=1)
    assert "full" in run["error"]["message"] and "rabbet resume" in run["error"]["message"]
    with db:
        db.execute("DROP TRIGGER full")
    db.close()
    assert (project.json("resume", run["run"])["ok"], model.asked) == (True, {"one": 1, "two": 1})


ASKS = """
    - { id: one, agent: a }
    - { id: colour, ask: Which colour?, options: [red, blue], reads: [one] }
    - { id: sure, ask: Sure?, confirm: true, default: true }
    - { id: two, agent: a, reads: [colour, sure] }
"""


def test_a_terminal_shows_the_tree_and_asks(project, serve):
    project.flow(ASKS)
    serve(model := ByNode())
    arguments = [*COMMAND[1:], "run", "main", "go"]
    terminal = pexpect.spawn(COMMAND[0], arguments, env=os.environ | {"TERM": "xterm"}, timeout=90)
    for shown, typed in [("2. blue", "teal"), ("one of 'red', 'blue'", "2"), ("Y/n", "")]:
        terminal.expect_exact(shown)
        terminal.sendline(typed)
    screen = terminal.read().decode()
    terminal.close()
    assert terminal.exitstatus == 0
    assert screen.count("✓") >= 4 and "15 tokens" in screen
    assert (
        '"answer": "blue"' in model.prompts("two")[0] and '"yes": true' in model.prompts("two")[0]
    )


def test_answers_can_be_piped_and_their_end_declines(project, serve):
    project.flow(ASKS)
    serve(ByNode())
    assert project.json("run", "main", "go", "--ask", "prompt", input="red\nno")["ok"]
    run = project.json("run", "main", "go", "--ask", "prompt", input="red\n", status=1)
    assert (run["error"]["kind"], run["path"]) == ("stopped", "sure")


def test_a_parked_run_keeps_its_mode(project, serve):
    project.flow(ASKS)
    serve(ByNode())
    run = project.json("run", "main", "go", "--ask", "park", status=3)
    assert project.rabbet("answer", run["run"], "teal").returncode == 2
    _, status = pexpect.run(shlex.join([*COMMAND, "answer", run["run"], "red"]), 90, True)
    assert status == 3
    assert project.json("answer", run["run"], "yes")["output"] == "two"


def test_a_run_goes_on_in_its_own_tree(project, monkeypatch, tmp_path):
    project.tools("@tool\ndef mark() -> int:\n    return pathlib.Path('mark').write_text('x')")
    project.flow("- { id: q, ask: Well? }\n- { id: one, tool: mark }")
    monkeypatch.setenv("RABBET_STORE", str(tmp_path / "runs.db"))
    run = project.json("run", "main", "go", "--ask", "park", status=3)
    monkeypatch.setenv("RABBET_STORE", "runs.db")
    command = [*COMMAND, "answer", run["run"], "Fine.", "--events", "events"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert project.read("mark") == "x" and (tmp_path / "events").exists()
