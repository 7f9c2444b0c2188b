"""What `rabbet check` passes never fails on a type, and a run's model is every agent's."""

import pytest

from rabbet import Agent, load_flow, step, workflow
from rabbet.flow.faults import FlowFaults
from rabbet.models import ScriptedModel, call

TYPES = """
from datetime import date, datetime
from decimal import Decimal
from typing import Iterator, NamedTuple
from pydantic import BaseModel, Field, computed_field, field_serializer

class Invoice(BaseModel):
    total: Decimal
    due: date | None = None

    @computed_field
    def tax(self) -> Decimal:
        return self.total / 4

class Order(BaseModel):
    count: int

    @computed_field
    def twice(self) -> int:
        return 2 * self.count

class Rush(Order):
    fee: int = 1

class Renamed(BaseModel):
    count: int = Field(serialization_alias="Count")
    token: str = Field("", exclude=True)

class Stamped(BaseModel):
    at: date

    @field_serializer("at")
    def number(self, at):
        return at.year

class Limit(BaseModel):
    most: int | None = 5
    tags: list[str] | None = Field(default_factory=list)

class Priced(Limit):
    fee: Decimal = Decimal(1)

class Pair(NamedTuple):
    left: int
    right: str

@tool
def extract() -> {returns}:
    with open("calls", "a") as calls:
        calls.write("x")
    return {value}

@tool
def book(it: {takes}) -> bool:
    return it == {value}
"""
FIRST = "- { id: first, tool: extract, retry: 2 }"
BOTH = FIRST + "\n- { id: second, tool: book, args: { it: first.output } }"


@pytest.mark.parametrize(
    ("returns", "value", "output"),
    [
        ("Order", "Order(count=2)", {"count": 2, "twice": 4}),
        ("Order", "Rush(count=2)", {"count": 2, "twice": 4}),
        ("Renamed", "Renamed(count=2)", {"Count": 2}),
        ("Stamped", "Stamped(at=date(2031, 1, 1))", {"at": 2031}),
        ("Iterator[int]", "iter([1])", [1]),
    ],
)
async def test_a_node_succeeds_once_however_its_model_is_written(project, returns, value, output):
    project.tools(TYPES.format(returns=returns, value=value, takes="int"))
    project.flow(FIRST)
    run = await load_flow("main").run("x")
    assert (run.output, project.read("calls")) == (output, "x")


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("Invoice", "Invoice(total=Decimal('12345678901234567.89'))"),
        ("list[Invoice]", "[Invoice(total=1, due=date(2031, 1, 31))]"),
        ("Invoice | None", "None"),
        ("Order", "Order(count=2)"),
        ("Order | None", "Order(count=2)"),
        ("Limit", "Limit(most=None, tags=None)"),
        ("list[Limit]", "[Limit(), Limit(most=None)]"),
        ("Priced", "Priced(most=None)"),
        ("Decimal", "Decimal('1.10')"),
        ("date | None", "None"),
        ("str | None", "None"),
        ("str | None", "'[1]'"),
        ("list[str] | str", "['null']"),
        ("list[str | None]", "['null', None]"),
        ("dict[str, int]", "{'a': 1}"),
        ("dict", "{'a': [1]}"),
        ("tuple[int, str]", "(1, 'a')"),
        ("Pair", "Pair(1, 'a')"),
        ("set[int]", "{1, 2}"),
    ],
)
async def test_one_tool_feeds_another(project, type, value):
    project.tools(TYPES.format(returns=type, value=value, takes=type))
    project.flow(BOTH)
    run = await load_flow("main").run("x")
    assert run.output is True, run.error


async def test_a_text_that_says_null_stays_a_text(project):
    project.tools(TYPES.format(returns="str", value="'null'", takes="str | None"))
    project.flow(BOTH)
    assert (await load_flow("main").run("x")).output is True


@pytest.mark.parametrize(
    ("returns", "takes"),
    [
        ("str", "Invoice"),
        ("Order", "Invoice"),
        ("dict", "Invoice"),
        ("Invoice | None", "Invoice"),
        ("Invoice", "date"),
        ("Invoice", "Decimal"),
        ("list[str]", "dict[str, int]"),
        ("dict[str, str]", "dict[str, int]"),
        ("float", "int | None"),
    ],
)
def test_what_would_fail_on_a_type_is_refused(project, returns, takes):
    project.tools(TYPES.format(returns=returns, value="None", takes=takes))
    project.flow(BOTH)
    with pytest.raises(FlowFaults, match="pass a value of that type"):
        load_flow("main")


@pytest.mark.parametrize("way", ["prompt_sync", "run_sync"])
async def test_a_flows_model_reaches_an_agent_that_a_tool_runs(project, way):
    project.tools(f"""
        from rabbet import Agent
        inner = Agent("inner", model="openai/never-called")
        @tool
        def consult() -> str:
            return inner.{way}("Go").output
    """)
    project.flow("- { id: first, tool: consult }")
    assert (await load_flow("main").run("x", model=ScriptedModel(["Mine."]))).output == "Mine."


async def test_a_workflows_model_reaches_steps_and_delegates_and_an_agents_does_not(project):
    inner = Agent("inner", model=ScriptedModel(["Its own."]))
    outer = Agent("outer", tools=[inner])

    async def consult() -> str:
        return (await inner.prompt("Go")).output

    @workflow
    async def both() -> list[str]:
        return [await step(consult), (await outer.prompt("Go")).messages[2].text]

    script = [call("inner", task="Go"), "Second.", "Done."]
    assert (await both.run(model=ScriptedModel(["First.", *script]))).output == [
        "First.",
        "Second.",
    ]
    assert (await outer.run("Go", model=ScriptedModel(script))).output == "Second."
