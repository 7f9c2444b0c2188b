"""Hand-offs, in `prompt`, `stream`, `run` and workflows, and on a resume."""

import pickle

import pytest

from rabbet import (
    Agent,
    AgentError,
    Approve,
    Middleware,
    Runtime,
    ScriptedModel,
    answer,
    resume,
    tool,
    workflow,
)
from rabbet.agent.facts import Replied
from rabbet.models import ToolMessage, call, submit
from tests.support import server
from tests.support.cuts import cuts_of


def system(body):
    return body["messages"][0]["content"]


def tools(body):
    return [each["function"]["name"] for each in body.get("tools", ())]


def invoice(number: int) -> str:
    """Look up an invoice."""
    return f"invoice {number} is paid"


@pytest.fixture
def front():
    billing = Agent("billing", "You do billing.", tools=[invoice], description="Knows invoices.")
    tech = Agent("tech", "You mend things.")
    return Agent("front", "You sort requests.", handoffs=[billing, tech])


@pytest.mark.parametrize("way", ["prompt", "run"])
async def test_the_other_agent_has_the_turn_and_the_later_ones(serve, front, way):
    script = [server.call("transfer_to_billing"), server.call("invoice", number=7), "Paid.", "Bye."]
    served, ask = serve(script), getattr(front, way)
    first = await ask("Is invoice 7 paid?", conversation="c")
    second = await ask("Thanks.", conversation="c")

    assert (first.output, first.tokens.total, second.output) == ("Paid.", 45, "Bye.")
    assert [system(body) for body in served.requests] == ["You sort requests."] + [
        "You do billing."
    ] * 3
    assert tools(served.requests[0]) == ["transfer_to_billing", "transfer_to_tech"]
    assert "Knows invoices." in served.requests[0]["tools"][0]["function"]["description"]
    assert tools(served.requests[3]) == ["invoice"]
    assert served.requests[3]["messages"][1]["content"] == "Is invoice 7 paid?"


async def test_a_history_that_the_user_keeps_says_who_has_the_conversation(serve, front):
    serve([server.call("transfer_to_tech"), "Restart it.", "Good.", "Hello."])
    first = await front.prompt("It is broken.")
    second = await front.prompt("It works.", history=first.history)
    assert (first.agent, second.agent, (await front.prompt("Hi")).agent) == (
        "tech",
        "tech",
        "front",
    )
    assert second.history == [*first.messages, *second.messages]


async def test_of_two_hand_offs_the_first_wins_and_every_call_has_a_result(serve):
    billing, tech = Agent("billing", "You do billing."), Agent("tech")
    front = Agent("front", tools=[invoice], handoffs=[billing, tech])
    made = ("transfer_to_billing", {}), ("transfer_to_tech", {}), ("invoice", {"number": 1})
    served = serve([server.calls(*made), "Paid."])
    result = await front.prompt("Help.")
    results = [each for each in result.messages if isinstance(each, ToolMessage)]
    assert [each.is_error for each in results] == [False, True, False]
    assert results[2].text == "invoice 1 is paid"
    assert (result.agent, system(served.requests[1])) == ("billing", "You do billing.")


def two_who_pass_it_back(model):
    ping, pong = Agent("ping", model=model, max_handoffs=3), Agent("pong", model=model)
    ping.handoffs.append(pong)
    pong.handoffs.append(ping)
    return ping


async def test_at_the_cap_an_agent_is_offered_no_hand_off():
    model = ScriptedModel(lambda asked: call(asked.tools[0].name) if asked.tools else "I will.")
    result = await two_who_pass_it_back(model).prompt("Who does it?")
    assert (result.output, result.agent, len(model.requests)) == ("I will.", "pong", 4)


async def test_a_hand_off_past_the_cap_fails_and_the_conversation_goes_on(serve):
    names = ["pong", "ping", "pong", "ping"]
    serve([*(server.call(f"transfer_to_{name}") for name in names), "Sorry."])
    ping = two_who_pass_it_back(None)
    with pytest.raises(AgentError, match=r"too-many: .*3 times.*max_handoffs"):
        await ping.prompt("Who does it?", conversation="c")
    assert (await ping.prompt("Well?", conversation="c")).output == "Sorry."


