"""The users' code: tools with side effects, which fail, hang and misbehave as real ones do."""

import asyncio

from rabbet import Agent, Context, OutcomeUnknown, step, tool, workflow
from tests.simulation.model import BillingModel
from tests.simulation.plans import CENTS
from tests.simulation.world import TIME_LIMIT, World

IDEMPOTENT = ("look", "reserve")
NEED_APPROVAL = ("refund", "reserve")


class NotAnException(BaseException):
    pass


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("it has no words")


ODD_ERRORS = (
    Unprintable,
    asyncio.CancelledError,
    SystemExit,
    NotAnException,
    StopAsyncIteration,
    TimeoutError,
    lambda text: BaseExceptionGroup(text, [NotAnException(), ValueError()]),
)


async def act(label: str, cents: int, context: Context[World]) -> str:
    world = context.deps
    world.note("call", label, key=context.idempotency_key, cents=cents)
    mishap = world.mishap("declined", "odd error", "reply lost", "hangs", "hangs")
    await world.take_time()
    if mishap in ("declined", "odd error"):
        world.note("declined", label, key=context.idempotency_key)
        world.note("fault", label, what=f"tool: {mishap}")
        error = ValueError if mishap == "declined" else world.rng.choice(ODD_ERRORS)
        raise error(f"{label} was declined")
    world.note("effect", label)
    await (world.hang(label) if mishap == "hangs" else world.take_time())
    if mishap == "reply lost":
        world.note("fault", label, what="tool: outcome unknown")
        raise OutcomeUnknown(f"{label} got no reply")
    world.note("returned", label)
    return receipt(label)


def receipt(label):
    return f"{label} took effect"


@tool(timeout=TIME_LIMIT)
async def pay(label: str, cents: int, context: Context) -> str:
    """Pay."""
    return await act(label, cents, context)


@tool(needs_approval=True, timeout=TIME_LIMIT)
async def refund(label: str, cents: int, context: Context) -> str:
    """Refund."""
    return await act(label, cents, context)


@tool(idempotent=True, timeout=TIME_LIMIT)
async def look(label: str, cents: int, context: Context) -> str:
    """Look up a balance."""
    return await act(label, cents, context)


@tool(idempotent=True, needs_approval=lambda cents: cents > 0)
async def reserve(label: str, cents: int, context: Context) -> str:
    """Set the sum that is reserved."""
    return await act(label, cents, context)


async def delegate(turn: str, world: World) -> str:
    return (await DELEGATE.prompt(turn, model=BillingModel(world), deps=world)).output


@tool
async def delegate_and_catch(label: str, cents: int, context: Context) -> str:
    """Run an agent, and catch whatever it raises."""
    world = context.deps
    try:
        return await delegate(world.plan.calls[label].turns[0], world)
    except asyncio.CancelledError:
        raise
    except BaseException as error:
        if not isinstance(error, Exception):
            world.note("fault", label, what="tool: catches a park or a stop")
        return f"caught {error!r}"


@tool
async def delegate_in_a_group(label: str, cents: int, context: Context) -> str:
    """Run two agents at once."""
    world = context.deps
    try:
        async with asyncio.TaskGroup() as group:
            for turn in world.plan.calls[label].turns:
                group.create_task(delegate(turn, world))
    except Exception as error:
        return f"caught {error!r}"
    except BaseExceptionGroup:
        world.note("fault", label, what="tool: a park or a stop in a TaskGroup")
        raise
    return "both have ended"


@workflow
async def errand(calls: list[tuple[str, str]]) -> list[str]:
    made = (step(TOOLS[name], label, CENTS) for name, label in calls)
    return list(map(repr, await asyncio.gather(*made, return_exceptions=True)))


@tool
async def delegate_to_a_workflow(label: str, cents: int, context: Context) -> str:
    """Make the first calls of a turn as the steps of a workflow."""
    plan = context.deps.plan
    calls = plan.turns[plan.calls[label].turns[0]].rounds[0]
    try:
        return str(await errand([(each.tool, each.label) for each in calls]))
    except Exception as error:
        return f"caught {error!r}"


TOOLS = {
    each.name: each
    for each in (
        pay,
        refund,
        look,
        reserve,
        delegate_and_catch,
        delegate_in_a_group,
        delegate_to_a_workflow,
    )
}
DELEGATE = Agent("delegate", tools=[pay, refund, look, reserve])
