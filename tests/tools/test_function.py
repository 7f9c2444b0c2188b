from __future__ import annotations

import asyncio
import contextvars
import functools
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import Field

from rabbet.tools import Context, ToolError, as_tool, tool
from rabbet.values.types import INTEGER, STRING

if TYPE_CHECKING:
    from sqlite3 import Connection

CONTEXT = Context("deps", "run", "key")


@tool(idempotent=True)
def stock(item: str, shelf: int = 1) -> int:
    """How many of an item are in stock.

    Reserved ones do not count.

    Args:
        item: The catalogue name.
    """
    return len(item) * shelf


@tool
def norm(point: Point) -> float:
    return abs(point.x)


@dataclass
class Point:
    x: float


async def test_schema_from_signature_and_docstring():
    assert stock.spec.description == (
        "How many of an item are in stock.\n\nReserved ones do not count."
    )
    assert stock.spec.parameters == {
        "type": "object",
        "properties": {
            "item": {"type": "string", "description": "The catalogue name."},
            "shelf": {"type": "integer", "default": 1},
        },
        "required": ["item"],
        "additionalProperties": False,
    }
    assert (stock.name, stock.idempotent, stock.needs_approval) == ("stock", True, False)
    assert stock("nail", 2) == await stock.call({"item": "nail", "shelf": 2.0}, CONTEXT) == 8
    assert await stock.call({"item": "nail", "shelf": None}, CONTEXT) == 4


async def test_bad_arguments_are_refused_before_the_call():
    words = "item: expected a string, got the number 3; shelv: unexpected field"
    with pytest.raises(ToolError, match=words):
        stock.check({"item": 3, "shelv": 1})
    with pytest.raises(ToolError, match=words):
        await stock.call({"item": 3, "shelv": 1}, CONTEXT)


async def test_every_kind_of_parameter():
    @tool
    def odd(a, b=2, /, *rest, schema: float, model_config: str, _x: bool, self: int, **more):
        return a, b, schema, model_config, _x, self

    args = {"a": [None], "schema": 1, "model_config": "m", "_x": True, "self": 0}
    assert odd.spec.parameters["required"] == list(args)
    assert repr(await odd.call(args, CONTEXT)) == "([None], 2, 1.0, 'm', True, 0)"


async def test_descriptions_and_defaults_in_annotations():
    @tool
    def find(text: Annotated[str, "What to seek"], most: int = Field(5, le=9, description="Cap")):
        return most

    described = [each["description"] for each in find.spec.parameters["properties"].values()]
    assert described == ["What to seek", "Cap"]
    assert await find.call({"text": ""}, CONTEXT) == 5
    with pytest.raises(ToolError, match="most: expected at most 9, got 10"):
        find.check({"text": "", "most": 10})


async def test_annotations_may_name_later_and_local_classes():
    @dataclass
    class Local:
        n: int

    def read(local: Local):
        return local

    assert await norm.call({"point": {"x": -2}}, CONTEXT) == 2
    assert await as_tool(read).call({"local": {"n": 1}}, CONTEXT) == Local(1)


async def test_the_context_is_given_and_hidden():
    @tool
    async def who(a: Context[Connection], /, b: Context | None = None) -> Connection:
        return a, b

    assert who.spec.parameters["properties"] == {}
    assert who.returns is None
    assert await who.call({}, CONTEXT) == (CONTEXT, CONTEXT)
    with pytest.raises(ToolError, match="b: unexpected field"):
        await who.call({"b": "forged"}, CONTEXT)


class Shop:
    def __init__(self, base):
        self.base = base

    def price(self, n: int):
        return self.base + n

    @tool(needs_approval=True)
    def refund(self, n: int):
        return self.base + n

    async def __call__(self, n: int):
        return self.base + n


async def add(base: int, n: int):
    return base + n


