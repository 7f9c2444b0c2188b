"""Named types, classes, dates and decimals in whole flows."""

import json
from datetime import date
from decimal import Decimal

import pytest

from rabbet import load_flow, runtime
from rabbet.evals import Case, Suite
from rabbet.flow.faults import FlowFaults
from rabbet.models import ScriptedModel, call
from rabbet.runtime.loading import input_from_text

LONG = "12345678901234567890.120"
CLASSES = """
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Literal, TypedDict
from pydantic import BaseModel, Field, SecretStr, computed_field, field_validator

class Currency(Enum):
    EUR = "EUR"
    USD = "USD"

@dataclass
class Line:
    text: str
    tags: list[str] = field(default_factory=list)

class Party(TypedDict):
    name: str

class Invoice(BaseModel):
    total: Decimal
    due: date | None
    currency: Currency = Currency.EUR
    lines: list[Line] = []
    extras: dict[str, int] = {}

    @field_validator("total")
    def positive(cls, total):
        assert total > 0, "a total is above zero"
        return total

    @computed_field
    def count(self) -> int:
        return len(self.lines)

class Doubled(BaseModel):
    n: int

    @field_validator("n")
    def double(cls, n):
        return 2 * n

class Tree(BaseModel):
    name: str
    children: list["Tree"] = []

class Upload(BaseModel):
    where: Path | None = None

class Renamed(BaseModel):
    n: int = Field(0, serialization_alias="N")

class Hidden(BaseModel):
    all: list[Renamed]

class Login(BaseModel):
    keys: dict[str, SecretStr]

class Odd(BaseModel):
    word: Literal["a", None]
    either: int | str
    pair: tuple[int, str]
    tree: Tree
    prices: dict[str, Decimal]

@tool
def odd(it: Odd) -> str:
    return repr(it)

@tool
def first(line: Line) -> str:
    return line.text

class Plain:
    pass

@tool
def book(invoice: Invoice) -> str:
    return f"{type(invoice).__name__} {invoice.total!r} {invoice.due} {invoice.extras}"

@tool
def fetch() -> Invoice:
    return Invoice(total="1.10", due=date(2031, 1, 31))

@tool
def today() -> date:
    return date(2031, 1, 31)

@tool
def same(amount: Decimal, day: date = date(2031, 1, 1)) -> Decimal:
    assert (type(amount), type(day)) == (Decimal, date)
    return amount

@tool
def at(moment: datetime) -> int:
    return moment.hour

@tool
def echo(text: str) -> str:
    return text

class Entry(TypedDict):
    item: str
    ok: bool

class Sure(TypedDict):
    output: str

@tool
def count(entries: list[Entry]) -> str:
    return repr(entries)

@tool
def sure(entries: list[Sure]) -> int:
    return len(entries)
"""
READ = "- { id: read, agent: a, output: Invoice }\n"


@pytest.fixture(autouse=True)
def classes(project):
    project.tools(CLASSES)


def faults():
    with pytest.raises(FlowFaults) as refusal:
        load_flow("main")
    return refusal.value.faults


async def test_a_class_refuses_an_answer_and_reaches_a_tool_as_an_instance(project):
    project.flow(READ + "- { id: book, tool: book, args: { invoice: read } }")
    answers = [call("submit", total=total, due=None, extras={"a": 1}) for total in ("-1", LONG)]
    run = await load_flow("main").run("x", model=(model := ScriptedModel(answers)))
    assert run.output == f"Invoice Decimal('{LONG}') None {{'a': 1}}"
    assert "total: a total is above zero" in model.requests[1].messages[-1].text


async def test_classes_stand_inside_other_types(project):
    types = "types: { Both: { trees: [Tree], by: Party, paid: Currency, due: Due }, Due: date }"
    project.flow("- { id: read, agent: a, output: Both }", keys=types)
    tree = {"name": "a", "children": [{"name": "b", "children": []}]}
    answer = {"trees": [tree], "by": {"name": "x"}, "paid": "USD", "due": "2031-01-31"}
    wrong = answer | {"trees": [{"name": "a", "children": [{}]}]}
    model = ScriptedModel([call("submit", **wrong), call("submit", **answer)])
    assert (await load_flow("main").run("x", model=model)).output == answer


