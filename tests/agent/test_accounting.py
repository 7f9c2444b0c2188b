"""Budgets, cost, and delegates whose usage rolls up."""

import pytest

from rabbet import Agent, AgentError, Budget
from rabbet.models import set_price
from tests.support.server import call, calls, submit, text

PRICED = "openai-chat/priced-for-accounting"
UNPRICED = "openai-chat/nobody-knows"
EACH_CALL = 10 * 1e-6 + 5 * 2e-6


@pytest.fixture(autouse=True)
def price():
    set_price(PRICED, input=1, output=2)


def look() -> str:
    """Look."""
    return "nothing"


@pytest.mark.parametrize("budget", [Budget(tokens=31), Budget(usd=2.5 * EACH_CALL)])
async def test_a_budget_is_checked_before_each_call(serve, budget):
    server = serve(lambda _: call("look"))
    with pytest.raises(AgentError, match="budget") as raised:
        await Agent("a", model=PRICED, tools=[look], budget=budget, retry=3).prompt("Go")
    assert (len(server.requests), raised.value.tokens.total) == (3, 45)
    assert raised.value.cost == pytest.approx(3 * EACH_CALL)


async def test_retries_count(serve):
    server = serve(lambda _: "Prose.")
    with pytest.raises(AgentError, match="budget"):
        await Agent("a", output=int, retry=9, budget=Budget(tokens=30)).prompt("Go")
    assert len(server.requests) == 2


async def test_a_budget_cannot_be_kept_on_a_server_that_counts_nothing(serve):
    server = serve(lambda _: calls(("look", {}), usage=None))
    with pytest.raises(AgentError, match="reports no token counts"):
        await Agent("a", tools=[look], budget=Budget(tokens=100)).prompt("Go")
    assert len(server.requests) == 1


async def test_a_delegate_rolls_up_and_is_its_callers_child(serve):
    server = serve([call("the_counter", task="Count."), submit(3), "Three."])
    counter, events = Agent("the counter", model=PRICED, output=int), []
    result = await Agent("boss", model=PRICED, tools=[counter]).prompt("Go", observer=events.append)
    assert server.requests[1]["messages"] == [{"role": "user", "content": "Count."}]
    assert result.steps[0].tool_calls[0].result == 3
    assert (result.tokens.total, result.cost) == (45, pytest.approx(3 * EACH_CALL))
    assert {e.parent_id for e in events if e.agent_name == "the counter"} == {result.run_id}


async def test_an_agent_that_a_plain_tool_runs_rolls_up_too(serve):
    def consult() -> str:
        """Consult."""
        return Agent("expert").prompt_sync("Well?").text

    serve([call("consult"), "Yes.", "It says yes."])
    assert (await Agent("boss", tools=[consult]).prompt("Go")).tokens.total == 45


async def test_a_delegate_spends_its_callers_budget(serve):
    server = serve([call("helper", task="Look."), *[call("look")] * 9])
    boss = Agent("boss", tools=[Agent("helper", tools=[look])], budget=Budget(tokens=45))
    with pytest.raises(AgentError, match="budget") as raised:
        await boss.prompt("Go")
    assert (len(server.requests), raised.value.tokens.total) == (3, 45)


async def test_a_delegates_own_failure_is_a_result(serve):
    serve([call("helper", task="Count."), text("Three."), "It failed."])
    result = await Agent("boss", tools=[Agent("helper", output=int)]).prompt("Go")
    assert result.steps[0].tool_calls[0].result.startswith("schema: ")


async def test_an_unknown_price_is_never_zero(serve):
    serve(["Alone.", call("helper", task="Go."), "Helped.", "Done."])
    helper = Agent("helper", model=UNPRICED)
    assert (await helper.prompt("Go")).cost is None
    result = await Agent("boss", model=PRICED, tools=[helper]).prompt("Go")
    assert (result.cost, result.cost_partial) == (pytest.approx(2 * EACH_CALL), True)


async def test_a_dollar_budget_with_an_unknown_price_is_refused_at_launch(serve):
    server = serve([])
    boss = Agent("boss", model=PRICED, tools=[Agent("h", model=UNPRICED)], budget=Budget(usd=1))
    with pytest.raises(AgentError, match=f"needs a price for {UNPRICED}"):
        await boss.prompt("Go")
    assert not server.requests
