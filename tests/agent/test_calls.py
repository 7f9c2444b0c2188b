"""Tool calls: their results, their order, their approval and their context."""

import asyncio
import sys

import pytest

from rabbet import Agent, Context, ScriptedModel, ToolError, tool
from rabbet.models import ToolMessage, call
from rabbet.tools.builtin import bash, read
from tests.support.server import KEY


def results(model):
    return [message for message in model.requests[-1].messages if isinstance(message, ToolMessage)]


async def result_of(function, **arguments):
    model = ScriptedModel([call(function.__name__, **arguments), "Done."])
    assert (await Agent("a", model=model, tools=[function]).prompt("Go")).output == "Done."
    return results(model)[0]


def add(a: int, b: int) -> int:
    """Add."""
    return a + b


async def test_a_result_goes_back_as_json():
    assert (await result_of(add, a=1, b=2)).text == "3"


async def test_a_bad_argument_goes_back():
    result = await result_of(add, a="1")
    assert result.is_error
    assert "a" in result.text and "b" in result.text and "integer" in result.text


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (KeyError("sku"), "KeyError: 'sku'"),
        (ToolError("Out of stock."), "Out of stock."),
        (SystemExit(2), "SystemExit: 2"),
        (TimeoutError(), "TimeoutError"),
        (asyncio.CancelledError(), "CancelledError"),
    ],
)
async def test_an_exception_goes_back(error, told):
    def fail() -> None:
        """Fail."""
        raise error

    result = await result_of(fail)
    assert (result.text, result.is_error) == (told, True)


async def test_an_unknown_tool_goes_back_with_the_known_ones():
    model = ScriptedModel([call("plus"), "Done."])
    await Agent("a", model=model, tools=[add]).prompt("Go")
    assert "no tool named 'plus'. The tools are: add" in results(model)[0].text


@pytest.mark.parametrize("value", [object(), sys.stdout, {"deep": [object()]}])
async def test_what_cannot_be_serialised_is_an_error_that_names_the_tool(value):
    def fetch():
        """Fetch."""
        return value

    result = await result_of(fetch)
    assert result.is_error and result.text.startswith("fetch returned")


async def test_a_key_in_a_result_is_hidden(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def settings() -> dict:
        """Read the settings."""
        return {"key": KEY}

    model = ScriptedModel([call("settings"), "Done."])
    result = await Agent("a", model=model, tools=[settings]).prompt("Go")
    assert result.steps[0].tool_calls[0].result == {"key": "[redacted]"}


async def test_the_calls_of_one_reply_run_at_once_and_answer_in_order():
    second_ran = asyncio.Event()

    async def first() -> str:
        """Wait for the second."""
        await asyncio.wait_for(second_ran.wait(), 10)
        return "one"

    async def second() -> str:
        """Release the first."""
        second_ran.set()
        return "two"

    model = ScriptedModel([[call("first"), call("second")], "Done."])
    await Agent("a", model=model, tools=[first, second]).prompt("Go")
    assert [result.text for result in results(model)] == ["one", "two"]


async def test_builtins_that_write_run_alone_and_in_order(tmp_path):
    made = [
        call("bash", command="sleep 0.1; echo a >> log"),
        call("bash", command="echo b >> log"),
        call("read", path="log"),
    ]
    model = ScriptedModel([made, "Done."])
    await Agent("a", model=model, tools=[bash, read]).prompt("Go", tree=tmp_path)
    assert results(model)[2].text.split() == ["a", "b"]


async def test_a_tool_gets_its_context():
    seen = []

    def note(context: Context[dict]) -> str:
        """Note."""
        seen.append(context)
        return context.deps["name"]

    model = ScriptedModel([[call("note"), call("note")], call("note"), "Done."])
    agent = Agent("a", lambda deps: f"Serve {deps['name']}.", model=model, tools=[note])
    result = await agent.prompt("Go", deps={"name": "north"})
    assert model.requests[0].instructions == "Serve north."
    assert {context.run_id for context in seen} == {result.run_id}
    assert len({context.idempotency_key for context in seen}) == 3
    assert model.requests[0].tools[0].parameters["properties"] == {}


async def async_yes(_):
    return True


def broken(_):
    raise RuntimeError("no terminal")


@pytest.mark.parametrize(
    ("approver", "runs", "told"),
    [
        (lambda _: True, 1, "paid"),
        (async_yes, 1, "paid"),
        (lambda _: False, 0, "The user said no."),
        (lambda _: "Too much.", 0, "Too much."),
        (lambda _: 1, 0, "not approved"),
        (broken, 0, "no terminal"),
        (None, 0, "Nobody is there"),
    ],
)
async def test_a_tool_that_needs_approval_runs_only_after_a_yes(approver, runs, told):
    paid = []

    @tool(needs_approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    model = ScriptedModel([call("pay", amount=5), "Done."])
    result = await Agent("a", model=model, tools=[pay], approver=approver).prompt("Go")
    assert len(paid) == runs
    assert told in results(model)[0].text
    assert result.steps[0].tool_calls[0].needs_approval


async def test_an_approver_sees_the_call_and_is_spared_bad_arguments():
    asked = []
    pay = tool(needs_approval=True)(add)
    model = ScriptedModel([call("add", a="x"), call("add", a=1, b=2), "Done."])
    await Agent("a", model=model, tools=[pay]).prompt("Go", approver=asked.append)
    assert [(each.agent, each.tool, each.args) for each in asked] == [
        ("a", "add", {"a": 1, "b": 2})
    ]


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(ValueError, match="two tools named 'add'"):
        Agent("a", tools=[add, add])
