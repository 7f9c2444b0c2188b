import datetime
import decimal
import enum
import itertools
import pathlib
from dataclasses import dataclass

import msgspec
import pydantic
import pytest

from rabbet.values import as_json, load_json


@pytest.mark.parametrize(
    "text",
    [
        "",
        "NaN",
        "[Infinity]",
        "1e999",
        '{"a": 1',
        "{'a': 1}",
        "[1,]",
        "1 2",
        r'"\ud800"',
        '"\ud800"',
    ],
    ids=ascii,
)
def test_load_json_is_strict(text):
    with pytest.raises(ValueError, match=r"JSON|text|truncated|range"):
        load_json(text)


def test_depth_is_limited_to_64():
    deepest = "[" * 63 + '{"a": "[[[["}' + "]" * 63
    assert as_json(load_json(deepest)) == msgspec.json.decode(deepest)
    for text in (f"[{deepest}]", "[" * 65 + "]" * 65, "[" * 1_000_000):
        with pytest.raises(ValueError, match="64 levels"):
            load_json(text)
    with pytest.raises(ValueError, match="64 levels"):
        as_json([load_json(deepest)])


class Colour(enum.StrEnum):
    RED = "red"


class Link(pydantic.BaseModel):
    from_: pydantic.AnyUrl = pydantic.Field(alias="from")


@dataclass
class Box:
    content: object


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (Box((Link(**{"from": "a:b"}), Colour.RED)), {"content": [{"from": "a:b"}, "red"]}),
        ({10, 9, 100}, [9, 10, 100]),
        ({1: 2, None: 3, datetime.date(2020, 1, 2): 4}, {"1": 2, "null": 3, "2020-01-02": 4}),
        ([decimal.Decimal("1.10"), pathlib.Path("a b"), "é".encode()], ["1.10", "a b", "é"]),
        (pydantic.AnyUrl("a:b"), "a:b"),
        ({"a\udc80": "😀\ud800"}, {"a\ufffd": "😀\ufffd"}),
        (10**400, 10**400),
    ],
    ids=["objects", "set", "keys", "texts", "url", "surrogates", "large"],
)
def test_as_json_gives_storable_data(value, plain):
    assert repr(as_json(value)) == repr(plain)
    assert load_json(msgspec.json.encode(as_json(value))) == plain


@pytest.mark.parametrize(
    "value",
    [object(), float("nan"), 10**5000, b"\xff", itertools.count(), {(1,): 1}, {1: 1, "1": 2}, Box],
    ids=["object", "nan", "huge", "binary", "endless", "tuple key", "same keys", "class"],
)
def test_as_json_names_the_part_that_it_cannot_take(value):
    with pytest.raises(ValueError, match=r"^rows\[0\]: "):
        as_json({"rows": [value]})


def test_as_json_refuses_a_cycle():
    box = Box(None)
    box.content = [box, box]
    with pytest.raises(ValueError, match="contains itself"):
        as_json(box)
