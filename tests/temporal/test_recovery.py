"""Worker processes that die, drain and restart in the middle of a run."""

import asyncio
import json
import signal
import threading
import time

from tests.support.postgres import PostgresServer
from tests.support.project import ByNode, wait_until
from tests.support.server import call, silent

TOOLS = '''
    @tool
    def note(text: str) -> str:
        """Append a line, with this worker's process id."""
        with open("notes", "a") as file:
            file.write(f"{os.getpid()} {text}\\n")
        while pathlib.Path(f"hold-{text}").exists():
            time.sleep(0.05)
        return "noted"
'''


def notes(project):
    return [line.split() for line in project.read("notes").splitlines()]


def worker_of(project, text, workers):
    pid = wait_until(lambda: [int(pid) for pid, said in notes(project) if said == text])[0]
    return next(worker for worker in workers if worker.process.pid == pid)


def ended(process, status=0):
    out, err = process.communicate(timeout=120)
    assert process.returncode == status, err
    return json.loads(out)


def test_a_killed_workers_turn_goes_on_at_the_call_in_flight(project, serve, cluster, monkeypatch):
    project.tools(TOOLS)
    project.agent("a", "tools: [note]")
    project.flow("""
        - { id: one, agent: a, memory: flow }
        - { id: two, agent: a, memory: flow }
        - { id: three, agent: b }
    """)
    serve(model := ByNode(two=[call("note", text="once"), silent(), "Two."]))
    with PostgresServer() as postgres:
        monkeypatch.setenv("RABBET_STORE", postgres.new_database())
        workers = [cluster.worker(), cluster.worker()]
        for worker in workers:
            worker.ready()
        launcher = cluster.start("go")
        wait_until(lambda: model.asked["two"] == 2)
        worker_of(project, "once", workers).process.kill()
        killed = time.monotonic()
        run = ended(launcher)
        assert time.monotonic() - killed < 30
        assert [each["status"] for each in project.json("runs")] == ["done"]
    assert (run["output"], run["tokens"]["total"]) == ("three", 60)
    assert model.asked == {"one": 1, "two": 3, "three": 1}
    assert model.requests["two"][2] == model.requests["two"][1]
    assert len(notes(project)) == 1


def test_a_call_cut_off_with_its_worker_is_in_doubt(project, cluster):
    project.tools(TOOLS)
    project.flow("- { id: act, tool: note, args: { text: input } }")
    hold = project.write("hold-pay", "")
    first, launcher = cluster.worker(), cluster.start("pay")
    wait_until(lambda: notes(project))
    first.process.kill()
    second = cluster.worker("--drain", "0.1s")
    run = ended(launcher, status=3)
    assert [(wait["kind"], wait["visit"]) for wait in run["waiting"]] == [("doubt", "act")]
    assert len(notes(project)) == 1

    # The word is on that one call, and not on its repeat being cut off in turn.
    with project.start("resume", run["run"], "--in-doubt", "retry", "--json") as resumed:
        wait_until(lambda: len(notes(project)) == 2)
        second.process.terminate()
        cluster.worker()
        assert ended(resumed, status=3)["waiting"][0]["kind"] == "doubt"
    assert second.process.wait(60) == 0
    hold.unlink()
    assert project.json("resume", run["run"], "--in-doubt", "retry")["output"] == "noted"
    assert len(notes(project)) == 3


def test_a_question_is_answered_after_every_worker_restarted(project, serve, cluster):
    project.flow("""
        - { id: one, agent: a, memory: flow }
        - { id: q, ask: Which? }
        - { id: two, agent: a, memory: flow, reads: [q] }
    """)
    serve(model := ByNode())
    first = cluster.worker()
    run = cluster.run("go", "--ask", "park", status=3)
    assert run["waiting"][0]["question"] == "Which?"
    first.process.kill()
    cluster.worker()
    by_name = ["--temporal", cluster.server.address.replace("127.0.0.1", "localhost")]
    assert project.json("answer", run["run"], "teal", *by_name)["output"] == "two"
    assert model.asked == {"one": 1, "two": 1}
    assert len(model.requests["two"][0]["messages"]) == 4 and "teal" in model.prompts("two")[0]


def test_sigterm_finishes_the_visit_in_hand_and_takes_no_more(project, cluster):
    project.tools(TOOLS)
    project.flow("""
        - { id: one, tool: note, args: { text: input } }
        - { id: two, tool: note, args: { text: one } }
    """)
    hold = project.write("hold-first", "")
    first, launcher = cluster.worker(), cluster.start("first")
    wait_until(lambda: notes(project))
    first.process.terminate()
    wait_until(lambda: "Finishing" in first.said)
    second = cluster.worker().ready()
    assert first.process.poll() is None
    hold.unlink()
    assert ended(launcher)["ok"] and first.process.wait(60) == 0
    assert [int(pid) for pid, _ in notes(project)] == [first.process.pid, second.process.pid]


def test_a_second_signal_leaves_the_turn_to_another_worker(project, serve, cluster):
    project.flow("- { id: one, agent: a }")
    serve(model := ByNode(one=[silent(), "One."]))
    first, launcher = cluster.worker(), cluster.start("go")
    wait_until(lambda: model.asked["one"])
    first.process.terminate()
    wait_until(lambda: "Finishing" in first.said)
    first.process.terminate()
    cluster.worker()
    assert first.process.wait(60) == 130 and "Traceback" not in first.said
    assert ended(launcher)["output"] == "One."


def test_a_run_outlives_its_launcher_and_a_resume_joins_it(project, serve, cluster):
    project.flow("- { id: one, agent: a }\n- { id: two, agent: a }")
    released = threading.Event()

    async def held(_):
        await asyncio.to_thread(released.wait, 120)
        return "One."

    serve(model := ByNode(one=held))
    cluster.worker()
    launcher = cluster.start("go")
    wait_until(lambda: model.asked["one"])
    launcher.send_signal(signal.SIGINT)
    run = ended(launcher, status=130)
    assert run["status"] == "running"
    refusal = project.json("resume", run["run"], "--max-tokens", "5", status=2)
    assert "stop it first" in refusal["error"]["message"]
    with project.start("resume", run["run"], "--json") as joined:
        assert run["run"] in joined.stderr.readline()
        released.set()
        assert ended(joined)["output"] == "two"
    assert model.asked == {"one": 1, "two": 1}


def test_a_run_whose_workflow_was_terminated_is_resumed(project, serve, cluster):
    project.flow("- { id: one, agent: a }\n- { id: two, agent: a }")
    serve(model := ByNode(two=[silent(), "Two."]))
    cluster.worker()
    launcher = cluster.start("go")
    wait_until(lambda: model.asked["two"])
    [listed] = project.json("runs")
    cluster.server.command("workflow", "terminate", "--workflow-id", listed["run"])
    assert ended(launcher, status=1)["status"] == "interrupted"
    assert project.json("resume", listed["run"])["output"] == "Two."
    assert model.asked == {"one": 1, "two": 2}
