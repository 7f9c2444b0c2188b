import pytest

import rabbet
from rabbet import Agent, ScriptedModel, tool
from rabbet.middleware import ToolLimit
from rabbet.models import call
from tests.support.ways import every_way, turn

REFUSAL = "Not run: pay has reached its limit of calls in one turn, which is 2."


def pays(*amounts):
    return [call("pay", cents=cents) for cents in amounts]


def limited(script, needs_approval=False, **options):
    paid = []

    @tool(needs_approval=needs_approval)
    async def pay(cents: int) -> str:
        paid.append(cents)
        return "Paid"

    def look() -> str:
        return "Seen"

    model, limit = ScriptedModel(script), ToolLimit(pay, 2, **options)
    return Agent("a", model=model, tools=[pay, look], middleware=[limit]), paid


def results(agent):
    return [each.text for each in agent.model.requests[-1].messages if hasattr(each, "call_id")]


@every_way
async def test_parallel_calls_count_in_the_order_written(way):
    agent, paid = limited([pays(1), [call("look"), *pays(2, 3, 4)], pays(5), "Done"])
    assert (await turn(way, agent)).output == "Done"
    assert (paid, results(agent)) == ([1, 2], ["Paid", "Seen", "Paid", *[REFUSAL] * 3])


@every_way
async def test_it_can_block(way):
    agent, paid = limited([pays(1, 2, 3)], block=True)
    assert ((await turn(way, agent)).kind, paid) == ("blocked", [1, 2])


async def test_each_turn_has_its_own_count():
    agent, paid = limited([pays(1, 2), "Done", pays(3, 4, 5), "Done"])
    for _ in range(2):
        await agent.prompt("Pay", conversation="c")
    assert paid == [1, 2, 3, 4]


@every_way
async def test_a_call_with_bad_arguments_uses_none_of_it(way):
    agent, paid = limited([pays("x"), pays("y"), pays(1, 2, 3), "Done"])
    await turn(way, agent)
    assert paid == [1, 2]


async def test_the_count_holds_across_resumes_and_nobody_is_asked_about_a_call_too_many():
    agent, paid = limited([pays(1), pays(2), pays(3, 4), pays(5), "Done"], needs_approval=True)
    run, asked = await agent.run("Pay", ask="park"), []
    while run.waiting:
        asked.append(cents := run.waiting[0].args["cents"])
        run = await rabbet.answer(run.id, cents != 2, program=agent)
    assert (run.output, asked, paid) == ("Done", [1, 2, 3], [1, 3])


@pytest.mark.parametrize("calls", [-1, 1.5, True, "2"])
def test_a_limit_is_a_whole_number(calls):
    with pytest.raises(ValueError, match="whole number"):
        ToolLimit("pay", calls)
