"""A flow that passes its checks meets no missing name or wrong type, and keeps to its plan."""

import random
from collections import Counter

import pytest

from rabbet import FlowFaults, load_flow
from rabbet.flow.check import check_snapshot
from rabbet.flow.walk import Entered, Failed, Left, Ok, Walk
from rabbet.flow.walk.visits import AgentVisit, ToolVisit
from rabbet.values import mismatch
from tests.support.random_flows import RandomFlow, random_answer, random_verdict


def outcome_for(visit, rng, failing):
    if isinstance(visit, ToolVisit):
        assert type(visit.args["n"]) is int
        return Ok(visit.args["n"] * 2)
    if rng.random() < failing:
        return Failed(rng.choice(["provider", "schema", "timeout"]), "made to fail")
    if visit.ledger is not None:
        return Ok(random_verdict(rng))
    return Ok(random_answer(rng) if visit.output else "some text")


def walk_through(flow, rng, failing):
    """How each node ended. With nothing failing, every address but `previous` has a value."""
    walk = Walk(flow.checked, {"n": 3, "items": ["x", "y"]}, pass_unconverged=not failing)
    nodes, kinds, turns = {}, Counter(), 0
    while True:
        for change in walk.take_changes():
            if isinstance(change, Entered):
                nodes[change.path] = change.node
            elif isinstance(change, Left):
                kinds[change.ending.error.kind if change.ending.error else "ok"] += 1
                if change.node.type and change.ending.output is not None:
                    assert mismatch(change.ending.output, change.node.type) is None
            elif isinstance(change, AgentVisit):
                turns += 1
                for read in () if failing else nodes[change.path].reads:
                    assert f"## {read.text}\n" in change.prompt or "previous" in read.path
        if walk.result:
            break
        visit = rng.choice(list(walk.pending.values()))
        walk.feed(visit.key, outcome_for(visit, rng, failing))
    assert turns <= flow.plan().turns
    return kinds


@pytest.mark.parametrize(("computes", "flows"), [(False, 90), (True, 70)])
def test_a_checked_flow_is_sound(project, computes, flows):
    verdicts, kinds = Counter(), Counter()
    for seed in range(flows):
        rng = random.Random(seed)
        careless = 0.06 * (seed % 2)
        file = RandomFlow(rng, careless=careless, computes=computes).write(project)
        try:
            flow = load_flow(file)
        except FlowFaults:
            assert careless, file.read_text()
            verdicts["refused"] += 1
            continue
        verdicts["passed"] += 1
        assert set(walk_through(flow, rng, failing=0)) == {"ok"}, file.read_text()
        assert check_snapshot(flow.snapshot) == flow.checked
        for _ in range(8):
            kinds += walk_through(flow, rng, failing=0.2)
    assert verdicts["refused"] > flows / 10 and verdicts["passed"] > flows / 2
    assert {"cancelled", "child", "condition", "unconverged"} <= set(kinds)
