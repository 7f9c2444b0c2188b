"""Made 2.db and 2-runs.db, with the code of format 2:

    python -m tests.store.formats.make_2

2.db is 1.db, migrated, with finished runs that hold the facts which format 2 added.
2-runs.db is a new store, whose runs have yet to finish.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.store.formats.scrub import copy_fixture, save_fixture
from tests.support.project import ByNode, Project
from tests.support.server import ModelServer, call, error

APP = '''
from rabbet import Agent, tool

@tool(needs_approval=True)
def refund(cents: int) -> str:
    """Refund."""
    with open("refunds", "a") as file:
        print(cents, file=file)
    return f"refunded {cents}"

billing = Agent("billing", "Be billing.", tools=[refund])
front = Agent("front", "Be front.", tools=[billing])
'''
START = """
import asyncio, rabbet
from app import billing, front

def park(agent, run, **options):
    media = [rabbet.Media("image/png", b"receipt")]
    options |= {"run_id": run, "ask": "park", "tags": {"user": "u1"}, "media": media}
    return agent.run_sync("Refund me.", **options).waiting[0]
"""
FINISHED = """
park(front, "edited", conversation="c-1")
assert rabbet.answer_sync("edited", rabbet.Approve(args={"cents": 5})).ok
park(billing, "superseded", conversation="c-2")
assert billing.run_sync("Never mind.", conversation="c-2", run_id="later").ok
"""
UNFINISHED = """
park(front, "delegating", conversation="c-1")
wait = park(billing, "answered", conversation="c-2")
asyncio.run(rabbet.store.open_store().answer("answered", wait.id, True, {"cents": 5}))
"""
ROUNDS = """
- id: round
  loop: audit.output.approved
  max: 2
  ledger: round
  do:
    - id: each
      map: [x, y]
      do: [{ id: work, agent: a, memory: round, reads: [item] }]
    - { id: audit, agent: b, memory: round, verdict: round }
"""


def reply(request):
    if any(message["role"] == "tool" for message in request["messages"]):
        return "Done."
    if request["messages"][0]["content"].startswith("Be front."):
        return call("billing", task="Refund them.")
    return call("refund", cents=900)


def run_python(project, program, script):
    with ModelServer(script) as server:
        env = os.environ | server.env
        subprocess.run([sys.executable, "-c", program], cwd=project.path, env=env, check=True)


def cut_flows(project):
    """As in 1-runs.db: each ends in the second round's audit."""
    project.agent("b", "tools: [subagent]\napprove: [subagent]")
    project.flow(ROUNDS)
    first = call("verdict", approved=False, raised=["Add tests"])
    seconds = {"parked": call("subagent", agent="a", task="Do help."), "failed": error(400)}
    for run, second in seconds.items():
        launch = f"rabbet.load_flow('main').run_sync('go', run_id='{run}', ask='park')"
        run_python(project, f"import rabbet; {launch}", ByNode(audit=[first, second]))


def main(folder):
    project = Project(folder / "project")
    project.write("app.py", APP)
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")

    store = os.environ["RABBET_STORE"] = copy_fixture("1.db", project.path)
    run_python(project, START + FINISHED, reply)
    save_fixture(store, project.path, "2.db")

    store = os.environ["RABBET_STORE"] = str(folder / "runs.db")
    run_python(project, START + UNFINISHED, reply)
    cut_flows(project)
    save_fixture(store, project.path, "2-runs.db")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
