from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from rabbet import Agent, AgentError
from rabbet.models import ModelError, ScriptedModel, call, submit
from tests.support.wires import counting_tools


class Order(BaseModel):
    item: str


@dataclass
class Reading:
    value: int


async def test_replies_come_in_order_and_requests_are_kept_as_they_were():
    tools, ran = counting_tools()
    model = ScriptedModel([["Let me see.", call("add", a=1, b=2), call("now")], "It is three."])
    result = await Agent("a", "Be brief.", model=model, tools=tools).prompt("Add them.")
    assert result.text == "It is three." and ran == [(1, 2), "now"]
    assert [len(request.messages) for request in model.requests] == [1, 4]
    assert (result.tokens.prompt, result.tokens.completion, result.cost) == (4 + 9, 5 + 3, None)


@pytest.mark.parametrize(
    ("output", "value"),
    [(Order, Order(item="tea")), (Reading, Reading(1)), (list[str], ["a"]), (int, 0), (str, "{}")],
)
async def test_submit_takes_a_value_of_the_output_type(output, value):
    agent = Agent("a", model=ScriptedModel([submit(value)]), output=output)
    assert (await agent.prompt("Go.")).output == value


async def test_a_function_may_give_one_reply_or_all():
    async def echo(request):
        return request.messages[-1].text.upper()

    for script in (echo, [echo, lambda request: "B"]):
        agent = Agent("a", model=ScriptedModel(script))
        assert [(await agent.prompt(text)).text for text in "ab"] == ["A", "B"]


async def test_a_scripted_error_fails_over():
    first = ScriptedModel([["Some", ModelError("down")]])
    agent = Agent("a", model=first, failover=[ScriptedModel(["Hi."])])
    assert [chunk.kind async for chunk in agent.stream("Go.")] == [
        "text",
        "reset",
        "text",
        "result",
    ]


async def test_running_out_of_replies_says_so():
    with pytest.raises(AgentError, match="no reply left for request 2"):
        await Agent("a", model=ScriptedModel([call("now")])).prompt("Go.")
