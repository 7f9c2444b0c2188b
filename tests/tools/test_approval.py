"""`needs_approval` as a function of a call's arguments."""

import copy
import functools
from datetime import date

import pytest
from pydantic import Field

from rabbet.models import ToolSpec
from rabbet.tools import Context, Tool, ToolError, as_tool, tool

CONTEXT = Context("deps", "run", "key", tags={"limit": "100"})


def refund(order: str, ctx: Context, cents: int = 500):
    return cents


async def slowly(cents):
    return cents > 100


def annotated(cents, run: Context[str], /):
    return cents > int(run.tags["limit"])


def scalar(amount: int): ...


@pytest.mark.parametrize(
    "predicate",
    [
        lambda cents: cents > 100,
        lambda order, cents: order == "17" and cents > 100,
        lambda **kw: kw.keys() == {"order", "cents"} and kw["cents"] > 100,
        lambda args: args["cents"] > 100,
        lambda a: "cents" in a and dict(a)["cents"] > 100,
        lambda args, context: args["cents"] > int(context.tags["limit"]),
        lambda ctx, cents: cents > int(ctx.tags["limit"]),
        lambda cents, most=100: cents > most,
        functools.partial(lambda most, cents: cents > most, 100),
        slowly,
        lambda cents: slowly(cents),
        annotated,
    ],
)
async def test_each_style(predicate, caplog):
    made = tool(refund, needs_approval=predicate)
    assert made.needs_approval is predicate
    calls = [{"cents": 100}, {"cents": 101.0}, {}, {"cents": None}]
    answers = [await made.requires_approval({"order": "17", **each}, CONTEXT) for each in calls]
    assert answers == [False, True, True, True]
    assert not caplog.records


async def test_it_sees_what_the_function_gets_and_cannot_change_it():
    seen = []

    def look(args):
        seen.append(copy.deepcopy(args))
        args["extra"].append(1)
        return False

    @tool(needs_approval=look)
    def book(day: date, extra, seats: int = Field(2), context: int = 3): ...

    args = {"day": "2026-01-02", "extra": []}
    assert not await book.requires_approval(args, CONTEXT)
    assert seen == [{"day": date(2026, 1, 2), "extra": [], "seats": 2, "context": 3}]
    assert args["extra"] == []
    assert not await tool(book, needs_approval=lambda context: context != 3).requires_approval(
        args, CONTEXT
    )


@pytest.mark.parametrize(
    "predicate",
    [
        lambda cent: cent > 100,
        lambda cent=0: 1,
        lambda a, b: 1,
        lambda cents, x: 1,
        lambda *a: 1,
        scalar,
    ],
)
def test_a_predicate_that_does_not_fit_is_refused(predicate):
    with pytest.raises(TypeError, match=r"needs_approval function of refund .*order, ctx, cents"):
        tool(refund, needs_approval=predicate)


@pytest.mark.parametrize(
    "predicate",
    [
        lambda cents: None,
        lambda cents: 1 / 0,
        lambda amount: amount > 100,
        lambda amount: amount == 500,
        lambda amount=0: amount > 100,
        lambda text: "7" in text,
        lambda dry: not dry,
    ],
)
async def test_no_clear_answer_means_yes(predicate, caplog):
    assert await tool(refund, needs_approval=predicate).requires_approval({"order": "7"}, CONTEXT)
    assert "a call of refund needs approval" in caplog.text


async def test_control_flow_passes_through_a_predicate():
    class Parked(BaseException): ...

    def park():
        raise Parked

    with pytest.raises(Parked):
        await tool(refund, needs_approval=park).requires_approval({"order": "7"}, CONTEXT)


@pytest.mark.parametrize("rule", [True, lambda cents: False])
async def test_bad_arguments_raise(rule):
    with pytest.raises(ToolError, match="Bad arguments for refund"):
        await tool(refund, needs_approval=rule).requires_approval({"order": 7}, CONTEXT)


async def test_bound_arguments_reach_the_predicate():
    class Shop:
        most = 100

        @tool(needs_approval=lambda self, cents: cents > self.most)
        def pay(self, cents: int, note: str = ""): ...

    for cents in (100, 101):
        for bound in (
            functools.partial(Shop().pay, cents),
            functools.partial(Shop().pay, cents=cents),
        ):
            assert await as_tool(bound).requires_approval({}, CONTEXT) == (cents > 100)

    @functools.wraps(Shop().pay)
    def fixed(note): ...

    assert as_tool(fixed).needs_approval is True


async def test_a_copy_and_a_tool_that_is_no_function():
    class Pay(Tool):
        spec = ToolSpec("pay", "", {"properties": {"cents": {"default": 500}}})

        async def call(self, args, context): ...

    plain = Pay()
    always, large = copy.copy(plain), copy.copy(plain)
    always.needs_approval, large.needs_approval = True, lambda cents: cents > 100
    answers = [await t.requires_approval({"cents": 1}, CONTEXT) for t in (plain, always, large)]
    assert answers == [False, True, False]
    assert await large.requires_approval({}, CONTEXT)
