import random
import statistics

import pytest

from rabbet.agent.facts import AttemptLost, ToolEnded
from rabbet.events import Failure, Spend, Tokens
from rabbet.flow.walk.visits import Failed
from rabbet.store import EvalResult, EvalRun, UnknownRun
from rabbet.store.facts import Ended, Options, Resumed, Reused, VisitDone
from tests.support.journals import done, launched, parked, prompted, replied, usage, whole_run

DAY = 86400
RESUMED = Resumed("", Options(tree="."))


async def ids(store, **filters):
    return [run.run for run in await store.runs(**filters)]


async def test_a_summary_adds_up_the_journal(store, clock):
    clock(100.0)
    lease = await store.create("r", launched(input={"a": 1}))
    clock(102.0)
    facts = [
        prompted("a@1"),
        AttemptLost("a@1", "cut off", True, usage(), None),
        AttemptLost("a@1", "refused"),
        replied("a@1", "p/large"),
        ToolEnded("a@1", 0, "wrong", is_error=True, answers=True),
        ToolEnded("a@1", 1, "raised", is_error=True),
        Ended("", "failed", None, Failure("schema", "no answer"), "a"),
    ]
    await store.append("r", facts, lease)
    await store.release(lease)

    assert (await store.summary("r")).to_dict() == {
        "run": "r",
        "name": "triage",
        "status": "failed",
        "kind": "flow",
        "model": "p/small",
        "input": '{"a":1}',
        "started": 100.0,
        "ended": 102.0,
        "duration": 2000.0,
        "tokens": Tokens(20, 10).to_dict(),
        "cost": 0.25,
        "costPartial": True,
        "refused": 1,
        "failovers": 1,
        "error": {"kind": "schema", "message": "no answer"},
        "path": "a",
        "models": ["p/large"],
    }


async def test_time_parked_or_dead_is_not_time_running(store, clock):
    clock(0.0)
    lease = await store.create("r", launched())
    timeline = [(1, Ended("", "waiting")), (50, RESUMED), (52, done("a@1")), (90, RESUMED)]
    for now, fact in [*timeline, (94, Ended("", "done"))]:
        clock(float(now))
        await store.append("r", [fact], lease)
    await store.release(lease)
    assert [run.duration for run in await store.history("triage")] == [7000]


async def test_a_run_that_nobody_holds_is_interrupted_unless_on_temporal(store):
    await whole_run(store, "crashed", ending=None)
    await whole_run(store, "remote", ending=None, temporal={"address": "here"})
    await whole_run(store, "ctrl-c", ending="interrupted")
    await whole_run(store, "over")
    lease = await store.create("live", launched())

    assert await ids(store, status="running") == ["live", "remote"]
    assert await ids(store, status="interrupted") == ["ctrl-c", "crashed"]
    assert await ids(store, status=["done", "running"]) == ["live", "over", "remote"]
    statuses = [run.status for run in await store.runs(status=["running", "interrupted"])]
    assert statuses == ["running", "interrupted", "running", "interrupted"]
    await store.release(lease)


async def test_filters(store, clock):
    clock(10.0)
    await whole_run(store, "a", prompted("a@1"), replied("a@1", "p/large"), input="Un CAFÉ\n100%")
    clock(20.0)
    await whole_run(store, "b", name="debate", model="p/larger", ending=Ended("", "done", "Yes"))

    assert await ids(store) == await ids(store, kind="flow") == ["b", "a"]
    assert await store.names() == ["debate", "triage"]
    for only_a in [{"text": "café 100%"}, {"text": "%"}, {"model": "p/large"}, {"until": 20}]:
        assert await ids(store, **only_a) == ["a"], only_a
    for only_b in [{"text": "yes"}, {"name": "debate"}, {"model": "p/larger"}, {"since": 20}]:
        assert await ids(store, **only_b) == ["b"], only_b
    for neither in [{"text": "_"}, {"kind": "agent"}, {"name": "'"}, {"limit": 0}]:
        assert await ids(store, **neither) == [], neither


async def test_pages_miss_nothing_among_runs_of_the_same_instant(store, clock):
    clock(1798202153.1234567)
    for run in "abcde":
        await whole_run(store, run)
    seen, before = [], None
    while page := await store.runs(limit=2, before=before):
        seen, before = seen + [run.run for run in page], page[-1].cursor
    assert seen == list("edcba")
    with pytest.raises(ValueError, match="cursor"):
        await store.runs(before="nonsense")


async def test_the_overview_agrees_with_the_runs_at_every_grain(store, clock):
    rng, runs = random.Random(7), []
    for number in range(60):
        start, seconds, failed = rng.uniform(0, DAY), rng.lognormvariate(0, 1), rng.random() < 0.3
        runs.append((start, seconds * 1000, failed))
        clock(start)
        lease = await store.create(f"{number}", launched())
        clock(start + seconds)
        ended = Ended("", "failed" if failed else "done")
        await store.append(f"{number}", [replied("a@1"), ended], lease)
        await store.release(lease)

    durations = sorted(duration for _, duration, _ in runs)
    for bucket in [300, 7200, DAY, None]:
        overview = await store.overview(0, DAY, bucket)
        total = overview.total
        assert total.spend == Spend(Tokens(600, 300), 15.0)
        assert total.failure_rate == statistics.mean(failed for *_, failed in runs)
        assert (total.p50, total.p95) == pytest.approx((durations[29], durations[56]), rel=0.025)
        assert {at: stats.runs for at, stats in overview.series.items()} == {
            at: sum(at <= start < at + overview.bucket for start, *_ in runs)
            for at in range(0, DAY, overview.bucket)
        }
    with pytest.raises(ValueError, match="at most"):
        await store.overview(0, 1000 * DAY, 60)


