import random

import pytest
from jsonschema import Draft202012Validator

from rabbet.values import json_schema, mismatch, normalised, parse_type
from rabbet.values.types import TEXT, ListType, ObjectType
from tests.support.random_types import disturbed, random_type, random_value


def without_absent_nulls(value, type):
    if isinstance(type, ListType) and isinstance(value, list):
        return [without_absent_nulls(item, type.item) for item in value]
    if not (isinstance(type, ObjectType) and isinstance(value, dict)):
        return value
    fields = type.fields
    return {
        name: without_absent_nulls(item, fields[name].type) if name in fields else item
        for name, item in value.items()
        if not (item is None and name in fields and fields[name].optional)
    }


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_a_json_schema_validator(seed):
    rng, verdicts = random.Random(seed), []
    for _ in range(60):
        type = random_type(rng)
        validator = Draft202012Validator(json_schema(type))
        for _ in range(15):
            value = random_value(rng, type)
            assert mismatch(value, type) is None
            assert validator.is_valid(value)
            value = disturbed(rng, value)
            verdicts.append(validator.is_valid(without_absent_nulls(value, type)))
            assert (mismatch(value, type) is None) == verdicts[-1], (value, type)
    assert min(verdicts.count(True), verdicts.count(False)) > 50


@pytest.mark.parametrize(
    ("value", "written", "words"),
    [
        (True, "number", "expected a number, got the boolean true"),
        (1, "boolean", "expected a boolean, got the number 1"),
        ("3", "integer", 'expected an integer, got the string "3"'),
        (2.5, "integer", "expected an integer, got the number 2.5"),
        (float("nan"), "number", "expected a number, got NaN"),
        (float("-inf"), "integer", "expected an integer, got -Infinity"),
        (None, "string", "expected a string, got null"),
        ("Yes", "yes | no", 'expected one of "yes", "no", got the string "Yes"'),
        ((1,), ["number"], "expected a list of numbers, got a Python tuple"),
        ([], {"a": "string"}, "expected an object with a, got a list of 0 items"),
        ({"a": None}, {"a": "string"}, "a: expected a string, got null"),
        ({"b": None}, {"a?": "string"}, "b: unexpected field, expected only a"),
        ({"a b": 1}, {"z?": "string"}, '["a b"]: unexpected field, expected only z'),
        (
            {"tags": '["x"]'},
            {"tags": ["string"]},
            r'tags: expected a list of strings, got the string "[\"x\"]"',
        ),
        (
            "😀😀",
            {"json-schema": {"type": "string", "maxLength": 1}},
            "expected at most 1 character, got 2",
        ),
        (0, {"json-schema": {"type": "number", "minimum": 0.5}}, "expected at least 0.5, got 0"),
    ],
)
def test_says_what_was_expected_and_what_came(value, written, words):
    assert mismatch(value, written) == mismatch(value, parse_type(written)) == words


def test_names_every_wrong_path():
    written = {"lines": [{"price": "number"}], "total": "number"}
    assert mismatch({"lines": [{"price": 1}, {"price": "2"}], "totl": 3}, written) == (
        'lines[1].price: expected a number, got the string "2"; '
        "totl: unexpected field (did you mean total?); total: missing, expected a number"
    )


@pytest.mark.parametrize(
    "value",
    [["x" * 10_000] * 50_000, [10**5000], [{"k" * 100_000: 1}], ["\ud800"]],
    ids=["many", "huge number", "long key", "lone surrogate"],
)
def test_a_refusal_is_short_and_storable(value):
    assert 0 < len(mismatch(value, [{"a?": "string"}]).encode()) < 3000


def test_normalises_without_touching_its_argument():
    value = [{"n": 3.0, "note": None}]
    result = normalised(value, parse_type([{"n": "integer", "note?": "string"}]))
    assert repr(result) == "[{'n': 3}]"
    assert repr(value) == "[{'n': 3.0, 'note': None}]"


def test_json_schema_is_closed_and_fresh():
    written = {"a": {"json-schema": {"enum": ["x", "y"], "description": "Why"}}, "b?": ["integer"]}
    json_schema(written)["properties"]["a"]["enum"].clear()
    assert json_schema(written) == {
        "type": "object",
        "properties": {
            "a": {"type": "string", "enum": ["x", "y"], "description": "Why"},
            "b": {"type": "array", "items": {"type": "integer"}},
        },
        "required": ["a"],
        "additionalProperties": False,
    }
    assert json_schema(TEXT) == {"type": "string"}
