"""Driving one program inside a visit of another: a flow in a workflow, or a workflow in a tool.

The inner program's visits are visits of the same run, whose paths begin with a prefix. So they
share its journal, its budget and its waits, and a resume goes on with them call by call.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from rabbet.durable.driver import Driver
from rabbet.durable.facts import Retried, VisitBegun, VisitDone
from rabbet.durable.halts import Stopped, Waiting, uninterrupted
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.program import Performer, RunContext
from rabbet.durable.walk import Ending, Walk


async def drive_nested(
    context: RunContext,
    visit: str,
    home: str,
    launch: Callable[[], Awaitable[Fact]],
    prepare: Callable[[list[Any]], tuple[Walk, Performer]],
) -> tuple[Ending, str]:
    """Give the inner program's ending and its prefix. Raises `Waiting` if it comes to wait.

    Args:
        context: The run's.
        visit: The key of the visit that is being performed.
        home: The key of the place where the inner program was first called. If that is in an
            earlier attempt than `visit`, the failure that ended that attempt is tried again.
        launch: Gives the inner program's first fact, if the journal has none.
        prepare: Gives its walk after some facts, and its performer.
    """
    log, place = context.log, VisitKey.parse(home)
    prefix = place.prefix
    if facts := await log.recall(prefix):
        under = await log.journal.read_under(log.run, prefix, [VisitBegun, VisitDone, Retried])
        facts = own_facts([facts[0], *(entry.fact for entry in under)], prefix)
    else:
        await log.write(facts := [replace(await launch(), key=prefix)])
    walk, performer = prepare(facts)
    is_retried = any(isinstance(fact, Retried) and fact.by == visit for fact in facts)
    origin = walk.result and walk.result.origin
    if origin and origin.keys and place.visit != visit and not is_retried:
        await log.write([retried := Retried(prefix, origin.keys, visit)])
        walk, performer = prepare([*facts, retried])
    driver = await drive_to_rest(context, walk, performer)
    if walk.result is None:
        raise Waiting(*driver.waits)
    if walk.result.origin and walk.result.origin.error.kind == "stopped":
        raise Stopped
    return walk.result, prefix


async def drive_to_rest(context: RunContext, walk: Walk, performer: Performer) -> Driver:
    """Drive a walk until it ends or only waits, under a lease that the caller holds."""
    log = context.log
    driver = Driver(walk, performer, log.write, log.signals, context.report.tell)
    try:
        with log.signals.waking(driver.wake):
            await driver.drive()
    finally:
        await uninterrupted(driver.cancel_all())
        walk.close()
    return driver


def own_facts(facts: list[Fact], prefix: str = "") -> list[Fact]:
    """Those of the program whose paths begin with `prefix`, and not of programs inside that one."""
    if not prefix:
        return [f for f in facts if ":" not in f.key or not VisitKey.parse(f.key).path.prefix]
    return [fact for fact in facts if VisitKey.parse(fact.key).path.prefix == prefix]
