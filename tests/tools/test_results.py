"""What a tool returns keeps its meaning for the model, and what the model sends for the tool."""

import math
import pickle
import sqlite3
from collections import namedtuple
from copy import deepcopy
from datetime import date
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import wraps
from types import SimpleNamespace
from typing import Any, Literal

import attrs
import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy
from pydantic import AliasPath, BaseModel, Field, RootModel

from rabbet import Agent, tool
from rabbet.models import Call, ScriptedModel
from rabbet.values import as_json
from tests.support.calling import read_from, result_of

BIG = 2**53 + 1
DAY = "2031-01-31T00:00:00"
SALES = pd.DataFrame({"city": ["Oslo", "Rome", "Oslo"], "year": [1, 1, 2], "n": [30, 11, 40]})
Point = namedtuple("Point", "x y")


def sqlite_rows():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute("select 1 as id, 2 as id, null as name").fetchall()


def alchemy_rows():
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        return connection.execute(sqlalchemy.text("select 1 as id")).all()


class Reading(BaseModel):
    level: float


class Held(BaseModel):
    part: Any


HOLDERS = [Held, attrs.make_class("Held", ["part"]), msgspec.defstruct("Held", ["part"])]
BLOB = (
    "[not shown, since only PNG, JPEG, GIF, WebP and PDF can be: application/octet-stream, 2 bytes]"
)
LONG = "[not shown, since it has 100,001 rows. Ask for at most 100,000]"
RESULTS = [
    ({"a": (n for n in range(2)), "b": [map(str, [1])]}, {"a": [0, 1], "b": [["1"]]}),
    ([b"\xff\x00", memoryview(b"abc")], [BLOB, "abc"]),
    ([pd.DataFrame({"n": range(100_001)})], [LONG]),
    (pa.table({"id": [BIG], "on": [date(2031, 1, 31)]}), [{"id": BIG, "on": DAY[:10]}]),
    (pa.record_batch({"x": [Decimal("1.10"), None]}), [{"x": "1.10"}, {"x": None}]),
    (pa.table([[1], [2]], names=["id", "id"]), [{"id": 1, "id_2": 2}]),
    ({"sum": pa.scalar(BIG)}, {"sum": BIG}),
    (pa.table({"x": pa.array([19.99, None], "float32")}), [{"x": 19.99}, {"x": None}]),
    (
        pl.DataFrame({"x": pl.Series([19.99, math.nan], dtype=pl.Float32)}),
        [{"x": 19.99}, {"x": None}],
    ),
    (pl.DataFrame({"n": [1]}).schema, {"n": "Int64"}),
    (pa.chunked_array([[BIG], [None]]), [BIG, None]),
    (np.array([0.1, np.nan], "float32"), [0.1, None]),
    (pd.Series([19.99, None], dtype="Float32"), [19.99, None]),
    (pd.DataFrame({"x": np.float32([0.1]), "id": [BIG]}), [{"x": 0.1, "id": BIG}]),
    *[
        (each(part=[np.int64(BIG), SALES[["n"]][:1]]), {"part": [BIG, [{"n": 30}]]})
        for each in HOLDERS
    ],
    (SimpleNamespace(at=Point(1, 2)), {"at": {"x": 1, "y": 2}}),
    (pd.Series([0, 0, 0, 1, 1, 3]).value_counts().iloc[:2], {"0": 3, "1": 2}),
    (pd.Series([10, 50], [0, 1]), {"0": 10, "1": 50}),
    (SALES.groupby("city")["n"].sum(), {"Oslo": 70, "Rome": 11}),
    (SALES.groupby("year")["n"].sum(), {"1": 41, "2": 40}),
    (SALES.groupby(["city", "year"])["n"].sum()[:1], [{"city": "Oslo", "year": 1, "n": 30}]),
    (SALES.groupby("city").agg({"n": ["max"]})[:1], [{"city": "Oslo", "n.max": 40}]),
    (SALES[["n"]].dtypes, {"n": "int64"}),
    (SALES["n"], [30, 11, 40]),
    (SALES[SALES.n > 35], [{"index": 2, "city": "Oslo", "year": 2, "n": 40}]),
    (pd.Series([1, 2], ["a", "a"]), [{"index": "a", "value": 1}, {"index": "a", "value": 2}]),
    (pd.Series([1.5], pd.to_datetime([DAY])), {DAY: 1.5}),
    (pd.Series([1], pd.period_range("2031-01", periods=1, freq="M")), {"2031-01": 1}),
    (pd.Series([BIG, None], dtype="Int64"), [BIG, None]),
    (pd.DataFrame({"id": [BIG], "x": [math.nan]}), [{"id": BIG, "x": None}]),
    (pd.DataFrame({"at": pd.to_datetime([DAY, None])}), [{"at": DAY}, {"at": None}]),
    (pd.to_datetime([DAY]).to_numpy("datetime64[ns]"), [f"{DAY}.000000000"]),
    (pl.DataFrame({"on": [date(2031, 1, 31)], "x": [math.nan]}), [{"on": DAY[:10], "x": None}]),
    (pl.Series([BIG, None]), [BIG, None]),
    (np.array([[1.5, np.nan]]), [[1.5, None]]),
    (np.array([(1, 2.5)], dtype=[("id", int), ("x", float)]), [{"id": 1, "x": 2.5}]),
    ([np.int64(BIG), np.True_, np.datetime64("NaT", "ns"), np.longdouble(2)], [BIG, True, None, 2]),
    (np.ma.masked_array([1, 2], [False, True]), [1, None]),
    (sqlite_rows(), [{"id": 1, "id_2": 2, "name": None}]),
    (alchemy_rows(), [{"id": 1}]),
    (Point(1, math.nan), {"x": 1, "y": None}),
    (Reading(level=math.nan), {"level": None}),
    ([Decimal("1.10"), Decimal("NaN"), Fraction(1, 3)], ["1.10", None, "1/3"]),
    ([math.inf, -math.inf, 10**30], ["Infinity", "-Infinity", 10**30]),
    ({("a", 1): 2}, {'["a",1]': 2}),
]