@functools.wraps(add)
def hidden_async(*args, **kwargs):
    return add(*args, **kwargs)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (Shop(10).price, "price"),
        (Shop(10).refund, "refund"),
        (Shop(10), "Shop"),
        (functools.partial(add, base=10), "add"),
        (functools.partial(hidden_async, 10), "add"),
        (tool(lambda n: 10 + n, name="plus-ten"), "plus-ten"),
    ],
)
async def test_any_callable(given, name):
    made = as_tool(given)
    assert (made.name, list(made.spec.parameters["properties"])) == (name, ["n"])
    assert await made.call({"n": 1}, CONTEXT) == 11


def test_a_wrapped_tool_keeps_its_options():
    assert tool(Shop(1).refund, name="repay").needs_approval
    assert as_tool(functools.partial(Shop(1).refund, n=1)).needs_approval


def test_what_cannot_be_a_tool_says_why():
    def send(to: socket.socket): ...

    def query(database: Connection): ...

    for name in ("café", "a b", "", "x" * 65, "a\n"):
        with pytest.raises(ValueError, match="cannot name a tool"):
            tool(add, name=name)
    with pytest.raises(ValueError, match="Give it a name"):
        as_tool(lambda: 1)
    with pytest.raises(TypeError, match="neither"):
        as_tool("stock")
    with pytest.raises(TypeError, match=r"send cannot be a tool: .*socket"):
        tool(send)
    with pytest.raises(NameError, match=r"tool query, name 'Connection'.*import"):
        _ = tool(query).spec


def test_flow_types():
    @tool
    def mixed(a: int, b: dict[str, int], c: str | None = None): ...

    assert mixed.parameters == {"a": (INTEGER, True), "b": (None, True), "c": (STRING, False)}
    assert (mixed.returns, stock.returns) == (None, INTEGER)


async def test_fifty_blocking_tools_run_at_once_with_their_context_variables():
    barrier, variable = threading.Barrier(50), contextvars.ContextVar("variable")

    @tool
    def meet():
        barrier.wait(timeout=60)
        return variable.get()

    async def call(n):
        variable.set(n)
        return await meet.call({}, CONTEXT)

    assert await asyncio.gather(*map(call, range(50))) == list(range(50))
    threads = set(threading.enumerate())
    assert await asyncio.gather(*map(call, range(50))) == list(range(50))
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("error", [KeyError, TimeoutError, SystemExit])
async def test_a_function_s_own_error_comes_through(error):
    @tool(timeout=60)
    def fail():
        raise error("its own")

    with pytest.raises(error, match="its own"):
        await fail.call({}, CONTEXT)


@pytest.mark.parametrize("timeout", [None, 60])
async def test_control_flow_passes_through_a_tool(timeout):
    class Parked(BaseException): ...

    def park():
        raise Parked

    async def park_async():
        raise Parked

    for function in (park, park_async):
        with pytest.raises(Parked):
            await tool(function, timeout=timeout).call({}, CONTEXT)


def test_a_context_has_tags_and_stays_hashable():
    assert CONTEXT.tags == {}
    assert hash(Context("deps", "run", "key", tags={"user": "u1"})) == hash(CONTEXT)


STUCK = """
import asyncio, sys, threading
from rabbet.tools import OutcomeUnknown, tool

@tool(timeout=0.05)
def stuck(reason: str):
    "Never returns."
    threading.Event().wait()

try:
    asyncio.run(stuck.call({"reason": ""}, None))
except OutcomeUnknown as error:
    print(error, {"pydantic", "pandas", "numpy"} & set(sys.modules))
"""


def test_a_stuck_tool_times_out_and_does_not_block_exit_and_a_plain_one_imports_little():
    done = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True, timeout=90)
    assert done.stdout == "stuck timed out after 0.05 s. It may have taken effect. set()\n"
    assert done.stderr == ""


@pytest.mark.parametrize("quote", ['"', *[""] * (sys.version_info >= (3, 14))])
def test_the_context_and_the_result_may_have_types_that_only_checkers_see(quote):
    names = {"Context": Context}
    source = f"def count(c: Context[{quote}Db{quote}], n: int) -> {quote}Rows{quote}: ..."
    exec(compile(source, "tools.py", "exec", dont_inherit=True), names)
    assert list(tool(names["count"]).spec.parameters["properties"]) == ["n"]
