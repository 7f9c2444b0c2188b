"""Dates, decimals, formats, patterns and defaults, and type names among an enum's words."""

import random
import re
from datetime import date, datetime
from decimal import Decimal

import pytest
from jsonschema import Draft202012Validator
from msgspec.structs import replace
from pydantic import Field, create_model

from rabbet.values import (
    InvalidType,
    example,
    json_schema,
    mismatch,
    normalised,
    parse_type,
    shape_of,
    types,
)
from rabbet.values.classes import exact_type, shape_with_classes
from rabbet.values.feeding import can_feed, fed
from rabbet.values.formats import FORMATS
from tests.support.random_types import disturbed, random_type, random_value


def string(**keywords):
    return parse_type({"json-schema": {"type": "string", **keywords}})


@pytest.mark.parametrize(
    ("type", "given", "kept"),
    [
        ("date", "2032-02-29", "2032-02-29"),
        ("datetime", "2031-01-31 09:30z", "2031-01-31T09:30Z"),
        ("decimal", "1" * 40 + ".10", "1" * 40 + ".10"),
        ("decimal", 10**30, str(10**30)),
        ("decimal", 0.1, "0.1"),
        ("decimal", "+1.5e3", "1500"),
    ],
)
def test_a_value_is_kept_in_one_form(type, given, kept):
    assert normalised(given, parse_type(type)) == kept


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("date", ["2031-02-29", "20310131", "2031-W01-1", "31/01/2031", "2031-01-31\n", 2031]),
        ("datetime", ["2031-01-31", "2031-01-31T25:00", "2031-01-31T09:30+0100", 0]),
        ("decimal", ["NaN", "Infinity", "1,5", "1_000", "$3", "", "1e9999", "٣", True]),
        ({"json-schema": {"type": "number", "format": "decimal", "minimum": 0.1}}, ["0.0999"]),
        *(({"json-schema": {"type": "string", "format": f}}, ["a b", ""]) for f in FORMATS),
        ({"json-schema": {"type": "string", "pattern": "^(a+)+$"}}, ["a" * 99 + "b", "a\n"]),
    ],
)
def test_what_is_not_of_the_form_is_refused_with_its_path(type, values):
    parsed = parse_type({"it": [type]})
    assert mismatch(example(parsed), parsed) is None
    for value in values:
        assert mismatch({"it": [value]}, parsed).startswith("it[0]: expected")


@pytest.mark.parametrize(
    "pattern", [r"^[A-Z]{2}-\d{4,}$", r"^(EUR|USD)\s[^a-z\d]+$", r"\w+@\S*", "^é?[α-ω]+.$"]
)
def test_a_made_up_string_matches_its_pattern(pattern):
    for type in (string(pattern=pattern), string(pattern=pattern, minLength=12)):
        assert re.search(pattern, example(type))
        assert mismatch(example(type), type) is None


def test_defaults_are_filled_in_and_shown():
    tags = {"json-schema": {"type": "array", "items": {"type": "string"}, "default": []}}
    written = {"n": "integer = 0", "on": "boolean = false", "fee": "decimal = 1.10", "tags": tags}
    written |= {"tone": "warm | dry = dry", "sep": "string = a | b", "note": 'string = ""'}
    type = parse_type(written)
    filled = {"n": 0, "on": False, "fee": "1.10", "tags": [], "tone": "dry", "sep": "a | b"}
    assert normalised({"note": None}, type) == filled | {"note": ""}
    assert normalised({"n": 5}, type)["n"] == 5
    schema = json_schema(type)
    assert (schema["required"], schema["properties"]["n"]["default"]) == ([], 0)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"phone": "string | null"}, "phone?: string"),
        ({"n": "None | integer"}, "n?: integer"),
        ({"due": "date | null"}, "due?: date"),
        ({"tags": "[string] | null"}, "tags?: [string]"),
        ("string | number", "one type"),
        ("date | datetime", "one type"),
        ("yes | boolean", "json-schema"),
        ({"n": "integer = ten"}, "the default is not"),
        ({"scan": "file = /etc/passwd"}, "no default"),
        ("integer = 3", "only a field"),
    ],
)
def test_mistakes(written, words):
    with pytest.raises(InvalidType, match=re.escape(words)):
        parse_type(written)


@pytest.mark.parametrize(
    "written", ["file | folder", "name | date", "Question | Praise", "a < b | a = b", "some | null"]
)
def test_everyday_words_stay_an_enum(written):
    assert parse_type({"it": written}).fields["it"].type.values == tuple(written.split(" | "))


def test_a_json_schema_may_name_its_dialect_and_have_types_names_as_words():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "enum": ["string", "null"]}
    assert parse_type({"json-schema": schema}).values == ("string", "null")


def annotation_for(type):
    match type:
        case types.ListType():
            return list[annotation_for(type.item)]
        case types.ObjectType():
            fields = {
                f"f{name}": (hint | None, Field(None, alias=name))
                if f.optional
                else (hint, Field(alias=name))
                for name, f in type.fields.items()
                for hint in [annotation_for(f.type)]
            }
            return create_model("Model", **fields)
    scalars = {types.DATE: date, types.DATETIME: datetime, types.DECIMAL: Decimal}
    return (scalars | {types.NUMBER: float, types.INTEGER: int, types.BOOLEAN: bool}).get(type, str)


def test_what_the_checker_passes_to_a_python_type_never_fails_on_it():
    rng, passed = random.Random(5), 0
    given = [random_type(rng, depth=1, bounds=False, rich=True) for _ in range(90)]
    for wanted in given[:45]:
        shape = shape_of(annotation_for(wanted))
        assert can_feed(wanted, shape.schema)
        for type in given:
            # A string is taken for a date or a decimal, and is checked only when it comes.
            is_loose = types.holds(type, types.StringType, types.EnumType) and type != wanted
            if not is_loose and can_feed(type, shape.schema):
                passed += 1
                shape.accept(fed(random_value(rng, type), shape.schema))
    assert passed > 100


def test_whatever_a_class_accepts_has_its_type_and_can_be_given_to_it_again():
    rng, refused = random.Random(6), 0
    for _ in range(30):
        type = random_type(rng, depth=2, bounds=False, rich=True)
        cls = annotation_for(type)
        exact = replace(exact_type(cls), python=types.PythonClass("Model", "", "", "{}"))
        shape, schema = shape_with_classes(exact, lambda _, cls=cls: cls), shape_of(cls).schema
        assert can_feed(exact, schema)
        for _ in range(10):
            value = random_value(rng, type)
            kept = shape.accept(value)
            assert Draft202012Validator(json_schema(exact)).is_valid(kept)
            assert shape_of(cls).accept(fed(kept, schema)) == shape_of(cls).accept(value)
            refused += mismatch(disturbed(rng, value), shape) is not None
    assert refused > 100
