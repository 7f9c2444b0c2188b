"""Python workflows on worker processes, which are ended and killed in the middle of a run."""

import json

from tests.support.llama import SMALL_MODEL, cached_model
from tests.support.project import wait_until
from tests.temporal.test_commands import lines, steady
from tests.temporal.test_recovery import ended, notes

APP = """
import os, pathlib, time
from rabbet import Agent, ScriptedModel, Settings, step, tool, workflow

def note(text: str) -> str:
    with open("notes", "a") as file:
        file.write(f"{os.getpid()} {text}\\n")
    while pathlib.Path(f"hold-{text}").exists():
        time.sleep(0.05)
    return text

@tool(idempotent=True)
def look(text: str) -> str:
    "As `note`, but safe to repeat."
    return note(text)

echo = Agent("echo", model=ScriptedModel(lambda request: "Hello"))
writer = Agent("writer", settings=Settings(max_tokens=8))

@workflow
async def greet(name: str) -> list[str]:
    return [await step(note, name), (await echo.prompt(name)).output, await step(note, "last")]

@workflow
async def write(topic: str) -> list[str]:
    first = (await writer.prompt(await step(note, topic))).output
    await step(look, "middle")
    return [first, (await writer.prompt(f"Go on: {first}")).output]
"""


def start(project, cluster, *arguments):
    return project.start("run", *arguments, "--json", *cluster.flags)


def test_the_command_gives_what_a_local_run_does_though_its_worker_is_replaced(project, cluster):
    project.write("app.py", APP)
    first, command = cluster.worker(), ("app.py:greet", "Ash", "--events")
    local = project.json("run", *command, "local")
    project.write("notes", "")

    hold = project.write("hold-Ash", "")
    with start(project, cluster, *command, "remote") as launcher:
        wait_until(lambda: notes(project))
        first.process.terminate()
        wait_until(lambda: "Finishing" in first.said)
        second = cluster.worker().ready()
        hold.unlink()
        assert steady(ended(launcher)) == steady(local)
    assert first.process.wait(60) == 0
    assert notes(project) == [[str(first.process.pid), "Ash"], [str(second.process.pid), "last"]]

    # The visit that the first worker held back is announced by both.
    events = {json.dumps(each): None for each in lines(project.read("remote"))}
    assert list(map(json.loads, events)) == lines(project.read("local"))


def test_a_real_agents_workflow_finishes_when_its_worker_is_killed(project, cluster):
    cached_model()
    project.write("app.py", APP)
    hold, first = project.write("hold-middle", ""), cluster.worker()
    with start(project, cluster, "app.py:write", "oak", "--model", SMALL_MODEL) as launcher:
        wait_until(lambda: len(notes(project)) == 2)
        first.process.kill()
        first.process.wait()
        hold.unlink()
        second = cluster.worker()
        run = ended(launcher)
    pids = [str(worker.process.pid) for worker in (first, second)]
    assert notes(project) == [[pids[0], "oak"], [pids[0], "middle"], [pids[1], "middle"]]
    facts = [each["fact"] for each in lines(project.rabbet("export", run["run"]).stdout)]
    assert facts.count("replied") == 2 and all(run["output"])
