"""Schemas that a server would refuse are reshaped, and calls are translated both ways."""

import json
import re

import jsonschema
import pytest
from pydantic import BaseModel, Field

from rabbet import Agent
from rabbet.models import Reply, Request, ToolSpec, UserMessage
from rabbet.tools import Tool
from tests.support.server import ModelServer, error, events
from tests.support.wires import PROVIDERS, anthropic_events, call_block, model_at, reply


class Recorder(Tool):
    def __init__(self, schema):
        self.spec, self.given = ToolSpec("note", "Notes.", schema), []

    async def call(self, args, context=None):
        self.given.append(args)
        return "Noted."


def offered(body):
    tool = body["tools"][0]
    tool = tool.get("function") or tool.get("functionDeclarations", [tool])[0]
    return tool.get("parameters") or tool.get("input_schema") or tool["parametersJsonSchema"]


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_in(item)


def strict(provider, *arguments, name="note"):
    """A server with every vendor's rules, whose model's calls fit the schema that it is offered."""
    waiting = list(arguments)

    def answer(body):
        schema = offered(body)
        if schema["type"] != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            return error(
                400, "input_schema does not support oneOf, allOf, or anyOf at the top level"
            )
        for each in objects_in(schema):
            lacks_items = each.get("type") == "array" and not isinstance(each.get("items"), dict)
            if lacks_items and provider.startswith("openai"):
                return error(400, "Invalid schema for function 'note': array schema missing items.")
            if not all(re.fullmatch(r"[\w.-]{1,64}", n, re.A) for n in each.get("properties", ())):
                return error(400, "tools.0.input_schema.properties: Property keys should match …")
        if not waiting:
            return reply(provider, "Done.")
        jsonschema.validate(waiting[0], schema)
        return reply(provider, calls=[(f"c{len(waiting)}", name, waiting.pop(0))])

    return ModelServer(answer)


def has_call(body, arguments):
    """Whether the history has these arguments, as an object or as JSON text."""
    found = [each.get("arguments") for each in objects_in(body)]
    return arguments in [*objects_in(body), *(json.loads(t) for t in found if type(t) is str)]


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
async def test_a_union_at_the_root_is_wrapped_and_unwrapped(provider, keyword):
    by_id = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    nested = {"type": "object", "properties": {"parent": {"$ref": "#"}}, "required": ["parent"]}
    note = Recorder({keyword: [{"$ref": "#/$defs/ById"}, nested], "$defs": {"ById": by_id}})
    written = {"arguments": {"parent": {"id": 7}}}
    with strict(provider, written) as server:
        result = await Agent("a", model=model_at(server, provider), tools=[note]).prompt("Go.")
    assert note.given == [result.steps[0].tool_calls[0].args] == [{"parent": {"id": 7}}]
    assert len(server.requests) == 2 and has_call(server.requests[1], written)


TUPLE = [{"type": "string"}, {"type": "integer"}]


@pytest.mark.parametrize(("provider", "requests"), [("openai", 2), ("azure", 2), ("vllm", 3)])
@pytest.mark.parametrize(
    "array",
    [
        {"prefixItems": TUPLE, "minItems": 2, "maxItems": 2},
        {"prefixItems": TUPLE, "items": False},
        {"items": TUPLE},
        {},
    ],
)
async def test_every_array_has_items_for_openai(array, provider, requests):
    note = Recorder({"type": "object", "properties": {"pair": {"type": "array", **array}}})
    with strict("openai" if provider == "openai" else "openai-chat", {"pair": ["a", 1]}) as server:
        await Agent("a", model=model_at(server, provider), tools=[note]).prompt("Go.")
    assert note.given == [{"pair": ["a", 1]}] and len(server.requests) == requests


class Line(BaseModel):
    price: int = Field(alias="Prix unité (€)")


class Invoice(BaseModel):
    number: str = Field(alias="Invoice No")
    other: str = Field(alias="Invoice_No")
    name: str = Field(alias="名前")
    lines: list[Line | None]
    by_shop: dict[str, Line]


WRITTEN = {
    "Invoice_No_2": "7",
    "Invoice_No": "8",
    "field": "A",
    "lines": [None, {"Prix_unite": 1}],
    "by_shop": {"Invoice_No_2": {"Prix_unite": 2}, "Invoice No": {"Prix_unite": 3}},
}
MEANT = {
    "Invoice No": "7",
    "Invoice_No": "8",
    "名前": "A",
    "lines": [None, {"Prix unité (€)": 1}],
    "by_shop": {"Invoice_No_2": {"Prix unité (€)": 2}, "Invoice No": {"Prix unité (€)": 3}},
}


@pytest.mark.parametrize("provider", ["anthropic", "openai-chat"])
async def test_property_names_are_made_plain_and_restored(provider):
    with strict(provider, WRITTEN, WRITTEN, name="submit") as server:
        agent = Agent("a", model=model_at(server, provider), output=Invoice)
        first = await agent.prompt("Go.")
        await agent.prompt("Again.", history=first.messages)
    assert first.output == Invoice(**MEANT)
    assert json.loads(first.messages[1].calls[0].arguments) == MEANT
    assert has_call(server.requests[-1], WRITTEN)
    assert "名前" in offered(server.requests[-1])["properties"]["field"]["description"]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ('{"a_b": 0.1234567890123456789012345}', '{"a b":0.1234567890123456789012345}'),
        ('{"a b": 1e999}', '{"a b":1e999}'),
        ('{"a_b": 1', '{"a_b": 1'),
        ("[1]", "[1]"),
    ],
)
async def test_translating_changes_no_number_and_repairs_nothing(written, read):
    request = Request("", [UserMessage("Go.")], [ToolSpec("t", "", {"properties": {"a b": True}})])
    with ModelServer([events(*anthropic_events([call_block("c", "t", written)], "tool_use"))]) as s:
        [answer] = [d async for d in model_at(s, "anthropic").stream(request) if type(d) is Reply]
    assert answer.message.calls[0].arguments == read
