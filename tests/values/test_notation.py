import random

import pytest
from ruamel.yaml import YAML

from rabbet.values import (
    QUESTION,
    InvalidType,
    describe,
    example,
    json_schema,
    mismatch,
    nearest,
    parse_type,
)
from rabbet.values.types import EnumType
from tests.support.random_types import disturbed, random_type


def problems(written):
    with pytest.raises(InvalidType) as caught:
        parse_type(written)
    return caught.value.problems


def test_both_notations_read_back():
    rng, yaml = random.Random(1), YAML(typ="safe", pure=True)
    for _ in range(150):
        type = random_type(rng, bounds=False, rich=True)
        assert parse_type(yaml.load(describe(type))) == type
        type = random_type(rng)
        assert parse_type({"json-schema": json_schema(type)}) == type


def test_question_and_enums():
    option = {"label": "string", "description?": "string"}
    assert parse_type({"header?": "string", "question": "string", "options": [option]}) == QUESTION
    assert describe(parse_type(["Question"])) == "[Question]"
    assert parse_type(" on|yes | no ") == EnumType(("on", "yes", "no"))


@pytest.mark.parametrize(
    ("written", "path", "words"),
    [
        ({"a": ["strng"]}, ("a", 0), "did you mean string?"),
        ("float", (), "did you mean number?"),
        ("string?", (), "note?: string"),
        ("list[str]", (), "[string]"),
        ("any", (), "write string, number"),
        (None, (), "got null"),
        ("a | a", (), '"a" twice'),
        ("a |", (), "empty value"),
        (["a", "b"], (), "a | b"),
        ({}, (), "one field or more"),
        ({"a-b": "string"}, ("a-b",), "cannot name a field"),
        ({1: "string"}, (1,), "cannot name a field"),
        ({"a": "string", "a?": "string"}, ("a?",), "both required and optional"),
        ({"json-schema": {"type": "string"}, "b": "string"}, ("b",), "stands alone"),
    ],
)
def test_a_mistake_has_a_place_and_a_cure(written, path, words):
    [(where, message)] = problems(written)
    assert where == path
    assert words in message


@pytest.mark.parametrize(
    ("schema", "path", "words"),
    [
        ({}, (), "needs a type"),
        ({"type": ["string", "null"]}, ("type",), "write one of string"),
        ({"type": "string", "maxlength": 3}, ("maxlength",), "did you mean maxLength?"),
        ({"type": "string", "const": "a"}, ("const",), "not supported"),
        ({"type": "string", "pattern": "("}, ("pattern",), "unclosed group"),
        ({"type": "string", "pattern": "(?=a)"}, ("pattern",), "look-around"),
        ({"type": "string", "pattern": 1}, ("pattern",), "quote it"),
        ({"type": "string", "format": "emial"}, ("format",), "did you mean email"),
        ({"type": "string", "format": "date", "maxLength": 3}, ("maxLength",), "remove it"),
        ({"type": "number", "format": "float"}, ("format",), "decimal"),
        ({"type": "string", "default": "a"}, ("default",), "only an object's field"),
        ({"type": "string", "minLength": -1}, ("minLength",), "0 or more"),
        ({"type": "string", "minLength": 10**20}, ("minLength",), "lower it"),
        ({"type": "number", "maximum": True}, ("maximum",), "must be a number"),
        ({"type": "number", "minimum": 2, "maximum": 1}, ("minimum",), "nothing matches"),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, ("minimum",), "no integer"),
        ({"enum": [1, 2]}, ("enum",), "quote each"),
        ({"type": "array"}, (), "needs items"),
        ({"type": "object"}, (), "needs properties"),
        (
            {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["nme"]},
            ("required", 0),
            "did you mean name?",
        ),
    ],
)
def test_a_mistake_in_json_schema(schema, path, words):
    [(where, message)] = problems([{"json-schema": schema}])
    assert where == (0, "json-schema", *path)
    assert words in message


def test_reports_every_mistake_at_once():
    found = problems({"a": "strin", "b": {"c": []}, "d": "number", "e e": "x | x"})
    assert [path for path, _ in found] == [("a",), ("b", "c"), ("e e",), ("e e",)]


def test_nesting_is_limited_to_32():
    written = "string"
    for _ in range(32):
        written = [written]
    assert describe(parse_type(written)) == "[" * 32 + "string" + "]" * 32
    endless = {}
    endless.update(a=endless, b=endless)
    for too_deep in ([written], endless):
        with pytest.raises(InvalidType, match="32 levels") as caught:
            parse_type(too_deep)
        assert caught.value.too_deep


def test_any_data_gives_a_usable_type_or_named_problems():
    rng, refused = random.Random(2), 0
    for _ in range(3000):
        written = disturbed(rng, {"json-schema": json_schema(random_type(rng))})
        try:
            type = parse_type(written)
        except InvalidType as error:
            refused += bool(str(error))
        else:
            assert mismatch(example(type), type) is None
    assert 1000 < refused < 3000


def test_nearest_name():
    names = [f"step_{n}" for n in range(5000)] + ["summary", "Urgent"]
    assert nearest("sumary", names) == "summary"
    assert nearest("urgnet", names) == "Urgent"
    assert nearest("stp_4321", names) == "step_4321"
    assert nearest("zebra", names) is None
    assert nearest("a", []) is None
