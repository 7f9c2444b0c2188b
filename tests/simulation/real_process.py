"""The simulation's programs and person in a real process, for `tests/runtime/test_kills.py`."""

import asyncio
import json
import os
import random

import rabbet
from rabbet.store import UnknownRun, open_store
from tests.simulation.model import BillingModel
from tests.simulation.person import Person
from tests.simulation.world import World


def take_to_the_end(program, input, run_id, plan, ledger, name):
    """Start the run or go on with it, and answer it until it has ended, unless killed first."""
    world = World(plan, ledger, random.Random(f"{run_id}/{name}"), name, trouble=0.05, hangs=False)
    # The first line says whose lease is left, and so whether the last kill landed in mid-run.
    sql = "SELECT holder FROM leases WHERE run = ?"
    holders = open_store().writer.use(lambda db: db.execute(sql, (run_id,)))
    world.note("began", pid=os.getpid(), holders=[json.loads(row[0])["pid"] for row in holders])
    asyncio.run(_go_on(program, input, run_id, world))


async def _go_on(program, input, run_id, world):
    person = Person(run_id, world.ledger)
    options = {"deps": world, "model": BillingModel(world)}
    again = options if isinstance(program, rabbet.Flow) else options | {"program": program}
    try:
        run = await rabbet.resume(run_id, **again)
    except UnknownRun:
        run = await program.run(input, ask="park", run_id=run_id, **options)
    while run.status == "waiting":
        run = await rabbet.answer(run_id, **person.answer(run.waiting[0]), **again)
    world.note("ended", status=run.status, tokens=run.tokens.total)
