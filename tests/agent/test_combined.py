"""Middleware, hand-offs, compaction, memory and evals, used together."""

import pytest

from rabbet import (
    Agent,
    Approve,
    Compact,
    Memory,
    Runtime,
    ScriptedModel,
    answer,
    erase,
    resume,
    tool,
    workflow,
)
from rabbet.agent.facts import Prompted
from rabbet.evals import Case, Suite
from rabbet.middleware import Redact, TagBudget
from rabbet.models import AssistantMessage, Citation, UserMessage, call, submit
from rabbet.store import open_store
from tests.support.stored import stored_bytes
from tests.support.ways import every_way, turn

CARDS = ["4111 1111 1111 1111", "5555 5555 5555 4444"]


async def test_redact_covers_a_given_history_in_the_store_and_in_a_summary():
    model = ScriptedModel(lambda request: "Ok.")
    agent = Agent("a", model=model, middleware=[Redact("card")], compact=Compact(above=500))
    history = [UserMessage(f"{CARDS[0]} {'is mine ' * 100}"), AssistantMessage("Noted.")] * 3
    for start in (agent.prompt, agent.run):
        assert (await start("So?", history=history)).output == "Ok."
    assert "<transcript>\nUser: [card]" in model.requests[0].messages[0].text
    assert CARDS[0] not in repr(model.requests) and CARDS[0].encode() not in stored_bytes()


async def test_nothing_in_a_journal_depends_on_what_was_redacted():
    clerk = Agent("clerk", model=ScriptedModel(lambda request: "Ok."), middleware=[Redact("card")])
    cards = iter(CARDS * 2)

    async def consult() -> str:
        """Ask the clerk."""
        return (await clerk.prompt(next(cards))).output

    @workflow
    async def chat(topic: str) -> str:
        return (await clerk.prompt(next(cards))).output

    async def journal(run):
        return [entry.fact for entry in await open_store().read((await run).id)]

    boss = Agent("boss", tools=[consult], model=ScriptedModel([call("consult"), "Ok."] * 2))
    facts = [fact for _ in CARDS for fact in await journal(boss.run("Go."))]
    first, second = (f.checksum for f in facts if isinstance(f, Prompted) and f.agent == "clerk")
    assert first == second != 0
    keys = [[fact.key for fact in await journal(chat.run("x"))] for _ in CARDS]
    assert keys[0] == keys[1]


async def test_a_run_says_who_answered_and_what_was_cited():
    @tool(needs_approval=True)
    def refund() -> str:
        """Pay back."""
        return "Paid."

    cited = Citation("https://example.com", start=0, end=4)
    billing = Agent(
        "billing", tools=[refund], model=ScriptedModel([call("refund"), ["Done.", cited]])
    )
    front = Agent("front", handoffs=[billing], model=ScriptedModel([call("transfer_to_billing")]))
    parked = await front.run("Refund me.", ask="park")
    assert (parked.status, parked.agent, parked.citations) == ("waiting", "billing", ())
    for run in (await answer(parked.id, Approve()), await resume(parked.id, program=front)):
        assert (run.agent, run.citations) == ("billing", (cited,))


@every_way
async def test_an_agent_with_no_output_type_answers_in_that_of_the_first(way):
    back = Agent("back", model=ScriptedModel([submit(3)]))
    front = Agent(
        "front", output=int, handoffs=[back], model=ScriptedModel([call("transfer_to_back")])
    )
    assert (await turn(way, front)).output == 3


async def test_an_approver_that_is_no_function_is_refused_at_once():
    agent = Agent("a", model=ScriptedModel([]))
    for make in (Agent, lambda _, **options: Runtime([agent], **options)):
        with pytest.raises(TypeError, match='ask="park"'):
            make("a", approver="park")
    for start in (agent.prompt, agent.run):
        with pytest.raises(TypeError, match='ask="park"'):
            await start("Hi.", approver="park")
    with pytest.raises(ValueError, match="ask takes"):
        Runtime([agent], ask="prak")


async def test_erasing_again_finds_a_turn_that_was_going_on_in_memory():
    async def reply(request):
        await erase({"user": "u1"})
        return "Ok."

    agent = Agent("a", model=ScriptedModel(reply))
    await agent.prompt("A secret.", conversation="c", tags={"user": "u1"})
    assert (await erase({"user": "u1"})).conversations == ["c"]
    assert await agent.conversations.load("c") == []


async def test_a_suite_gives_its_samples_the_tag_that_a_budget_and_a_memory_need():
    await (memory := Memory(scope="user")).add("test", "Prefers tea.")
    model = ScriptedModel([call("recall", query="tea"), lambda request: request.messages[-1].text])
    agent = Agent("a", model=model, tools=[memory], middleware=[TagBudget("user", tokens=1000)])
    suite = Suite(
        "s", agent, [Case("Drink?")], metrics=[lambda trial: "Prefers tea." in trial.output]
    )
    assert (await suite.run(tags={"user": "test"})).cases[0].samples[0].passed
