"""A run's `deps`, which workers make from its tags."""

import pytest

import rabbet
from rabbet import Agent, Context, Refused, Runtime, ask, step, workflow
from rabbet.models import call
from rabbet.runtime.deps import load_deps
from tests.support.scripts import calling
from tests.support.temporal import OnTemporal

APP = """
from rabbet import Agent, Context, ScriptedModel

model = ScriptedModel(lambda request: request.instructions)
support = Agent("support", lambda user: f"Serve {user}", model=model, deps_type=str)

def make_deps(tags):
    return tags["user"]

size = 3
"""


def who(context: Context) -> str:
    """Say who."""
    return context.deps


def test_a_worker_without_deps_says_so_and_one_with_them_goes_on(project, cluster):
    project.write("app.py", APP)
    lacking = cluster.worker()
    run = project.json("run", "app.py:support", "Go", "--tag", "user=u1", *cluster.flags, status=1)
    assert run["status"] == "interrupted" and "rabbet worker --deps" in run["error"]["message"]
    lacking.process.terminate()
    cluster.worker("--deps", "app:make_deps")
    lacking.process.wait()
    assert project.json("resume", run["run"])["output"] == "Serve u1"


@pytest.mark.parametrize(
    ("written", "says"),
    [
        ("make_deps", "FILE.py:NAME or module:NAME"),
        ("gone.py:make_deps", "there is no file"),
        ("own_deps.py:make_dep", "did you mean make_deps"),
        ("own_deps.py:size", "is of type int"),
    ],
)
def test_a_bad_reference_is_refused(project, written, says):
    project.write("own_deps.py", APP)
    with pytest.raises(Refused, match=says):
        load_deps(written)


async def test_the_workers_deps_reach_every_program_and_outlast_a_wait(project, temporal_server):
    agent = Agent("a", tools=[who], model=calling(call("who")))

    @workflow
    async def main(_: str) -> list[str]:
        await ask("Go on?", bool)
        return [await step(who), (await agent.prompt("Who?")).output]

    async def make_deps(tags):
        return tags["user"]

    async with OnTemporal(temporal_server, deps=make_deps) as cluster:
        async with Runtime([main], deps="the client's", engine=cluster.temporal) as runtime:
            parked = await (await runtime.start(main, "", tags={"user": "u1"})).result()
        assert (await cluster.answer(parked.id, True)).output == ["u1", "u1"]
        again = await rabbet.rerun(parked.id, ask=lambda _: True, engine=cluster.temporal)
        assert again.output == ["u1", "u1"]
        with pytest.raises(Refused, match="deps"):
            await rabbet.rerun(again.id)

        untagged = await agent.run("Who?", engine=cluster.temporal)
        assert untagged.status == "interrupted" and "KeyError" in untagged.error.message
