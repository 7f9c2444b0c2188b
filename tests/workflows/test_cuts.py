"""Random workflows, cut after every fact of their journal, resume to the same result.

`CUT_WORKFLOWS=200 pytest tests/workflows/test_cuts.py` tries more of them.
"""

import asyncio
import os
import random

import pytest
from msgspec.structs import replace

from rabbet import Context, resume, step, tool, workflow
from rabbet.durable.facts import ToolEnded, VisitDone
from rabbet.runtime.workflows.performer import WorkflowPerformer
from rabbet.store import open_store
from tests.support.journals import facts_of
from tests.support.random_workflows import Interpreter, random_program

WORKFLOWS = int(os.environ.get("CUT_WORKFLOWS", "8"))
perform = WorkflowPerformer.perform


def workflow_of(program, made):
    def work(name: str, n: int, context: Context) -> str:
        """Its result is that of no other call, so two equal calls cannot swap unseen."""
        made.append(key := context.idempotency_key.partition(":")[2])
        if name == "fail":
            raise ValueError(key)
        return key

    @tool(idempotent=True)
    async def look(name: str, n: int, context: Context) -> str:
        """Look."""
        return work(name, n, context)

    async def change(name: str, n: int, context: Context) -> str:
        return work(name, n, context)

    @workflow
    async def main():
        interpreter = Interpreter(lambda name, n: step(change if n % 2 else look, name, n))
        return [await interpreter.caught(program), interpreter.shared]

    return main


def in_random_order(rng):
    async def delayed(self, visit):
        await asyncio.sleep(rng.random() / 200)
        return await perform(self, visit)

    return delayed


def as_before(outcomes):
    """Outcomes come in their first order and at their first times. Others are other runs."""
    times = {fact.key: fact.outcome.data["at"] for fact in outcomes}
    turns = {key: asyncio.Event() for key in times}
    following = dict(zip([None, *times], turns.values(), strict=False))

    async def gated(self, visit):
        await turns.get(visit.key, asyncio.Event()).wait()
        outcome = await perform(self, visit)
        following.get(visit.key, asyncio.Event()).set()
        return replace(outcome, data=outcome.data | {"at": times[visit.key]})

    following.get(None, asyncio.Event()).set()
    return gated


@pytest.mark.parametrize("seed", range(WORKFLOWS))
async def test_a_workflow_cut_after_any_fact_resumes_to_the_same_result(monkeypatch, made, seed):
    rng, store = random.Random(seed), open_store()
    main = workflow_of(random_program(rng), made)
    monkeypatch.setattr(WorkflowPerformer, "perform", in_random_order(rng))
    whole = await main.run(run_id="whole")
    if whole.status == "waiting":  # It has repeated a call that it had cancelled.
        whole = await resume(whole.id, in_doubt="retry")
    assert whole.ok, whole.error
    facts = await facts_of(store, whole.id)
    for cut in range(1, len(facts)):
        lease = await store.create(f"cut-{cut}.", facts[0])
        await store.append(lease.run, facts[1:cut], lease)
        await store.release(lease)
        to_come = [fact for fact in facts[cut:] if isinstance(fact, VisitDone)]
        monkeypatch.setattr(WorkflowPerformer, "perform", as_before(to_come))
        made.clear()
        run = await resume(lease.run, program=main, in_doubt="retry")

        assert (run.status, run.output) == ("done", whole.output), cut
        finished = {fact.key for fact in facts[:cut] if isinstance(fact, ToolEnded | VisitDone)}
        assert not finished & set(made)
        assert len(made) == len(set(made))