async def test_the_overview_gives_each_agent_and_model_its_own_share(store):
    facts = [
        *(prompted("a@1"), replied("a@1"), VisitDone("a@1", Failed("schema", "no"))),
        *(prompted("a@2"), replied("a@2"), prompted("a@2>1.1", "scout")),
        *(replied("a@2>1.1", "p/large", 1.0), done("a@2")),
        *(prompted("b@1", "copied"), Reused("b@1", "old", "b@1", Spend()), done("b@1")),
    ]
    await whole_run(store, "r", *facts)

    def shares(table):
        return {name: (stats.runs, stats.failed, stats.usd) for name, stats in table.items()}

    overview = await store.overview()
    assert shares(overview.agents) == {"clerk": (2, 1, 0.5), "scout": (1, 0, 1.0)}
    assert shares(overview.models) == {"p/small": (2, 1, 0.5), "p/large": (1, 0, 1.0)}


async def test_the_overview_counts_a_run_once_through_resume_and_prune(store):
    async def totals():
        total = (await store.overview()).total
        return total.runs, total.failed, total.usd

    lease = await store.create("r", launched())
    await store.append("r", [replied("a@1")], lease)
    assert await totals() == (1, 0, 0.25)
    await store.append("r", [Ended("", "failed")], lease)
    assert await totals() == (1, 1, 0.25)
    await store.append("r", [RESUMED, replied("a@2"), Ended("", "done")], lease)
    assert await totals() == (1, 0, 0.5)
    await store.release(lease)
    await store.prune(keep=0)
    assert await totals() == (0, 0, 0)


async def test_prune_spares_what_is_recent_live_or_waiting(store, clock):
    for day, run in enumerate(["old", "older-news", "recent"]):
        clock(day * DAY)
        await whole_run(store, run, done("a@1"))
    await whole_run(store, "parked", parked("a@1"), ending="waiting")
    await whole_run(store, "asked-then-died", parked("a@1"), ending=None)
    await whole_run(store, "remote", ending=None, temporal={"address": "here"})
    lease = await store.create("live", launched())

    assert await store.prune(older_than=1.5 * DAY, dry_run=True) == ["old"]
    assert await store.prune(older_than=0.5 * DAY, keep=3) == []
    assert await store.prune(keep=1) == ["older-news", "old"]
    assert await store.read("old") == []
    assert await store.prune(keep=0) == ["recent"]
    assert sorted(await store.prune(status="waiting")) == ["asked-then-died", "parked"]
    assert (await ids(store), await store.waits()) == (["remote", "live"], [])
    with pytest.raises(ValueError, match="which runs"):
        await store.prune()
    await store.release(lease)


async def test_prune_spares_the_sources_of_a_kept_rerun(store):
    await whole_run(store, "a")
    await whole_run(store, "b", Reused("x@1", "a", "x@1", Spend()), rerun_of="a")
    await whole_run(store, "c", Reused("x@1", "b", "x@1", Spend()), rerun_of="b")

    assert [run.run for run in await store.history("triage")] == ["a"]
    assert await store.prune(keep=1) == []
    assert await store.prune(keep=0) == ["c", "b", "a"]


async def test_evals_keep_one_result_for_each_case_and_repeat(store):
    for id, started in [("e1", 1.0), ("e2", 2.0)]:
        await store.begin_eval(EvalRun(id=id, suite="triage", repeat=2, started=started))
    final = EvalResult(eval_id="e1", case="a", status="passed", score=0.5, detail={"in": "\0"})
    crashed = EvalResult(
        eval_id="e1", case="a", repeat=2, status="failed", errored=True, tokens=7, partial=True
    )
    skipped = EvalResult(eval_id="e2", case="a", status="skipped")
    for result in [EvalResult(eval_id="e1", case="a", status="failed"), final, crashed, skipped]:
        await store.add_eval_result(result)
    await store.end_eval("e1", interrupted=True)

    assert await store.eval_results("e1") == [final, crashed]
    assert [(e.id, bool(e.ended)) for e in await store.evals()] == [("e2", False), ("e1", True)]
    assert await store.evals("other") == []
    assert (await store.find_eval("e1")).interrupted is True
    with pytest.raises(UnknownRun, match="e1, e2"):
        await store.find_eval("e")
    assert [
        (case.eval_id, case.passed, case.failed, case.errored, case.skipped, case.tokens)
        for case in await store.case_history("triage")
    ] == [("e1", 1, 1, 1, 0, 7), ("e2", 0, 0, 0, 1, 0)]


async def test_the_pulse_changes_with_each_write_and_only_then(store):
    pulses = [await store.pulse()]
    lease = await store.create("r", launched())
    for fact in [done("a@1"), Ended("", "done")]:
        pulses += [await store.pulse(), await store.pulse("r")]
        await store.append("r", [fact], lease)
    await store.release(lease)
    pulses += [await store.pulse(), await store.pulse("r")]

    assert len(set(pulses)) == len(pulses)
    assert await store.pulse() == pulses[-2]
