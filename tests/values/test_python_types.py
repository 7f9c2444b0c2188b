import datetime
import enum
import json
import math
import random
import socket
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, NotRequired, TypedDict, TypeVar

import pytest
from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator

from rabbet.values import (
    Mismatch,
    describe,
    json_schema,
    mismatch,
    shape_of,
    types,
    value_type_of,
)
from tests.support.random_types import disturbed, random_type, random_value

T = TypeVar("T")


def without_notes(type):
    if isinstance(type, types.ListType):
        type = replace(type, item=without_notes(type.item))
    if isinstance(type, types.ObjectType):
        fields = {name: replace(f, type=without_notes(f.type)) for name, f in type.fields.items()}
        type = replace(type, fields=fields)
    return replace(type, title=None, description=None)


def annotation_for(type):
    match type:
        case types.StringType():
            return Annotated[str, Field(min_length=type.min_length, max_length=type.max_length)]
        case types.NumberType() | types.IntegerType():
            kind = int if isinstance(type, types.IntegerType) else float
            return Annotated[kind, Field(ge=type.minimum, le=type.maximum)]
        case types.BooleanType():
            return bool
        case types.EnumType():
            return enum.Enum("Choice", {f"v{n}": value for n, value in enumerate(type.values)})
        case types.ListType():
            bounds = Field(min_length=type.min_items, max_length=type.max_items)
            return Annotated[list[annotation_for(type.item)], bounds]
    fields = {}
    for name, each in type.fields.items():
        hint = annotation_for(each.type)
        optional = (hint | None, Field(None, alias=name))
        fields[f"f{name}"] = optional if each.optional else (hint, Field(alias=name))
    return create_model("Model", **fields)


@pytest.mark.parametrize("seed", range(3))
def test_python_types_and_flow_schemas_refuse_in_the_same_words(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(30):
        type = random_type(rng)
        annotation = annotation_for(type)
        assert without_notes(value_type_of(annotation)) == without_notes(type)
        for _ in range(20):
            value = disturbed(rng, disturbed(rng, random_value(rng, type)))
            words = mismatch(value, type)
            assert mismatch(value, annotation) == words
            refused += words is not None
    assert 300 < refused < 600


class Line(TypedDict):
    """One line of an order."""

    item: str
    count: NotRequired[int]


class Page(TypedDict, Generic[T]):
    rows: list[T]


@dataclass
class Order:
    lines: list[Line]
    due: datetime.date
    tags: set[str] = field(default_factory=set)
    note: str | None = "none"


def test_builds_the_typed_value():
    data = {"lines": [{"item": "a", "count": 3.0}], "due": "2020-01-02", "tags": None, "note": None}
    order = shape_of(Order).accept(data)
    assert order == Order([{"item": "a", "count": 3}], datetime.date(2020, 1, 2), set(), None)
    assert type(order.lines[0]["count"]) is int
    assert json_schema(Line)["description"] == "One line of an order."


class Open(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)
    when: datetime.date


@pytest.mark.parametrize(
    ("value", "annotation", "words"),
    [
        ({"lines": [{"item": "a", "x": 1}], "due": "2020-01-02"}, Order, "lines[0].x: unexpected"),
        ({"lines": [], "due": "soon"}, Order, "due: Input should be a valid date"),
        ({"lines": [], "due": 0}, Order, "due: expected a string, got the number 0"),
        ({"when": "2020-01-02", "x": 1}, Open, "x: unexpected"),
        ({"rows": ["3"]}, Page[int], 'rows[0]: expected an integer, got the string "3"'),
        (True, Literal[1, 2], "expected one of 1, 2, got the boolean true"),
        ([], int | str | None, "expected an integer or a string or null, got a list"),
        ({"a": [float("nan")]}, dict[str, Any], "a[0]: expected a JSON value, got NaN"),
        ([1, 2], tuple[int, str], "[1]: expected a string"),
        (0, Annotated[float, Field(gt=0)], "expected more than 0, got 0"),
        ("b", Annotated[str, Field(pattern="^a")], "String should match pattern '^a', got the"),
        ("20240101", datetime.datetime, "expected a date and time such as"),
        ("0", datetime.date | None, "expected a date such as"),
        ({"z": 1}, dict[Literal["a"], int], "z: unexpected key (Input should be 'a')"),
    ],
)
def test_refusals(value, annotation, words):
    assert mismatch(value, annotation).startswith(words)


class Booking(BaseModel):
    seats: int = Field(description="How many")

    @field_validator("seats")
    @classmethod
    def in_pairs(cls, seats):
        if 10 // seats and seats % 2:
            raise ValueError("seats come in pairs")
        return seats


def test_validators_refuse_at_their_path():
    assert mismatch([{"seats": 3}], list[Booking | int]).startswith(
        "[0].seats: seats come in pairs, got the number 3"
    )
    with pytest.raises(Mismatch, match="ZeroDivisionError"):
        shape_of(Booking).accept({"seats": 0})
    assert json_schema(Booking)["properties"]["seats"]["description"] == "How many"


class Sum(BaseModel):
    op: Literal["sum"]
    of: "Expression"


class Negation(BaseModel):
    op: Literal["not"]
    of: "Expression"


Expression = Annotated[Sum | Negation, Field(discriminator="op")] | int


def test_a_deep_recursive_union_is_checked_along_the_branch_meant():
    good, bad = 1, "x"
    for _ in range(50):
        good, bad = {"op": "not", "of": good}, {"op": "not", "of": bad}
    assert isinstance(shape_of(Expression).accept(good).of.of, Negation)
    words = mismatch(bad, Expression)
    assert words.endswith('.of: expected an object with op, of or an integer, got the string "x"')
    assert ";" not in words


def test_a_union_keeps_every_field():
    small = create_model("Small", a=(int, ...))
    large = create_model("Large", a=(int, ...), b=(int, ...))
    assert shape_of(small | large).accept({"a": 1, "b": 2}) == large(a=1, b=2)


def test_flow_types_of_annotations():
    assert describe(value_type_of(Order)) == (
        "{ lines: [{ item: string, count?: integer }], "
        "due: string, tags?: [string], note?: string }"
    )
    for beyond in (
        Any,
        None,
        dict[str, int],
        int | None,
        list,
        Sum,
        tuple[int, str],
        socket.socket,
    ):
        assert value_type_of(beyond) is None


def test_a_type_with_no_schema_is_named():
    with pytest.raises(TypeError, match=r"cannot fill in list\[socket.socket\]"):
        shape_of(list[socket.socket])


def test_a_users_own_schema_and_defaults_are_published_as_json():
    class Odd(BaseModel):
        rows: list = Field(json_schema_extra={"items": True})
        notes: dict = Field(json_schema_extra={"properties": {"any": True}})
        most: float = math.inf

    assert mismatch({"rows": [1], "notes": {"any": 2}}, Odd) is None
    assert "default" not in json.dumps(json_schema(Odd))
