"""A parked workflow's code is edited at random. Its resume is right, or is refused.

`EDITED_WORKFLOWS=2000 pytest tests/workflows/test_edits.py` tries more of them.
"""

import asyncio
import os
import random
from collections import Counter

import pytest

from rabbet import Diverged, ask, resume, step, tool, workflow
from rabbet.store import open_store
from tests.support.random_workflows import Interpreter, edited, random_program

PROGRAMS = int(os.environ.get("EDITED_WORKFLOWS", "120"))


def result_of(name, n):
    if name == "fail":
        raise ValueError(n)
    return f"{name} {n}"


def workflow_of(program, made, got, rng):
    @tool(idempotent=True)
    async def work(name: str, n: int) -> tuple[str, int]:
        """Its second result tells this call from any equal one."""
        await asyncio.sleep(rng.random() / 500)
        made.append((name, n))
        return result_of(name, n), len(made)

    async def call(name, n):
        if name == "ask":
            return await ask("Go on?", bool)
        result, serial = await step(work, name, n)
        got.append(((name, n), result, serial))
        return result

    @workflow
    async def main():
        got.clear()
        return await Interpreter(call).run(program)

    return main


async def plainly(program):
    """The result and the calls of the program as plain asyncio, with no Rabbet."""
    calls = []

    async def call(name, n):
        if name == "ask":
            return True
        calls.append((name, n))
        return result_of(name, n)

    return await Interpreter(call).run(program), Counter(calls)


def around_a_question(parts):
    """Each part is in a `gather`, which catches its errors."""
    return "sequence", [("gather", parts[:1]), ("ask", 0), ("gather", parts[1:])]


@pytest.mark.parametrize("races", [False, True])
async def test_a_resume_after_an_edit_is_right_or_diverged(races):
    endings = Counter()
    for seed in range(PROGRAMS // 2):
        rng, made, got = random.Random(f"{seed} {races}"), [], []
        halves = [("gather", [random_program(rng, 2, races=races)]) for _ in range(2)]
        parked = await workflow_of(around_a_question(halves), made, got, rng).run(ask="park")
        await open_store().answer(parked.id, parked.waiting[0].id, True)
        program = around_a_question(edited(("sequence", halves), rng, races=races)[1])
        made_before = list(made)
        try:
            run = await resume(parked.id, program=workflow_of(program, made, got, rng))
        except Diverged:
            assert made == made_before, seed
            endings["diverged"] += 1
            continue
        endings["resumed"] += 1
        assert run.ok, (seed, run.error)
        assert all(made[n - 1] == call and text == result_of(*call) for call, text, n in got), seed
        assert len({serial for *_, serial in got}) == len(got), seed
        if not races:
            assert (run.output, Counter(made)) == await plainly(program), seed
    print(dict(endings))
    assert min(endings["diverged"], endings["resumed"]) >= PROGRAMS // 20
