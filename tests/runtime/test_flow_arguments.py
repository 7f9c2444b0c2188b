"""A value reaches a tool as it was meant, whichever way it came through the flow."""

import pytest

from rabbet import FlowFaults, load_flow
from rabbet.models import ScriptedModel, call
from tests.flow.test_values import warnings_of

TOOLS = """
from datetime import date, timedelta
from decimal import Decimal
from pydantic import BaseModel

class Limit(BaseModel):
    most: int | None = 5

class Bill(BaseModel):
    due: date | None = None

@tool
def endless() -> Limit:
    return Limit(most=None)

@tool
def today() -> date:
    return date(2031, 1, 31)

@tool
def show(it: {}) -> str:
    return repr(it)
"""
ENDLESS = "- { id: x, tool: endless }"
EITHER = """- id: x
  choice: [{ when: "true", do: [{ id: p, tool: endless }] }]
  default: [{ id: q, tool: endless }]"""


def write(project, before, argument, takes, input="{ most?: integer }"):
    project.tools(TOOLS.format(takes))
    project.flow(f"{before}\n- id: last\n  tool: show\n  args:\n    it: {argument}", input=input)


@pytest.mark.parametrize(
    ("before", "argument", "takes", "shown"),
    [
        (ENDLESS + "\n- { id: v, value: [x] }", "v", "list[Limit]", "[Limit(most=None)]"),
        (EITHER, "x.output.output", "Limit", "Limit(most=None)"),
        ("- { id: x, agent: a, output: Limit }", "x", "Limit", "Limit(most=None)"),
        (ENDLESS, "x", "dict[str, int]", "{}"),
        ("", "input", "Limit", "Limit(most=5)"),
        ("", "{ most: input.most }", "Limit", "Limit(most=5)"),
        ("", "duration('1h') - duration('90m')", "timedelta", "(days=-1, seconds=84600)"),
        ("", "\"has(input.most) ? decimal('1.5') : 0\"", "str", "'0'"),
        ("", "[1, \"decimal('1.50')\"]", "list[str]", "['1', '1.50']"),
    ],
)
async def test_an_argument_is_what_was_meant(project, before, argument, takes, shown):
    write(project, before, argument, takes)
    run = await load_flow("main").run({}, model=ScriptedModel([call("submit", most=None)]))
    assert run.ok, run.error
    assert run.output.removeprefix("datetime.timedelta") == shown


@pytest.mark.parametrize(("given", "most"), [("x", None), ("input", 5), ("{}", 5)])
async def test_a_called_flows_class_tells_none_from_a_field_left_out(project, given, most):
    project.tools(TOOLS.format("Limit"))
    project.flow("- { id: last, tool: show, args: { it: input } }", name="inner", input="Limit")
    project.flow(
        f"{ENDLESS}\n- {{ id: f, flow: inner, input: {given} }}", input="{ most?: integer }"
    )
    assert (await load_flow("main").run({})).output == f"Limit(most={most})"


@pytest.mark.parametrize(
    ("argument", "takes", "warns"),
    [
        ("input.text", "date", True),
        ("input.text", "Decimal | None", True),
        ("[{ due: input.text }]", "list[Bill]", True),
        ("\"'31/01/2031'\"", "date", True),
        ("\"'2031-01-31'\"", "date", False),
        ("input.text", "date | str", False),
        ("x", "date", False),
    ],
)
def test_any_string_for_a_date_or_a_decimal_is_warned_of(project, argument, takes, warns):
    write(project, "- { id: x, tool: today }", argument, takes, input="{ text: string }")
    assert warnings_of(project) == [("loose-string", "last")] * warns


@pytest.mark.parametrize(
    ("constant", "cure"),
    [
        ("2031-10", "\"'2031-10'\""),
        ("{ day: 31/01/2031 }", "\"'31/01/2031'\""),
        ("[02134]", "\"'02134'\""),
        ("12345678901234567890.12", "decimal('12345678901234567890.12')"),
    ],
)
def test_a_constant_that_would_be_misread_is_a_fault(project, constant, cure):
    project.flow(f"- id: v\n  value: {constant}")
    with pytest.raises(FlowFaults) as raised:
        load_flow("main")
    assert [cure in fault.message for fault in raised.value.faults] == [True]


async def test_plain_constants_are_as_written(project):
    project.flow("- id: v\n  value: [0, 0.10, 2031 - 10, -1]")
    assert (await load_flow("main").run("x")).output == [0, 0.1, 2021, -1]
