"""Results come back as their annotated types, and exceptions as their own classes."""

import enum
import io
import json
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TypedDict
from zoneinfo import ZoneInfo

import msgspec
import pytest
from pydantic import BaseModel, Field

from rabbet import Agent, Refused, answer, resume, step, workflow
from rabbet.tools import OutcomeUnknown
from tests.workflows.test_control_flow import replayed


class Colour(enum.Enum):
    RED = "red"


class Invoice(BaseModel):
    total: Decimal = Field(alias="sum")
    due: date


class Receipt(Invoice):
    paid: bool


@dataclass
class Line:
    colour: Colour
    sizes: tuple[int, ...]


class Pair(NamedTuple):
    left: int
    right: str


class Row(TypedDict):
    at: datetime


class Point(msgspec.Struct):
    x: int


class Declined(Exception):
    def __init__(self, code, *, bank):
        super().__init__(f"{bank} said {code}")
        self.code, self.bank = code, bank


INVOICE = Invoice(sum=Decimal("10.10"), due=date(2027, 1, 2))
VALUES = [
    (INVOICE, Invoice),
    ([Line(Colour.RED, (1, 2))], list[Line]),
    (Pair(1, "a"), Pair),
    ({"at": datetime(2027, 1, 2, tzinfo=UTC)}, Row),
    (Point(1), Point),
    ({1: {2, 3}}, dict[int, set[int]]),
    (uuid.UUID(int=7), uuid.UUID),
    (Path("a/b"), Path),
    (b"\xff\x00", bytes),
    (2**70, int),
    (None, Invoice | None),
    (INVOICE, Any),
    ({"total": Decimal("1.10"), "on": date(2027, 1, 2)}, dict[str, Any]),
    (Receipt(sum=Decimal(1), due=date(2027, 1, 2), paid=True), Invoice),
    ([INVOICE, {"on": date(2027, 1, 2)}], Any),
    ((1, "a"), Any),
    ({"$type": "builtins:int", "value": 1}, Any),
    ({"a": [1, None, 2.5]}, Any),
]


@pytest.mark.parametrize("value, annotation", VALUES)
async def test_a_value_goes_into_a_step_and_comes_back(value, annotation):
    def same(given: annotation) -> annotation:
        assert given == value
        return given

    got = await replayed(lambda: step(same, value), [])
    assert (got, type(got)) == (value, type(value))


@pytest.mark.parametrize("value, annotation", VALUES)
async def test_a_value_is_a_runs_input_and_output(value, annotation):
    @workflow
    async def main(given: annotation) -> annotation:
        assert given == value
        return given

    run = await main.run(value)
    assert (run.error, run.output, type(run.output)) == (None, value, type(value))


@pytest.mark.parametrize(
    "error",
    [
        Declined(51, bank="First"),
        KeyError("k"),
        FileNotFoundError(2, "No such file", "a.txt"),
        json.JSONDecodeError("Expecting value", "x", 0),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        ExceptionGroup("two", [ValueError("a"), KeyError("b")]),
        TimeoutError(),
    ],
    ids=lambda error: type(error).__name__,
)
async def test_an_exception_comes_back_as_its_own_class(error):
    def fail() -> None:
        raise error

    async def body():
        try:
            await step(fail)
        except Exception as caught:
            own = {name: value for name, value in vars(caught).items() if "rabbet" not in name}
            return type(caught), str(caught), own, getattr(caught, "errno", None)

    wanted = type(error), str(error), vars(error), getattr(error, "errno", None)
    assert await replayed(body, []) == wanted


async def test_a_validation_error_can_be_caught_by_its_class():
    from pydantic import ValidationError

    def parse() -> Invoice:
        return Invoice.model_validate({})

    async def body():
        try:
            await step(parse)
        except ValidationError as error:
            return error.error_count(), error.errors()[0]["loc"]

    assert await replayed(body, []) == (2, ("sum",))


async def test_an_input_that_does_not_fit_is_refused_before_anything_is_stored():
    @workflow
    async def main(n: int) -> int:
        return n

    with pytest.raises(ValueError, match="the argument `n` of main"):
        await main.run("seven")


class Patch(BaseModel):
    name: str | None = None
    at: datetime | None = None


@pytest.mark.parametrize("annotation", [list[Patch], Any])
async def test_unset_fields_and_time_zones_are_kept(annotation):
    def same(given: annotation) -> annotation:
        return given

    @workflow
    async def main(given: annotation):
        [patch] = await step(same, given)
        return [*patch.model_dump(exclude_unset=True), patch.at.tzinfo.key]

    at = datetime(2027, 3, 27, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    assert (await main.run([Patch(at=at)])).output == ["at", "Europe/Berlin"]


async def test_none_is_not_taken_for_an_argument_that_is_left_out():
    @workflow
    async def main(limit: int | None = 3):
        return [limit]

    assert [(await main.run(None)).output, (await main.run()).output] == [[None], [3]]


class ApiError(Exception):
    def __init__(self, response):
        self.response = response

    def __str__(self):
        return f"status {self.response.closed}"


@dataclass(frozen=True, slots=True)
class Frozen(Exception):
    code: int


@pytest.mark.parametrize("error", [ApiError(io.StringIO()), ApiError(None), Frozen(51)])
async def test_an_awkward_exception_can_still_be_caught(error):
    def fail() -> None:
        raise error

    async def body():
        try:
            await step(fail)
        except type(error) as caught:
            return getattr(caught, "code", None), bool(str(caught))

    assert await replayed(body, []) == (getattr(error, "code", None), True)


class Statement(BaseModel):
    due: date
    sent: datetime
    total: Decimal


@pytest.mark.parametrize("kind", [Statement, list[Statement], date, Decimal])
def test_a_dry_run_makes_up_dates_and_decimals(kind):
    def fetch() -> kind:
        raise AssertionError("a dry run calls no step")

    @workflow
    async def fetching() -> list[str]:
        answered = await Agent("clerk", output=kind).prompt("Go.")
        return [type(each).__name__ for each in (await step(fetch), answered.output)]

    assert fetching.dry_run().output == [kind.__name__] * 2


async def test_a_result_that_a_person_gives_is_told_which_field_it_lacks():
    def pay() -> Statement:
        raise OutcomeUnknown("the connection broke")

    @workflow
    async def paying() -> Statement:
        return await step(pay)

    failed = await paying.run(ask="park")
    assert [wait.kind for wait in (await resume(failed.id, program=paying)).waiting] == ["doubt"]
    with pytest.raises(Refused, match=r"sent: it is missing.*total: it is missing"):
        await answer(failed.id, "done", result={"due": "2030-01-01"}, program=paying)
