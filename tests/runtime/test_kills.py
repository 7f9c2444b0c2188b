"""Real processes, killed with SIGKILL.

The first tests kill the command. The last kills the simulation's random programs, in processes
that are forked from this one so that they start at once. `make kills` runs it with 1,000 kills.
"""

import asyncio
import itertools
import json
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from functools import partial

import pytest

from rabbet.store import open_store
from tests.simulation import invariants, programs
from tests.simulation.campaign import Campaign
from tests.simulation.ledger import FileLedger
from tests.simulation.plans import Plan
from tests.simulation.real_process import take_to_the_end
from tests.simulation.views import read_views
from tests.support.project import node_of, user_texts, wait_until
from tests.support.server import call, delayed, submit

KILLS = int(os.environ.get("KILLS", "10"))
KILLS_OF_THE_COMMAND = 3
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


def test_a_killed_command_finishes_right(project, serve):
    rng, kills = random.Random(5), 0
    while kills < KILLS_OF_THE_COMMAND:
        project.write("lines", "")
        server = serve(reply_to)
        killed = run_with_kills(project, server, rng, KILLS_OF_THE_COMMAND - kills)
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


def kill_until_it_ends(job, ledger, rng, most):
    """Run `job` in one process after another, and kill up to `most` of them at random moments."""
    for number in itertools.count():
        name, goal = f"process-{number}", ledger.length() + rng.randint(1, 12)
        child = multiprocessing.get_context("fork").Process(target=job, args=[name])
        child.start()
        try:
            if number < most:
                wait_until(lambda: ledger.length() >= goal or not child.is_alive(), pause=0.0005)  # noqa: B023
                time.sleep(rng.random() * 0.005)
                child.kill()
            child.join(120)
            assert not child.is_alive(), f"{name} hangs"
        finally:
            child.kill()
        if child.exitcode != -signal.SIGKILL:
            assert child.exitcode == 0, f"{name} failed"
            return
        ledger.add("fault", name, what="kill")


def kills_in_mid_run(ledger):
    """A kill counts only if the next process found the run's lease in the name of the dead one."""
    pairs = itertools.pairwise(line.data for line in ledger.of("began"))
    return sum(killed["pid"] in following["holders"] for killed, following in pairs)


def kill_a_random_program(project, kind, seed, most):
    """Gives the ledger, once it has passed the checks."""
    plan, run = Plan(random.Random(seed), sleeps=[0.002]), f"seed-{seed}."
    program, input = programs.KINDS[kind](plan, project)
    ledger = FileLedger(project.path / f"{seed}.ledger")
    job = partial(take_to_the_end, program, input, run, plan, ledger)
    try:
        kill_until_it_ends(job, ledger, plan.rng, most)
        views = asyncio.run(read_views(open_store(), run))
        invariants.check_any(ledger, plan, views)
        ended = ledger.of("ended")[-1].data
        assert ended["status"] == views.status and views.status in ("done", "failed")
        assert ended["tokens"] == views.spends["the summary"].tokens.total
    except AssertionError as error:
        error.add_note("\n".join([f"The {kind} of seed {seed}:", *map(str, ledger.lines)]))
        raise
    return ledger


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_killed_programs_keep_every_promise(project, capsys):
    list(Campaign().play(range(9)))  # Whatever is imported on first use is then there at each fork.
    programs.prepare(project)
    landed, sent, runs, doubts = Counter(), Counter(), Counter(), Counter()
    for seed in itertools.count():
        if landed.total() >= KILLS:
            break
        kind = min(programs.KINDS, key=lambda kind: landed[kind])
        ledger = kill_a_random_program(project, kind, seed, min(8, KILLS - landed.total()))
        landed[kind] += kills_in_mid_run(ledger)
        sent[kind] += invariants.faults_of(ledger, "kill").total()
        doubts[kind] += len(ledger.of("ruling"))
        runs[kind] += 1
        assert runs[kind] < 20 + 5 * landed[kind], "the kills do not land"

    if "KILLS" in os.environ:
        with capsys.disabled():
            print(f"\n{'':10}{'runs':>8}{'kills':>8}{'in mid-run':>12}{'calls in doubt':>16}")
            for kind in programs.KINDS:
                print(f"{kind:10}{runs[kind]:8}{sent[kind]:8}{landed[kind]:12}{doubts[kind]:16}")