@pytest.mark.parametrize(("value", "read"), RESULTS, ids=range(len(RESULTS)))
async def test_a_result_keeps_its_meaning(value, read):
    assert await read_from(tool(lambda: value, name="fetch")) == read


class Shop:
    @tool
    @staticmethod
    def double(n: int) -> int:
        return 2 * n

    @tool(needs_approval=lambda cls, n: n > 9)
    @classmethod
    def label(cls, n: int) -> str:
        """Label an item."""
        return f"{cls.__name__} {n}"


class Branch(Shop): ...


@pytest.mark.parametrize("owner", [Shop, Shop(), Branch, Branch()])
async def test_a_tool_above_classmethod_is_bound_to_the_class_it_is_taken_from(owner):
    label, name = owner.label, getattr(owner, "__name__", type(owner).__name__)
    assert (label.spec.description, [*label.parameters]) == ("Label an item.", ["n"])
    assert label(1) == f"{name} 1"
    for each in (label, deepcopy(label), pickle.loads(pickle.dumps(label))):
        assert (await result_of(each, {"n": 2})).text == f"{name} 2"
        assert each.needs_approval


async def test_a_tool_above_staticmethod_can_be_copied_and_pickled():
    assert await read_from(pickle.loads(pickle.dumps(Shop().double)), {"n": 2}) == 4
    assert await read_from(deepcopy(Shop.double), {"n": 2}) == 4


class Other(Reading): ...


class Keep(RootModel[list[str]]): ...


class Drop(RootModel[list[str]]): ...


@pytest.mark.parametrize(
    "union", [Keep | Drop, list[Reading] | list[Other], dict[str, Reading] | dict[str, Other]]
)
def test_a_union_whose_members_are_written_alike_is_refused(union):
    with pytest.raises(TypeError, match="cannot say which"):
        Agent("a", output=union)


Rate = Enum("Rate", {"LOW": Decimal("0.07"), "HIGH": Decimal("0.19")})
Size = Enum("Size", {"SMALL": (1, 2), "LARGE": (3, 4)})
State = Enum("State", "PAID OPEN")


class Person(BaseModel):
    first: str = Field(validation_alias=AliasPath("names", 0))


async def test_what_the_schema_offers_is_accepted():
    def note(rate: Rate, size: Size, state: Literal[State.PAID], person: Person):
        return [rate.name, size.name, state.name, person.first]

    sent = {"rate": "0.19", "size": [3, 4], "state": 1, "person": {"first": "A"}}
    assert await read_from(note, sent) == ["HIGH", "LARGE", "PAID", "A"]


async def test_a_wrapper_that_takes_no_keywords_is_called_by_position():
    def subtract(a: int, b: int = 1, c: int = 0):
        return a - b - c

    assert await read_from(wraps(subtract)(lambda *a: subtract(*a)), {"c": 2, "a": 9}) == 6


def test_the_keys_of_steps_keep_their_form():
    values = [Point(1, 2), pd.Series([1, 2]), np.array(["2031-01-31"], "datetime64[D]")]
    assert as_json(values) == [[1, 2], [1, 2], ["2031-01-31"]]


class Payment(BaseModel):
    amount: Decimal
    parts: list[Decimal | None] = []


EXACT = ["12345678901234567.89", "0.1234567890123456789012345", "19.90", str(10**30 + 1), "1E+3"]


@pytest.mark.parametrize("written", EXACT)
@pytest.mark.parametrize("quote", ["", '"'])
async def test_a_decimal_keeps_every_digit(written, quote, project):
    def pay(amount: Decimal, rate: float, count: int):
        return [amount, rate, count]

    def approve(call):
        return Decimal(str(call.args["amount"])) == Decimal(written)

    number = f"{quote}{written}{quote}"
    arguments = f'{{"amount": {number}, "rate": 0.10, "count": {BIG}.0}}'
    guarded = tool(pay, needs_approval=True)
    assert await read_from(guarded, arguments, approver=approve) == [written, 0.1, BIG]
    answer = Call("", "submit", f'{{"amount": {number}, "parts": [{number}]}}')
    run = await Agent("a", output=Payment).run("Go", model=ScriptedModel([answer]))
    assert [str(run.output.amount), str(run.output.parts[0])] == [written, written]
