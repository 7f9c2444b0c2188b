"""Made 1-cut.db, whose runs were cut off in each way, and 1-cut.json, the release's view of it.

It needs the code of format 1, which is commit 683baaa:

    PYTHONPATH=release/src python -m tests.store.formats.make_1_cut
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from rabbet import Agent, ScriptedModel, models, record
from rabbet.store import open_store
from tests.store.formats.scrub import FOLDER, PROJECT, copy_fixture, save_fixture
from tests.support.project import Project, user_texts, wait_until
from tests.support.server import ModelServer, call, silent

TOOLS = '''
    def note(effect):
        with open(os.environ["EFFECTS"], "a") as file:
            print(effect, file=file)
        return effect

    @tool
    def prepare(run: str) -> str:
        """Prepare."""
        return note(f"{run} prepare")

    @tool
    def charge(run: str) -> str:
        """Charge, and die before the result is stored."""
        note(f"{run} charge")
        os.kill(os.getpid(), 9)

    @tool(needs_approval=True)
    def pay(run: str) -> str:
        """Pay."""
        return note(f"{run} pay")

    @tool
    async def slow(run: str) -> str:
        """Take effect, and never say so."""
        note(f"{run} slow")
        await asyncio.sleep(60)

    @tool
    def finish(run: str) -> str:
        """Finish."""
        return note(f"{run} finish")
'''
WORKER = "agent: worker, reads: [input]"
MIDDLE_NODES = {
    "killed-in-node": "tool: charge, args: { run: input }",
    "killed-in-tool": WORKER,
    "killed-in-reply": WORKER,
    "agent-approval": WORKER,
    "delegate-approval": "agent: boss, reads: [input]",
    "node-approval": "tool: pay, args: { run: input }",
    "doubt": "tool: charge, args: { run: input }",
    "timed-out": "tool: slow, args: { run: input }, timeout: 0.5s",
    "answered": WORKER,
}
"""Each run has a flow of its own name: this node, between two `tool` nodes."""


def write_project(project):
    project.tools(TOOLS)
    project.agent("worker", "tools: [prepare, charge, pay]")
    project.agent("boss", "tools: [subagent]")
    for run, middle in MIDDLE_NODES.items():
        first, last = (
            f"- {{ id: {name}, tool: {name}, args: {{ run: input }} }}"
            for name in ("prepare", "finish")
        )
        project.flow(f"{first}\n- {{ id: middle, {middle} }}\n{last}", name=run)


def reply(request):
    run = next(run for run in MIDDLE_NODES if run in user_texts(request)[0])
    second = {"killed-in-tool": [call("charge", run=run)], "killed-in-reply": []}
    script = [call("prepare", run=f"{run} agent"), *second.get(run, [call("pay", run=run)])]
    if "Be boss." in request["messages"][0]["content"]:
        script = [call("subagent", agent="worker", task=run)]
    return [*script, "Done."][sum(each["role"] == "assistant" for each in request["messages"])]


async def views(store):
    """All that the store shows of its runs, as JSON data."""

    def turn_data(turn):
        names = "agent model prompts steps lost spend delegates"
        return {name: getattr(turn, name) for name in names.split()}

    runs = await store.runs()
    shown = {
        "runs": runs,
        "waits": await store.waits(),
        "overview": await store.overview(runs[-1].started, runs[0].started + 1),
        "conversation": await store.conversations.load("chat"),
        "traces": {run.run: await store.trace(run.run) for run in runs},
    }
    return json.loads(msgspec.json.encode(shown, enc_hook=turn_data))


def make_runs(project):
    hanging = []

    def hang_once(request):
        if "killed-in-reply" in str(request) and request["messages"][-1]["role"] == "tool":
            hanging.append(request)
            return silent("Half a rep")
        return reply(request)

    with ModelServer(hang_once) as server:
        os.environ.update(server.env)
        for run in MIDDLE_NODES:
            launch = f"load_flow({run!r}).run_sync({run!r}, run_id={run!r}, ask='park')"
            command = [sys.executable, "-c", f"from rabbet import load_flow; {launch}"]
            with subprocess.Popen(command, cwd=project.path) as process:
                if run == "killed-in-reply":
                    wait_until(lambda: hanging)
                    process.kill()
            assert process.returncode == (-9 if run.startswith(("killed", "doubt")) else 0)
        assert project.rabbet("resume", "doubt").returncode == 3


async def answer_and_record():
    store = open_store()
    [waiting] = await store.waits("answered")
    await store.answer("answered", waiting.wait.id, True)
    helper = Agent("helper", model=ScriptedModel(["Oak."]))
    script = [models.call("helper", task="Which wood?"), "Use oak.", "You are welcome."]
    front = Agent("front", "Be brief.", model=ScriptedModel(script), tools=[helper])
    with record():
        await front.prompt("Which wood?", conversation="chat", run_id="recorded-1")
        await front.prompt("Thanks.", conversation="chat", run_id="recorded-2")
    store.close()


def main(folder):
    write_project(project := Project(folder / "project"))
    os.environ.update(RABBET_STORE=str(folder / "runs.db"), EFFECTS=str(folder / "effects"))
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
    make_runs(project)
    asyncio.run(answer_and_record())
    save_fixture(folder / "runs.db", project.path, "1-cut.db")
    shown = asyncio.run(views(open_store(copy_fixture("1-cut.db", project.path))))
    shown["effects"] = (folder / "effects").read_text().splitlines()
    (FOLDER / "1-cut.json").write_text(json.dumps(shown).replace(str(project.path), PROJECT) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary).resolve())
