"""Real processes, killed with SIGKILL.

`KILLS=200 pytest tests/runtime/test_kills.py --timeout 0` is the full count.
"""

import json
import os
import random
import time
from collections import Counter

import pytest

from tests.support.project import node_of, user_texts, wait_until
from tests.support.server import call, delayed, submit

KILLS = int(os.environ.get("KILLS", "6"))
AT_ONCE = 2
ITEMS = ["w", "x", "y", "z"]
TOOLS = '''
    @tool
    def append(line: str) -> str:
        """Append a line."""
        time.sleep(0.01)
        with open("lines", "a") as file:
            file.write(line + "\\n")
        while os.path.exists("hold"):
            time.sleep(0.01)
        time.sleep(0.01)
        return "appended"
'''
FLOW = f"""
    - id: each
      map: {ITEMS}
      concurrency: {AT_ONCE}
      do:
        - id: round
          loop: work.output >= 2
          max: 2
          do: [{{ id: work, agent: a, memory: round, reads: [item], output: integer }}]
    - {{ id: last, agent: b, reads: [each] }}
"""


def place(request):
    """Which conversation a request is in, and how far on."""
    item = user_texts(request)[0].split("\n")[4] if node_of(request) == "work" else "last"
    return item, len(request["messages"])


def reply_to(request):
    if node_of(request) == "last":
        return delayed(0.01, "Done.")
    turn = len(user_texts(request))
    if request["messages"][-1]["role"] == "user":
        return delayed(0.01, call("append", line=f"{place(request)[0]}{turn}"))
    return delayed(0.01, submit(turn))


@pytest.fixture(autouse=True)
def files(project):
    project.tools(TOOLS)
    project.agent("a", "tools: [append]")
    project.flow(FLOW)


def settle_doubts(project, waiting):
    """As a person would: look whether the line is there. Gives the command that goes on."""
    wait = waiting["waiting"][0]
    ruling = "fail" if wait["args"]["line"] in project.read("lines").split() else "retry"
    return ["answer", waiting["run"], ruling, "--visit", wait["visit"]]


def run_with_kills(project, server, rng, most):
    """One run to its end, killed at up to `most` random moments. Gives how many."""
    command, run, kills = ["run", "main", "go"], None, 0
    while True:
        before = len(server.requests)
        with project.start(*command, "--json") as process:
            run = run or process.stderr.readline().split()[1].rstrip(":")
            if kills < most:
                more = before + rng.randint(command[0] != "run", 8)
                wait_until(lambda: len(server.requests) >= more or process.poll() is not None)  # noqa: B023
                time.sleep(rng.random() * 0.03)
                process.kill()
            out, err = process.communicate()
        if process.returncode == 0:
            assert json.loads(out)["output"] == "Done."
            return kills
        assert process.returncode in (-9, 3), err
        kills += process.returncode == -9
        command = (
            ["resume", run] if process.returncode == -9 else settle_doubts(project, json.loads(out))
        )


def test_every_killed_run_finishes_right(project, serve):
    rng, kills = random.Random(5), 0
    while kills < KILLS:
        project.write("lines", "")
        server = serve(reply_to)
        killed = run_with_kills(project, server, rng, min(3, KILLS - kills))
        kills += killed

        assert sorted(project.read("lines").split()) == [f"{i}{n}" for i in ITEMS for n in (1, 2)]
        places = [place(request) for request in server.requests]
        assert len(set(places)) == 4 * len(ITEMS) + 1
        assert len(places) - len(set(places)) <= killed * AT_ONCE
        for item in Counter(item for item, _ in places):
            lengths = [length for each, length in places if each == item]
            assert lengths == sorted(lengths), "a call that had been answered was made again"


@pytest.mark.parametrize(("ruling", "lines"), [("retry", "x\nx\n"), ("fail", "x\n")])
@pytest.mark.parametrize("node", ["agent: a", "tool: append, args: { line: input }, retry: 3"])
def test_a_call_cut_off_is_in_doubt_until_a_person_says(project, serve, node, ruling, lines):
    project.flow(f"- {{ id: one, {node}, on-fail: continue }}")
    hold = project.write("hold", "")
    serve([call("append", line="x"), "Done."])
    with project.start("run", "main", "x") as process:
        wait_until(lambda: project.read("lines"))
        [listed] = project.json("runs")
        refused = project.rabbet("resume", listed["run"])
        process.kill()
    assert refused.returncode == 2 and str(process.pid) in refused.stderr
    hold.unlink()

    [wait] = project.json("resume", listed["run"], status=3)["waiting"]
    assert (wait["visit"], wait["kind"], project.read("lines")) == ("one", "doubt", "x\n")
    assert project.json("resume", listed["run"], "--in-doubt", ruling)["ok"]
    assert project.read("lines") == lines