def test_the_checker_sees_into_a_class(project):
    project.flow(
        READ + "- { id: b, tool: same, args: { amount: read.output.total, day: read.output.due } }"
    )
    flow = load_flow("main")
    assert flow.dry_run().ok
    assert flow.plan()
    project.flow(READ + "- { id: b, tool: at, args: { moment: read.output.totl } }")
    assert "total" in faults()[0].message
    for field in ("total", "due", "extras"):
        project.flow(READ + f"- {{ id: b, tool: at, args: {{ moment: read.output.{field} }} }}")
        assert [fault.code for fault in faults()] == ["tool-args"]


async def test_an_input_passes_its_class_once_and_so_does_a_reruns(project):
    project.flow(
        "- { id: say, tool: echo, args: { text: input.name } }",
        input="{ name: string = me, d: Doubled, i?: Invoice }",
    )
    flow = load_flow("main")
    with pytest.raises(FlowFaults, match=r"i\.total: a total is above zero"):
        await flow.run({"d": {"n": 1}, "i": {"total": 0, "due": None}})
    project.flow("- { id: say, agent: a, reads: [input.n] }", input="Doubled")
    run = await load_flow("main").run({"n": 2}, model=(model := ScriptedModel(["Hi"])))
    assert "\n4\n" in model.requests[0].messages[-1].text
    assert (await runtime.rerun(run.id, model=model)).reused == ("say",)
    assert (await flow.run({"d": {"n": 1}})).output == "me"


async def test_a_rerun_sees_an_edited_validator(project):
    project.flow(READ)
    model = ScriptedModel([call("submit", total=n, due=None) for n in (1, 9)])
    run = await load_flow("main").run("x", model=model)
    assert (await runtime.rerun(run.id, model=model)).reused == ("read",)
    project.tools(CLASSES.replace("total > 0", "total > 5.0"))
    assert (await runtime.rerun(run.id, model=model)).output["total"] == "9"


async def test_a_decimal_keeps_every_digit(project):
    project.flow("- { id: b, tool: same, args: { amount: input.n } }", input="{ n: decimal }")
    flow = load_flow("main")
    for input in ({"n": Decimal(LONG)}, input_from_text(flow, f'{{"n": {LONG}}}')):
        assert (await flow.run(input)).output == LONG
    with pytest.raises(FlowFaults, match="write it as a string"):
        await flow.run({"n": float(LONG)})
    report = await Suite("s", flow, [Case({"n": "1.50"}, 1.5), Case({"n": "1.51"}, "1.5")]).run()
    assert [case.samples[0].passed for case in report.cases] == [True, False]


async def test_a_called_flow_gets_its_defaults_and_decimals(project):
    nodes = "- { id: b, tool: same, args: { amount: input.n, day: input.day } }"
    project.flow(nodes, name="inner", input="{ n: decimal, day: date = 2031-02-03 }")
    project.flow("- { id: c, flow: inner, input: input }", input="{ n: integer, more: date }")
    assert (await load_flow("main").run({"n": 3, "more": date.today()})).output == "3"


async def test_results_are_text_and_strings_in_a_flow_that_is_right_that_way(project):
    project.flow("- { id: f, tool: fetch }\n- { id: e, tool: echo, args: { text: f } }")
    assert json.loads((await load_flow("main").run("x")).output)["total"] == "1.10"
    project.flow("- { id: f, tool: fetch }")
    assert isinstance((await load_flow("main").run("x")).output, str)
    project.flow("""
        - { id: t, tool: today }
        - id: c
          choice: [{ when: 'size(t.output) == 10', do: [{ id: e, tool: echo, args: { text: t } }] }]
          default: []
    """)
    assert (await load_flow("main").run("x")).output == {"case": "1", "output": "2031-01-31"}


