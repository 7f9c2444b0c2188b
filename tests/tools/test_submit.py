import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from rabbet.tools import SUBMIT_TOOL, Submission, ToolError, submission, submit_tool
from rabbet.values import json_schema, mismatch, parse_type

COUNT = {"n": "integer", "note?": "string"}


class Tree(BaseModel):
    children: list["Tree"] = []


async def refusal(collector, args):
    with pytest.raises(ToolError) as caught:
        await collector.tool.call(args)
    return str(caught.value)


def test_publishes_the_type_once():
    tool = submit_tool(COUNT).tool
    assert (tool.name, tool.spec.parameters) == (SUBMIT_TOOL, json_schema(COUNT))
    assert tool.idempotent and tool.exclusive
    assert submit_tool(parse_type(COUNT)).tool.spec is tool.spec
    assert submit_tool(list[Tree]).tool.spec is submit_tool(list[Tree]).tool.spec


async def test_take_gives_the_last_value_else_the_last_refusal_and_forgets():
    collector, other = submit_tool(COUNT), submit_tool(COUNT)
    await refusal(collector, {})
    assert await refusal(collector, {"n": "1"}) == mismatch({"n": "1"}, COUNT)
    assert collector.take() == Submission(False, message=mismatch({"n": "1"}, COUNT))
    assert collector.take() is None

    await collector.tool.call({"n": 1})
    await collector.tool.call({"n": 2.0, "note": None})
    await refusal(collector, {})
    assert other.take() is None
    assert repr(collector.take().value) == "{'n': 2}"
    assert collector.take() is None


@pytest.mark.parametrize(
    ("type", "value", "args"),
    [
        ("boolean", False, {"value": False}),
        (list[str], [], {"value": []}),
        (int | None, None, {"value": None}),
        ({"value": "string"}, {"value": "x"}, {"value": "x"}),
        (dict[str, int], {"a": 1}, {"a": 1}),
        (Tree, Tree(children=[Tree()]), {"children": [{"children": []}]}),
        (list[Tree], [Tree(children=[Tree()])], {"value": [{"children": [{"children": []}]}]}),
    ],
)
async def test_a_value_travels_as_an_object(type, value, args):
    collector = submit_tool(type)
    assert submission(value, type) == args
    assert collector.tool.spec.parameters["type"] == "object"
    Draft202012Validator(collector.tool.spec.parameters).validate(args)
    await collector.tool.call(args)
    assert collector.take() == Submission(True, value)


@pytest.mark.parametrize("type", [["string"], list[str]])
async def test_a_list_in_a_string_is_not_repaired(type):
    words = await refusal(submit_tool(type), {"value": "[]"})
    assert words == 'value: expected a list of strings, got the string "[]"'
    assert await refusal(submit_tool(type), {}) == "value: missing, expected a list of strings"


async def test_a_further_check_can_refuse():
    collector = submit_tool(COUNT, name="verdict", check=lambda v: "odd" if v["n"] % 2 else None)
    assert collector.tool.name == "verdict"
    assert await refusal(collector, {"n": 1}) == collector.take().message == "odd"
    await collector.tool.call({"n": 2})
    assert collector.take().ok
