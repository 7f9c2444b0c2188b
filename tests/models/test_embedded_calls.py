"""Calls as constrained text, for the replies and schemas that a real model gives only by chance."""

import json

import pytest

from rabbet.models.embedded.bounds import bounded
from rabbet.models.embedded.prompting import answer_so_far, read_call

TREE = {
    "$ref": "#/$defs/Tree",
    "$defs": {
        "Tree": {
            "type": "object",
            "properties": {
                "name": {"type": ["string", "null"], "maxLength": 10**6, "pattern": r"\w+"},
                "children": {"type": "array", "items": {"$ref": "#/$defs/Tree"}},
                "twin": {"$ref": "#/$defs/Tree"},
                "anything": {},
                "tags": {"type": "array"},
            },
            "required": ["name", "children"],
        }
    },
}


def subschemas(schema):
    yield schema
    items = [schema["items"]] if "items" in schema else []
    for child in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items):
        yield from subschemas(child)


def test_every_string_list_and_recursion_gets_an_end():
    found = list(subschemas(bounded(TREE)))
    assert all({"type", "anyOf", "const"} & schema.keys() for schema in found)
    assert max(s["maxLength"] for s in found if s.get("type") == "string") == 1500
    assert max(s["maxItems"] for s in found if s.get("type") == "array") == 16
    assert {"const": []} in found


@pytest.mark.parametrize("ascii_only", [True, False])
def test_an_answer_only_grows_wherever_the_stream_is_cut(ascii_only):
    text = 'a "b"\n\\u é 🙂 }'
    written = json.dumps({"answer": text}, ensure_ascii=ascii_only)
    assert all(text.startswith(answer_so_far(written[:cut])) for cut in range(len(written)))
    assert answer_so_far(written) == text


@pytest.mark.parametrize(
    ("written", "call"),
    [
        ('{ "name": "f",\n "arguments": {"a": "}"} }', ("f", '{"a": "}"}')),
        ('{"name": "f", "arguments": {"a": 1}', ("f", '{"a": 1}')),
        ('{"name": "f", "arguments": {"a": {"b": 1}', ("f", '{"a": {"b": 1}')),
        ('{"name": "f", "arguments": ', ("f", "{")),
        ('{"name": "f', None),
    ],
)
def test_arguments_that_are_cut_short_are_not_repaired(written, call):
    assert read_call(written) == call
