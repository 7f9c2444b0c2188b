"""The events of real runs: their JSON shapes, and one ending however a run ends."""

import json

import pytest

from rabbet import Agent, AgentError, observers, tool
from rabbet.events import EvalCompleted, Failure, FlowEnded, Tokens, VisitEnded
from rabbet.models.model import ModelError
from tests.support.playback import Playback, cancel_in_a_tool

EVERY = {"kind", "runId", "parentId", "visit", "time"}
AGENT = EVERY | {"agentName", "model", "provider", "streaming", "conversationId"}
SO_FAR = {"tokens", "cost", "duration"}
ENDED = AGENT | SO_FAR | {"input", "output", "steps", "finishReason", "failoverAttempts"}


def double(n: int) -> int:
    return 2 * n


def clerk(last="four", tools=(double,)):
    return Agent("clerk", model=Playback([("double", {"n": 2})], last), tools=tools)


@pytest.fixture
def heard():
    events = []
    observers.subscribe(events.append)
    return events


def the_ending(events):
    [ending] = [event for event in events if event.kind in ("agent.completed", "agent.failed")]
    assert ending is events[-1]
    return ending


async def test_the_shapes_of_a_run(heard):
    await clerk().prompt("twice two", run_id="r1", conversation="c-17")
    started, first, second, completed = json.loads(json.dumps([e.to_dict() for e in heard]))

    assert started.keys() == AGENT | {"input"}
    assert first.keys() == second.keys() == AGENT | SO_FAR | {"iteration", "step"}
    assert completed.keys() == ENDED
    assert completed["steps"] == [first["step"], second["step"]]
    call = {"id": "c00", "name": "double", "args": {"n": 2}, "result": 4, "needsApproval": False}
    assert first["step"] == {
        "iteration": 1,
        "model": "test/model",
        "tokens": {"prompt": 10, "completion": 5, "total": 15, "cached": 4, "reasoning": 2},
        "finishReason": "tool_calls",
        "toolCalls": [{**call, "duration": heard[1].step.tool_calls[0].duration}],
        "cost": None,
    }
    assert (second["tokens"]["total"], second["step"]["tokens"]["total"]) == (30, 15)
    assert first["duration"] <= second["duration"] <= completed["duration"]
    expected = {"kind": "agent.completed", "runId": "r1", "parentId": None, "cost": None}
    expected |= {"input": "twice two", "output": "four", "conversationId": "c-17"}
    assert expected.items() <= completed.items()


async def test_events_are_frozen(heard):
    await clerk().prompt("go")
    step = heard[1].step
    for record, name in [(heard[1], "cost"), (step, "cost"), (step.tool_calls[0], "result")]:
        with pytest.raises(AttributeError, match="immutable"):
            setattr(record, name, 1)


def test_optional_keys_are_left_out_only_when_absent():
    case = {"run_id": "r", "suite": "s", "case": "c", "status": "failed", "pass_": False}
    case |= {"tokens": 3, "cost": 0.0, "duration": 1.0}
    keys = EVERY | SO_FAR | {"suite", "case", "status", "pass"}
    assert EvalCompleted(**case).to_dict().keys() == keys
    full = EvalCompleted(**case, score=0.0, reason="", errored=True, cost_partial=True)
    assert full.to_dict().keys() == keys | {"score", "reason", "errored", "costPartial"}

    flow = FlowEnded(
        run_id="r", flow="f", status="done", ok=True, tokens=Tokens(), cost=None, duration=1.0
    )
    assert flow.to_dict().keys() == EVERY | SO_FAR | {"flow", "status", "ok"}
    error = Failure("timeout", "slow")
    visit = VisitEnded(run_id="r", node_kind="agent", ok=False, error=error, duration=1.0).to_dict()
    assert visit.keys() == EVERY | {"nodeKind", "ok", "error", "duration"}
    assert visit["error"] == {"kind": "timeout", "message": "slow"}


async def test_an_observer_that_raises_is_logged_and_harms_nothing(caplog):
    def faulty(event):
        if event.kind == "agent.step.completed" and event.step.tool_calls:
            raise RuntimeError("my bug")

    others = []
    observers.subscribe(faulty)
    observers.subscribe(others.append)
    assert (await clerk().prompt("go")).text == "four"
    assert len(others) == 4
    assert [str(record.exc_info[1]) for record in caplog.records] == ["my bug"]


async def test_a_tool_that_raises_and_calls_that_never_run_are_all_listed(heard):
    def broken() -> int:
        raise OSError("disk")

    model = Playback([("broken", {}), ("absent", {}), ("double", {"n": 1})], "sorry")
    await Agent("a", model=model, tools=[broken, tool(needs_approval=True)(double)]).prompt("go")
    ending = the_ending(heard)
    assert (ending.kind, ending.tokens.total) == ("agent.completed", 30)
    calls = ending.steps[0].tool_calls
    assert [(c.name, c.is_error, bool(c.started), c.needs_approval) for c in calls] == [
        ("broken", True, True, False),
        ("absent", True, False, False),
        ("double", True, False, True),
    ]


async def test_a_failed_run_ends_once_with_its_usage(heard):
    with pytest.raises(AgentError):
        await clerk(ModelError("down")).prompt("go")
    failed = the_ending(heard).to_dict()
    assert failed.keys() == ENDED | {"error"}
    assert (failed["tokens"]["total"], len(failed["steps"])) == (15, 1)
    assert "down" in failed["error"]


async def test_a_cancelled_run_ends_once_with_its_usage(heard):
    await cancel_in_a_tool(lambda hang: Agent("a", model=Playback([("hang", {})]), tools=[hang]))
    ending = the_ending(heard)
    assert (ending.error_kind, ending.tokens.total) == ("cancelled", 15)
    assert ending.steps[0].tool_calls[0].name == "hang"


async def test_an_abandoned_stream_ends_once_with_its_usage(heard):
    stream = clerk().stream("go")
    while (await anext(stream)).kind != "text":
        pass
    await stream.aclose()
    ending = the_ending(heard)
    assert (ending.error_kind, ending.tokens.total, ending.streaming) == ("cancelled", 15, True)


async def test_a_runs_observer_hears_its_delegates_and_is_then_dropped():
    boss = Agent("boss", model=Playback([("clerk", {"task": "go"})], "done"), tools=[clerk()])
    events = []
    await boss.prompt("go", observer=events.append, run_id="top")
    assert {(e.agent_name, e.parent_id) for e in events} == {("boss", None), ("clerk", "top")}
    assert events[-1].tokens.total == 60
    assert not observers.hears(["top"])
