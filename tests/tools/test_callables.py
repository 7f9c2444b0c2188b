"""Callables as people write and document them: each works, or is refused before any run."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import sqlite3
from dataclasses import InitVar, dataclass, field
from typing import TYPE_CHECKING, Annotated, NamedTuple, NotRequired, TypedDict, Unpack

import pytest
from pydantic import BaseModel, Field

from rabbet import Agent, tool
from tests.support.calling import read_from, result_of

if TYPE_CHECKING:
    from socket import socket


def total(first: int, scale: int = 2, *more: int):
    return [first, scale, more]


@functools.singledispatch
def dispatched(n: int, by: int = 2):
    return n * by


def gather(*things):
    return things


def where(table: str, **equal: int):
    return [table, equal]


class Paging(TypedDict):
    page: int
    size: NotRequired[int]


def paged(**paging: Unpack[Paging]):
    return paging


def count(to: int):
    yield from range(to)


async def count_later(to: int):
    for number in range(to):
        yield number


def query():
    return sqlite3.connect(":memory:").execute("select 1 union select 2")


def capped(most: int = Field(5, alias="max"), /, tags: list[str] = Field(default_factory=list)):  # noqa: B008
    return [most, tags]


@dataclass
class Basket:
    owner: Pair
    secret: InitVar[int] = 0
    items: list[str] = field(default_factory=list)


class Pair(NamedTuple):
    left: int
    right: Paging | None = None


class Ticket(BaseModel):
    title: str = Field(description="One line.")
    labels: list[str] = Field(default_factory=list)


class Shop:
    """A shop."""

    def __call__(self, n: int):
        """Sells."""

    @tool
    @staticmethod
    def double(n: int):
        return 2 * n

    @tool
    def refund(self, n: int): ...

    def price(self, n: int): ...


@pytest.mark.parametrize(
    ("function", "args", "read"),
    [
        (total, {"first": 1, "more": [3, 4]}, [1, 2, [3, 4]]),
        (total, {"first": 1}, [1, 2, []]),
        (dispatched, {"n": 2}, 4),
        (gather, {"things": [1, "a"]}, [1, "a"]),
        (where, {"table": "t", "id": 1, "equal": 2}, ["t", {"id": 1, "equal": 2}]),
        (paged, {"page": 2}, {"page": 2}),
        (count, {"to": 2}, [0, 1]),
        (count_later, {"to": 2}, [0, 1]),
        (query, {}, [[1], [2]]),
        (capped, {"max": 7}, [7, []]),
        (capped, {}, [5, []]),
        (Basket, {"owner": [1], "secret": 3}, {"owner": {"left": 1, "right": None}, "items": []}),
        (Pair, {"left": 1, "right": {"page": 2}}, {"left": 1, "right": {"page": 2}}),
        (Ticket, {"title": "t"}, {"title": "t", "labels": []}),
        (Shop.double, {"n": 2}, 4),
        (math.sqrt, {"x": 9}, 3),
        ("a,b".split, {"sep": ","}, ["a", "b"]),
    ],
)
async def test_it_works(function, args, read):
    assert await read_from(function, args) == read


async def test_other_keywords_are_checked_and_cannot_replace_what_is_bound():
    own = functools.partial(where, "orders", tenant=7)
    assert await read_from(own, {"id": 1}) == ["orders", {"tenant": 7, "id": 1}]
    assert "tenant: unexpected field" in (await result_of(own, {"tenant": 8})).text
    assert "id: expected an integer" in (await result_of(own, {"id": "1"})).text


async def test_an_endless_generator_is_an_error():
    def forever():
        return itertools.count()

    assert "over 100,000 items" in (await result_of(forever)).text


def careless(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@contextlib.contextmanager
def opened(path: str):
    yield path


def make(kind: type[Ticket]): ...


def send(to: socket): ...


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (careless(count), "functools.wraps"),
        (opened, "context manager"),
        (Shop, "no JSON form"),
        (Shop.price, "no instance"),
        (Shop.refund, "no instance"),
        (make, "cannot fill in"),
        (send, "name 'socket' is not defined"),
        (max, "Wrap it"),
    ],
)
def test_it_is_refused(function, words):
    with pytest.raises((TypeError, ValueError, NameError), match=words):
        Agent("a", tools=[function])


@tool
def early(late: Late): ...


EARLY = Agent("early", tools=[early])


@dataclass
class Late:
    n: int


def test_an_agent_may_come_before_a_class_that_its_tool_names():
    assert EARLY.tools[0].spec.parameters["properties"]["late"]["required"] == ["n"]


GOOGLE = """Restart a service.

Args:
    name (str): Its name.
        Note: not its id.
    wait (int, in seconds): How long.
    gone: No parameter.
Warning: never on billing

Raises:
    KeyError: Unknown.
"""
NUMPY = """Restart a service.

Parameters
----------
name : str
    Its name.
    Note: not its id.
wait : int, in seconds
    How long.
gone
    No parameter.

Warning: never on billing

Raises
------
KeyError
    Unknown.
"""
SPHINX = """Restart a service.

:param str name: Its name.
    Note: not its id.
:param int, in seconds wait: How long.
:param gone: No parameter.
:raises KeyError: Unknown.

Warning: never on billing
"""


@pytest.mark.parametrize("docstring", [GOOGLE, NUMPY, SPHINX])
def test_the_model_reads_all_of_a_docstring(docstring):
    def restart(name: str, wait: Annotated[int, "At most 60."]): ...

    restart.__doc__ = docstring
    spec = tool(restart).spec
    described = [each["description"] for each in spec.parameters["properties"].values()]
    assert described == ["Its name.\nNote: not its id.", "At most 60.\n(int, in seconds) How long."]
    for words in (
        "Restart a",
        "No parameter.",
        "Warning: never on billing",
        "KeyError",
        "Unknown.",
    ):
        assert words in spec.description
    assert "Its name" not in spec.description


def test_a_named_tuple_shows_its_names():
    assert tool(Basket).spec.parameters["properties"]["owner"]["description"] == "[left, right]"


def test_a_class_is_described_by_its_own_words():
    assert tool(Shop()).spec.description == "A shop.\n\nSells."
    assert tool(Ticket).spec.description == ""
    assert tool(Ticket).spec.parameters["properties"]["title"]["description"] == "One line."
