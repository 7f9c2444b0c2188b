"""The `submit` contract, over real HTTP."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel, field_validator

from rabbet import Agent, AgentError
from tests.support.server import call, calls, submit, text


class Order(BaseModel):
    item: str
    sizes: list[int]

    @field_validator("item")
    @classmethod
    def in_catalogue(cls, item):
        if item == "unicorn":
            raise ValueError("we sell no unicorns")
        return item


GOOD = {"item": "boot", "sizes": [41]}


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


async def test_an_accepted_call_is_the_answer_and_ends_the_turn(serve):
    server = serve([calls(("submit", GOOD), text='{"item": "decoy", "sizes": []}')])
    result = await Agent("clerk", output=Order).prompt("A boot")
    assert result.output == Order(**GOOD)
    assert len(server.requests) == 1
    assert server.requests[0]["tool_choice"] != "auto"


async def test_a_refused_call_is_corrected_in_the_same_turn(serve):
    server = serve([submit({"item": 7, "sizes": [41]}), submit(GOOD)])
    result = await Agent("clerk", output=Order).prompt("A boot")
    assert result.output.item == "boot"
    [refusal] = results(server.requests[1])
    assert all(word in refusal for word in ("item", "string", "7"))
    assert [step.tool_calls[0].is_error for step in result.steps] == [True, False]


async def test_a_validator_refuses_too(serve):
    server = serve([submit({"item": "unicorn", "sizes": []}), submit(GOOD)])
    await Agent("clerk", output=Order).prompt("A unicorn")
    assert "we sell no unicorns" in results(server.requests[1])[0]


@pytest.mark.parametrize("arguments", ['{"item": "boot", "sizes": [41', "item=boot", "[1]", "null"])
async def test_arguments_that_are_no_json_object_are_refused_and_never_repaired(serve, arguments):
    server = serve([calls(("submit", arguments)), submit({"item": "clog", "sizes": []})])
    result = await Agent("clerk", output=Order).prompt("A boot")
    assert result.output.item == "clog"
    assert "JSON" in results(server.requests[1])[0]


async def test_json_in_prose_is_no_answer(serve):
    server = serve(['```json\n{"item": "boot", "sizes": [41]}\n```'])
    with pytest.raises(AgentError) as raised:
        await Agent("clerk", output=Order).prompt("A boot")
    assert (raised.value.kind, len(raised.value.steps)) == ("schema", 1)
    assert raised.value.tokens.total == 15
    assert len(server.requests) == 1


async def test_the_first_of_96_calls_is_taken_from_one_request(serve):
    made = [("submit", {"item": f"boot {n}", "sizes": [n]}) for n in range(95)]
    server = serve([calls(*made, ("submit", '{"item": "bo'), finish="length")])
    result = await Agent("clerk", output=Order).prompt("A boot")
    assert result.output.item == "boot 0"
    assert len(server.requests) == 1
    assert len(result.steps[0].tool_calls) == 96


async def test_a_list_in_a_string_is_refused_until_the_fifth_refusal(serve):
    server = serve(lambda _: submit({"item": "boot", "sizes": "[41]"}))
    with pytest.raises(AgentError) as raised:
        await Agent("clerk", output=Order).prompt("A boot")
    assert raised.value.kind == "schema"
    assert all(word in raised.value.message for word in ("sizes", "list", "string"))
    assert len(server.requests) == 5


async def test_no_call_runs_after_the_fifth_refusal_of_one_reply(serve):
    server = serve([calls(*[("submit", {})] * 5, ("submit", GOOD))])
    with pytest.raises(AgentError, match="refused 5 times"):
        await Agent("clerk", output=Order).prompt("A boot")
    assert len(server.requests) == 1


async def test_a_later_turn_does_not_give_an_earlier_turns_value(serve):
    later = {"item": "clog", "sizes": []}
    serve([submit(GOOD), submit({"item": 1}), submit(later), "No."])
    agent = Agent("clerk", output=Order)
    assert (await agent.prompt("One", conversation="c")).output.item == "boot"
    assert (await agent.prompt("Two", conversation="c")).output.item == "clog"
    with pytest.raises(AgentError, match="schema"):
        await agent.prompt("Three", conversation="c")


@pytest.mark.parametrize(("submit_first", "runs"), [(False, 1), (True, 0)])
async def test_calls_before_an_accepted_one_run_and_those_after_do_not(serve, submit_first, runs):
    ran = []

    def ship() -> str:
        """Ship it."""
        ran.append(1)
        return "shipped"

    made = [("ship", {}), ("submit", GOOD)]
    server = serve([calls(*(made[::-1] if submit_first else made)), submit(GOOD)])
    agent = Agent("clerk", tools=[ship], output=Order)
    await agent.prompt("A boot", conversation="c")
    assert len(ran) == runs
    await agent.prompt("Another", conversation="c")
    assert len(results(server.requests[1])) == 2


async def test_a_string_output_that_is_never_submitted_fails_at_the_step_cap(serve):
    def look() -> str:
        """Look."""
        return "nothing"

    server = serve(lambda _: call("look"))
    with pytest.raises(AgentError, match="schema: no `submit` call was accepted in 3 steps"):
        await Agent("clerk", tools=[look], output=str, max_steps=3).prompt("Go")
    assert len(server.requests) == 3


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("type", "arguments", "value"),
    [
        (list[str], {"value": ["a"]}, ["a"]),
        (bool, {"value": False}, False),
        (Point, {"x": 3}, Point(3)),
        ({"kind": "a | b", "note?": "string"}, {"kind": "a", "note": None}, {"kind": "a"}),
    ],
)
async def test_output_types(serve, type, arguments, value):
    serve([calls(("submit", arguments))])
    assert (await Agent("clerk", output=type).prompt("Go")).output == value


async def test_a_retry_tells_the_same_conversation_what_failed(serve):
    server = serve([text("A boot it is."), submit(GOOD)])
    result = await Agent("clerk", output=Order, retry=1).prompt("A boot")
    assert [m["role"] for m in server.requests[1]["messages"]] == ["user", "assistant", "user"]
    assert "schema" in server.requests[1]["messages"][-1]["content"]
    assert (result.tokens.total, [step.iteration for step in result.steps]) == (30, [1, 2])