async def test_the_history_is_adapted_to_the_other_agents_provider(serve, monkeypatch):
    thought = {"type": "thinking", "thinking": "Billing.", "signature": "signed-by-anthropic"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "transfer_to_billing", "input": {}}
    usage = {"input_tokens": 3, "output_tokens": 2}
    message = {"type": "message", "content": [thought, use], "stop_reason": "tool_use"}
    served = serve([server.raw({**message, "usage": usage}), "Paid."])
    monkeypatch.setenv("ANTHROPIC_BASE_URL", served.origin)
    monkeypatch.setenv("ANTHROPIC_API_KEY", server.KEY)
    billing = Agent("billing", model="openai-chat/test")
    front = Agent("front", model="anthropic/claude-haiku-4-5", handoffs=[billing])
    assert (await front.prompt("Is it paid?")).output == "Paid."
    assert served.paths == ["/v1/messages", "/v1/chat/completions"]
    assert b"signed-by-anthropic" not in served.payloads[1]


async def test_the_answer_has_the_type_of_the_agent_that_gave_it():
    counter = Agent("counter", output=int, model=ScriptedModel([submit(3)] * 2))
    front = Agent(
        "front", handoffs=[counter], model=ScriptedModel([call("transfer_to_counter")] * 2)
    )
    assert (await front.prompt("How many?")).output == 3
    assert (await front.run("How many?")).output == 3


async def test_middleware_covers_the_agent_that_takes_over(serve, front):
    class Loud(Middleware):
        def check_output(self, output, context):
            return output.upper()

    serve([server.call("transfer_to_billing"), "Paid.", "Bye."])
    guarded = Agent("front", handoffs=front.handoffs, middleware=[Loud()])
    outputs = [(await guarded.prompt(text, conversation="c")).output for text in "ab"]
    assert outputs == ["PAID.", "BYE."]


async def test_only_a_partial_stream_has_the_new_kind(serve, front):
    serve([server.call("transfer_to_tech"), "Restart."] * 3)
    plain = [chunk.kind async for chunk in front.stream("Help.")]
    partial = [chunk async for chunk in front.stream("Help.", partial=True)]
    assert plain == ["tool_call", "tool_result", "text", "result"]
    assert [each.agent for each in partial if each.kind == "handoff"] == ["tech"]
    async with Runtime([front]) as runtime:
        handle = await runtime.start(front, "Help.")
        chunks = [(chunk.kind, chunk.agent) async for chunk in handle.stream(partial=True)]
    assert chunks[-3:] == [("tool_result", "front"), ("handoff", "tech"), ("text", "tech")]


async def test_an_approval_after_a_hand_off_parks_in_a_workflow(serve):
    paid = []

    @tool(needs_approval=True)
    def refund(cents: int) -> str:
        """Pay money back."""
        paid.append(cents)
        return "paid"

    front = Agent("front", handoffs=[Agent("billing", tools=[refund])])

    @workflow
    async def ticket(text: str) -> str:
        result = await front.prompt(text)
        return f"{result.agent}: {result.output}"

    serve([server.call("transfer_to_billing"), server.call("refund", cents=5), "Done."])
    run = await ticket.run("Refund me.", ask="park")
    assert (run.waiting[0].agent, paid) == ("billing", [])
    assert ((await answer(run.id, Approve())).output, paid) == ("billing: Done.", [5])


async def test_a_resume_at_any_fact_keeps_the_hand_off_and_pays_for_nothing_twice(front):
    def reply(request):
        if request.instructions == "You sort requests.":
            return [call("transfer_to_billing"), call("transfer_to_tech")]
        return "Paid." if request.messages[-1].name == "invoice" else call("invoice", number=7)

    whole = await front.run("Is it paid?", model=ScriptedModel(reply))
    async for cut, rest in cuts_of(whole.id):
        model = ScriptedModel(reply)
        run = await resume(cut, program=front, model=model, in_doubt="retry")
        assert run.output == "Paid."
        assert len(model.requests) == sum(isinstance(fact, Replied) for fact in rest)


def test_a_team_with_a_cycle_can_be_pickled():
    ping = pickle.loads(pickle.dumps(two_who_pass_it_back("openai/gpt-5")))
    assert ping.handoffs[0].handoffs[0] is ping


def test_a_wrong_team_is_refused():
    with pytest.raises(ValueError, match="two agents named 'billing'"):
        Agent("front", handoffs=[Agent("billing"), Agent("billing")])
    with pytest.raises(TypeError, match="handoffs"):
        Agent("front", handoffs=["billing"])