async def test_a_flow_that_looks_into_a_result_has_its_type_on_a_resume_too(project):
    project.flow("""
        - { id: f, tool: fetch }
        - { id: q, ask: Go? }
        - { id: s, tool: same, args: { amount: f.output.total } }
    """)
    run = await load_flow("main").run("x", ask="park")
    assert (await runtime.answer(run.id, "yes")).output == "1.10"


async def test_a_tool_may_want_fewer_fields_and_a_fault_names_the_field(project):
    nodes = "- { id: m, map: [x], do: [{ id: e, tool: echo, args: { text: item } }] }\n"
    project.flow(nodes + "- { id: c, tool: count, args: { entries: m } }")
    assert (await load_flow("main").run("x")).output == "[{'item': 'x', 'ok': True}]"
    project.flow(nodes + "- { id: c, tool: sure, args: { entries: m } }")
    assert "`[].output` may be absent" in faults()[0].message


def test_a_field_that_looks_misspelt_is_not_dropped(project):
    nodes = "- { id: f, tool: first, args: { line: input } }"
    project.flow(nodes, input="{ text: string, tag: [string] }")
    assert "`tag` would be dropped, and may be meant as `tags`" in faults()[0].message


async def test_fields_that_no_flow_type_expresses_reach_a_tool_whole(project):
    project.flow("- { id: r, agent: a, output: Odd }\n- { id: o, tool: odd, args: { it: r } }")
    tree = {"name": "a", "children": [{"name": "b"}]}
    answer = call("submit", word=None, either="null", pair=[1, "x"], tree=tree, prices={"a": LONG})
    assert (await load_flow("main").run("x", model=ScriptedModel([answer]))).output == (
        "Odd(word=None, either='null', pair=(1, 'x'), tree=Tree(name='a', children=[Tree(name='b', "
        f"children=[])]), prices={{'a': Decimal('{LONG}')}})"
    )


def test_a_dry_runs_answer_may_leave_out_what_its_class_fills_in(project):
    project.flow(READ)
    output = load_flow("main").dry_run(script={"read": {"total": 5}}).output
    assert output == {"total": "5", "currency": "EUR", "lines": [], "extras": {}, "count": 1}


async def test_a_resume_says_that_a_class_has_changed(project):
    project.flow("- { id: q, ask: Go? }", input="Doubled")
    run = await load_flow("main").run({"n": 1}, ask="park")
    project.tools(CLASSES.replace("2 * n", "30 * n"))
    assert "Doubled" in " ".join((await runtime.answer(run.id, "yes")).notes)


DOUBLING = ", ".join(f"T{n + 1}: {{ a: T{n}, b: T{n} }}" for n in range(30))


@pytest.mark.parametrize(
    ("output", "types", "code", "words"),
    [
        ("Invoise", "{}", "schema-invalid", "did you mean Invoice"),
        ("Totl", "{ Total: decimal }", "schema-invalid", "did you mean Total"),
        ("Unheard", "{}", "schema-invalid", "as a class in tools/"),
        ("Plain", "{}", "schema-invalid", "a pydantic model"),
        ("Hidden", "{}", "schema-invalid", "would lose `n`"),
        ("Login", "{}", "schema-invalid", "would lose `keys`"),
        ("Upload", "{}", "schema-invalid", "has a path"),
        ("{ it: Invoice | null }", "{}", "schema-invalid", "it?: Invoice"),
        ("{ it: [file] }", "{}", "schema-invalid", "cannot answer with a file"),
        ("A", "{ A: { b: B }, B: [A] }", "schema-invalid", "A → B → A"),
        ("A", "{ A: strng }", "schema-invalid", "did you mean string"),
        ("string", "{ date: string }", "schema-invalid", "cannot name a type"),
        ("string", "[A]", "key-type", "types by name"),
        ("T30", f"{{ T0: string, {DOUBLING} }}", "too-large", "100,000 parts"),
    ],
    ids=lambda text: text[:12],
)
def test_one_mistake_gives_one_fault(project, output, types, code, words):
    project.flow(f"- {{ id: x, agent: a, output: {output} }}", keys=f"types: {types}")
    [fault] = faults()
    assert (fault.code, words in fault.message) == (code, True), fault
