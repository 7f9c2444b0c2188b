"""Random flows, cut after every fact of their journal, resume to the same result.

`CUT_FLOWS=100 pytest tests/runtime/test_cuts.py` tries more of them.
"""

import asyncio
import json
import os
import random
from collections import Counter

import pytest

from rabbet import ScriptedModel, load_flow, resume
from rabbet.agent.facts import Replied, ToolEnded
from rabbet.models import Call, ModelError, UserMessage
from rabbet.runtime.perform.performer import LivePerformer
from rabbet.store import open_store
from rabbet.store.facts import VisitDone
from tests.support.random_flows import RandomFlow, random_answer, random_verdict

FLOWS = int(os.environ.get("CUT_FLOWS", "3"))
perform = LivePerformer.perform


def reply_to(request):
    """It depends on the whole conversation, so a resume that rebuilt one wrongly would differ."""
    rng = random.Random(repr(request.messages))
    offered = {tool.name for tool in request.tools}
    if rng.random() < 0.12:
        return ModelError("made to fail")
    if isinstance(request.messages[-1], UserMessage) and rng.random() < 0.4:
        return [Call("c1", "double", '{"n": 1}'), Call("c2", "double", '{"n": 2}')]
    if "verdict" in offered:
        return Call("c", "verdict", json.dumps(random_verdict(rng)))
    if "submit" in offered:
        return Call("c", "submit", json.dumps(random_answer(rng)))
    return f"text {rng.random()}"


def in_random_order(rng):
    async def delayed(self, visit):
        await asyncio.sleep(rng.random() / 200)
        return await perform(self, visit)

    return delayed


def in_order(keys):
    """Outcomes come as they first did, since another order is another, equally right run."""
    turns = {key: asyncio.Event() for key in keys}
    following = dict(zip([None, *keys], keys, strict=False))

    def release(after):
        if after in following:
            turns[following[after]].set()

    async def gated(self, visit):
        await turns.get(visit.key, asyncio.Event()).wait()
        outcome = await perform(self, visit)
        release(visit.key)
        return outcome

    release(None)
    return gated


def finished_calls(facts, keys):
    calls = (fact for fact in facts if isinstance(fact, Replied | ToolEnded) and fact.key in keys)
    return Counter((fact.key, type(fact)) for fact in calls)


async def interesting_run(project, monkeypatch, seed):
    for variant in range(100):
        rng = random.Random(f"{seed}/{variant}")
        text = RandomFlow(rng, catches=0.5, computes=seed % 2).write(project).read_text()
        if all(word in text for word in ('"verdict"', '"memory"', '"fail-fast": true')):
            monkeypatch.setattr(LivePerformer, "perform", in_random_order(rng))
            run = await load_flow("main").run(
                {"n": 3, "items": ["x"]}, model=ScriptedModel(reply_to)
            )
            facts = [entry.fact for entry in await open_store().read(run.id)]
            if 50 <= len(facts) <= 110:
                return run, facts
    raise AssertionError("no flow of the right size came up")


@pytest.mark.parametrize("seed", range(FLOWS))
async def test_a_run_cut_after_any_fact_resumes_to_the_same_result(project, monkeypatch, seed):
    for name in "ab":
        project.agent(name, "tools: [double]")
    whole, facts = await interesting_run(project, monkeypatch, seed)
    store = open_store()
    fed = [position for position, fact in enumerate(facts) if isinstance(fact, VisitDone)]
    keys = [facts[position].key for position in fed]
    # Once a failure has ended the run, a resume means to try again, and may well end otherwise.
    for cut in range(1, len(facts) if whole.ok else fed[-1] + 1):
        lease = await store.create(f"cut-{cut}.", facts[0])
        await store.append(lease.run, facts[1:cut], lease)
        await store.release(lease)
        to_come = [facts[position].key for position in fed if position >= cut]
        monkeypatch.setattr(LivePerformer, "perform", in_order(to_come))
        model = ScriptedModel(reply_to)
        run = await resume(lease.run, model=model, in_doubt="retry")

        assert (run.output, run.error, run.path) == (whole.output, whole.error, whole.path)
        after = [entry.fact for entry in await store.read(run.id)]
        assert finished_calls(after, keys) == finished_calls(facts, keys)
        replies = [each for each in model.requests if not isinstance(reply_to(each), ModelError)]
        assert len(replies) == sum(isinstance(f, Replied) and f.key in keys for f in facts[cut:])
