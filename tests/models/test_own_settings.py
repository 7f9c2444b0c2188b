"""Rerun and replay notice an edit to the settings that a model has of its own."""

from itertools import product

import pytest

from rabbet import Agent, Settings, load_flow, rerun, workflow
from rabbet.evals import Case, Suite
from rabbet.models import Request, UserMessage, register_provider
from rabbet.models.providers import PROVIDERS
from rabbet.models.replay import Cassette
from rabbet.runtime.code_digest import code_digest
from tests.support.server import call
from tests.support.wires import model_at

COLD, WARM = Settings(temperature=0), Settings(temperature=1, extra={"logit_bias": {7: 1}})


@pytest.fixture
def server(serve):
    def answer(body):
        if "transfer_to_b" in str(body.get("tools")):
            return call("transfer_to_b")
        delegates = "subagent" in str(body.get("tools")) and body["messages"][-1]["role"] == "user"
        return call("subagent", agent="b", task="Help.") if delegates else "Hi."

    server = serve(answer)
    register_provider("acme", base_url=server.url, settings=COLD)
    yield server
    del PROVIDERS["acme"]


async def is_reused_until_the_edit(run):
    assert run.ok, run.error
    same = await rerun(run.id)
    register_provider("acme", settings=WARM)
    edited = await rerun(same.id)
    return same.tokens.total == 0 and edited.ok and edited.tokens.total == run.tokens.total


@pytest.mark.parametrize("in_workflow", [False, True])
@pytest.mark.parametrize(
    ("defined", "given"),
    [({"model": "acme/m"}, {}), ({"failover": ["acme/m"]}, {}), ({}, {"model": "acme/m"})],
)
async def test_a_python_agent_is_run_again(server, defined, given, in_workflow):
    agent = Agent("a", **defined)

    @workflow
    async def main(text: str):
        return (await agent.prompt(text, **given)).text

    run = await (main.run("Go.") if in_workflow else agent.run("Go.", **given))
    assert await is_reused_until_the_edit(run)


@pytest.mark.parametrize(
    ("named_by", "in_workflow"),
    [
        *product(["flow", "agent", "failover"], [False, True]),
        ("delegate", False),
        ("handoff", False),
    ],
)
async def test_a_flows_agent_is_run_again(server, project, named_by, in_workflow):
    project.flow("- {id: one, agent: a}", keys="model: acme/m" * (named_by == "flow"))
    keys = {
        "agent": "model: acme/m",
        "failover": "failover: [acme/m]",
        "handoff": "handoffs: [b]",
    }.get(named_by, "")
    project.agent("a", "tools: [subagent]" if named_by == "delegate" else f"tools: []\n{keys}")
    project.agent("b", "tools: []\n" + "model: acme/m" * (named_by in ("delegate", "handoff")))
    flow = load_flow("main")

    @workflow
    async def outer(text: str):
        return (await flow.run(text)).output

    assert await is_reused_until_the_edit(await (outer if in_workflow else flow).run("Go."))


async def test_an_endpoint_model_is_run_and_recorded_again(server, tmp_path):
    def agent(settings):
        return Agent("a", model=model_at(server, settings=settings))

    run, file = await agent(COLD).run("Go."), tmp_path / "replies.jsonl"
    await Suite("s", agent(COLD), [Case("Go.", "Hi.")]).run(record=file)
    for settings, is_same in ((COLD, True), (WARM, False), (None, False)):
        assert bool((await rerun(run.id, program=agent(settings))).reused) == is_same
        [case] = (await Suite("s", agent(settings), [Case("Go.", "Hi.")]).run(replay=file)).cases
        assert (case.status == "passed") == is_same


def test_the_digests_of_a_model_with_no_settings_stay_as_they_were_stored(server, tmp_path):
    for model in ("openai-chat/test", model_at(server), model_at(server, settings=Settings())):
        assert code_digest(Agent("a", model=model)) == "69931fa9fecbb3d3"
    with Cassette(tmp_path / "new.jsonl", recording=True).take("t") as take:
        entry = take.entry("openai-chat/test", Request("", [UserMessage("Go.")]))
    assert entry.request == "78f8364b3990c4dd0aa1a922"
