from rabbet.agent.facts import AttemptLost, ToolEnded
from rabbet.events import Failure, Spend
from rabbet.flow.walk.visits import Failed, Ok
from rabbet.models.messages import Call
from rabbet.store.facts import (
    BlockEntered,
    Ended,
    NodeLeft,
    Options,
    Resumed,
    Reused,
    VisitBegun,
    VisitDone,
)
from tests.support.journals import done, parked, prompted, replied, whole_run

CODE = "deliver#2/work[1]/code"


def statuses(trace):
    return {path: visit.status for path, visit in trace.by_path.items()}


async def test_visits_nest_with_their_attempts_turns_and_delegates(store):
    first, second = f"{CODE}@1", f"{CODE}@2"
    facts = [
        BlockEntered("deliver", "loop"),
        BlockEntered("deliver#2/work", "map"),
        *(VisitBegun(f"{CODE}:diff@1", "diff"), done(f"{CODE}:diff@1", "")),
        *(VisitBegun(first, "agent"), prompted(first), AttemptLost(first, "503")),
        VisitDone(first, Failed("provider", "503")),
        *(VisitBegun(second, "agent", {"agent": "clerk"}), prompted(second, text="Again.")),
        replied(second, calls=(Call("c", "scout", '{"task": "look"}'),)),
        *(prompted(f"{second}>1.1", "scout"), replied(f"{second}>1.1", cost=1.0)),
        *(ToolEnded(second, 0, "found"), replied(second), done(second, "code")),
        *(VisitBegun("deliver#2/work:land@1", "land"), done("deliver#2/work:land@1")),
        *(NodeLeft("deliver#2/work", "map"), NodeLeft("deliver", "loop")),
        VisitBegun("delivered@1", "tool"),
        *(Reused("delivered@1", "old", "delivered@1", Spend()), done("delivered@1")),
    ]
    await whole_run(store, "r", *facts, ending=Ended("", "done", "the end"))
    trace = await store.trace("r")

    assert (trace.input, trace.output, trace.summary.status) == ("a ticket", "the end", "done")
    assert set(statuses(trace).values()) == {"done"}
    deliver, delivered = trace.visits
    [work] = deliver.children
    inside = [(visit.branch, visit.name) for visit in work.walk()]
    assert inside == [("#2", "work"), ("[1]", "code:diff"), ("[1]", "code"), ("", ":land")]
    assert (deliver.spend.usd, delivered.reused.run) == (1.5, "old")

    code = trace.by_path[CODE]
    assert [each.outcome for each in code.attempts] == [Failed("provider", "503"), Ok("code")]
    lost, turn = code.turns
    assert (lost.lost[0].reason, turn.prompts, code.error) == ("503", ["Again."], None)
    [call] = turn.steps[0].tool_calls
    assert (call.args, call.result, len(turn.steps)) == ({"task": "look"}, "found", 2)
    assert [(each.agent, each.called_by) for each in turn.delegates] == [("scout", (1, 1))]


async def test_visits_without_an_end_say_what_became_of_them(store):
    facts = [
        *(BlockEntered("m", "map"), VisitBegun("m[1]/a@1", "tool"), VisitBegun("m[2]/a@1", "tool")),
        VisitDone("m[1]/a@1", Failed("timeout", "slow")),
        NodeLeft("m[1]/a", "tool", Failure("timeout", "slow")),
        NodeLeft("m", "map", Failure("child", "m[1]/a failed")),
        *(VisitBegun("default@1", "ask"), VisitDone("default@1", Failed("nobody", "nobody"))),
        *(BlockEntered("p", "parallel"), VisitBegun("p/left/q@1", "ask"), parked("p/left/q@1")),
        VisitBegun("p/right/t@1", "tool"),
    ]
    await whole_run(store, "r", *facts, ending=None)

    assert statuses(await store.trace("r")) == {
        "m": "failed",
        "m[1]/a": "failed",
        "m[2]/a": "cancelled",
        "default": "done",
        "p": "waiting",
        "p/left/q": "waiting",
        "p/right/t": "interrupted",
    }
    await store.answer("r", "p/left/q@1", True)
    assert (await store.trace("r")).by_path["p/left/q"].answers == {"p/left/q@1": True}


async def test_after_a_resume_the_latest_wins_and_the_turn_goes_on(store):
    begin = [BlockEntered("m", "map"), VisitBegun("m[1]/a@1", "agent")]
    spent = Failure("budget", "spent")
    await whole_run(
        store,
        "r",
        *(*begin, prompted("m[1]/a@1"), replied("m[1]/a@1")),
        *(NodeLeft("m[1]/a", "agent", spent), NodeLeft("m", "map", spent)),
        ending="failed",
    )
    lease = await store.acquire("r")
    resumed = Resumed("", Options(tree=".", max_usd=9))
    await store.append("r", [resumed, *begin, replied("m[1]/a@1")], lease)
    trace = await store.trace("r")
    await store.release(lease)

    assert statuses(trace) == {"m": "running", "m[1]/a": "running"}
    [turn] = trace.by_path["m[1]/a"].turns
    assert (len(turn.steps), trace.options.max_usd, trace.visits[0].error) == (2, 9, None)
