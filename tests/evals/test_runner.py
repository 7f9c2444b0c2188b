import asyncio
import itertools
import json
import time

import pytest

from rabbet import Agent, ScriptedModel, load_flow, observers, record
from rabbet.evals import Case, EvalError, Suite, json_report
from rabbet.evals import metrics as m
from rabbet.evals.statistics import wilson
from rabbet.models import ModelError, ModelUnavailable, submit
from rabbet.store import EvalResult, EvalRun, open_store
from tests.support import server


def answering(answer, name="model"):
    """A model that is a function of the prompt."""
    return ScriptedModel(lambda request: answer(request.messages[-1].text), name)


def numbers(count, answer=str, **settings):
    cases = [Case(str(number), str(number)) for number in range(count)]
    return Suite("numbers", Agent("echo", model=answering(answer)), cases, **settings)


def heard():
    events = []
    observers.subscribe(lambda e: e.kind == "agent.eval.completed" and events.append(e.to_dict()))
    return events


async def test_ten_cases_of_which_nine_crash_are_ten_percent_and_nine_errors():
    crashes = itertools.cycle([ModelError("down"), RuntimeError("a bug")])
    report = await numbers(10, lambda text: text if text == "0" else next(crashes)).run()
    assert (report.passed, report.failed, report.errored, report.pass_rate) == (1, 9, 9, 0.1)
    assert report.interval == pytest.approx((0.0179, 0.4042), abs=1e-4)
    assert not report.ok


async def test_every_case_is_announced_with_the_fixed_keys():
    events = heard()
    agent = Agent("echo", model=answering(lambda t: ModelError("down") if t == "c" else t))
    cases = [
        Case("a", "a"),
        Case("b", "x", metrics=[lambda trial: 0.25]),
        Case("c"),
        Case("d", skip="Later"),
    ]
    report = await Suite("s", agent, cases, concurrency=1).run()

    skipped, passed, failed, errored = events
    always = {"kind", "suite", "case", "status", "pass", "tokens", "cost", "duration"}
    always |= {"runId", "parentId", "visit", "time"}
    assert set(passed) == always | {"costPartial"}
    assert set(skipped) == always | {"reason"}
    assert (skipped["status"], skipped["pass"], skipped["reason"]) == ("skipped", False, "Later")
    assert (failed["status"], failed["score"], "errored" in failed) == ("failed", 0.25, False)
    assert (errored["status"], errored["errored"], errored["cost"]) == ("failed", True, 0)
    assert (report.skipped, report.pass_rate) == (1, 1 / 3)


async def test_repeats_are_not_cases_and_flaky_cases_are_named():
    turns = itertools.cycle(["1", "no"])
    report = await numbers(4, lambda text: next(turns) if text == "1" else text).run(repeat=10)
    assert (report.passed, report.failed, report.flaky) == (3, 1, ["1"])
    assert (report.pass_rate, report.interval) == (0.875, wilson(0.875, 4))


async def test_as_many_run_at_once_as_asked():
    running, most, full = 0, 0, asyncio.Event()

    async def answer(text):
        nonlocal running, most
        running += 1
        most = max(most, running)
        if running == 3:
            full.set()
        await full.wait()
        running -= 1
        return text

    assert (await numbers(9, answer, concurrency=3).run()).passed == 9
    assert most == 3


@pytest.mark.parametrize("recording", [False, True])
async def test_results_are_stored_with_their_runs(recording):
    recorder = record() if recording else None
    report = await numbers(3, lambda text: ModelError("down") if text == "2" else text).run()
    if recorder:
        recorder.close()

    store = open_store()
    [run] = await store.evals("numbers")
    assert (run.id, run.model, run.target) == (report.id, "scripted/model", "echo")
    results = sorted(await store.eval_results(run.id), key=lambda result: result.case)
    assert [(await store.summary(each.run)).status for each in results] == [
        "done",
        "done",
        "failed",
    ]
    assert results[1].detail["output"] == "1"
    assert len(await store.runs()) == 3


async def test_results_follow_record_to_its_store_and_without_content(tmp_path):
    agent = Agent("echo", "SECRET", model=answering(lambda text: f"{text}!"))
    cases = [
        Case("SECRET", "SECRET", name="wrong"),
        Case("SECRET", name="ungraded", metrics=[lambda trial: int(trial.text)]),
    ]
    with record(tmp_path / "own" / "runs.db", content=False) as recorder:
        report = await Suite("s", agent, cases).run()
        again = await Suite("s", agent, cases).run(baseline="last")

    assert "SECRET!" in report.cases[0].reason
    assert (again.comparison.baseline, again.comparison.cases) == (report.id, 1)
    assert (len(await recorder.store.runs()), await open_store().runs()) == (4, [])
    recorder.store.close()
    assert [b"SECRET" in file.read_bytes() for file in (tmp_path / "own").iterdir()] == [False]


async def test_a_flows_failures_and_timeouts_are_errors_with_what_they_used(project, serve):
    project.flow("- {id: one, agent: a}\n- {id: two, agent: b, reads: [input]}")

    def answer(body):
        text = body["messages"][-1]["content"]
        return server.silent() if "hang" in text else server.error(400) if "fail" in text else "ok"

    serve(answer)
    flow = load_flow("main")
    report = await Suite("s", flow, [Case("well", "ok"), Case("fail")]).run()
    well, failed = report.cases
    assert (well.label, well.spend.tokens.total) == ("passed", 30)
    assert (failed.label, failed.spend.tokens.total) == ("error", 15)
    assert failed.reason.startswith("provider: two: ")
    assert (await open_store().summary(failed.samples[0].run)).status == "failed"

    [hung] = (await Suite("s", flow, [Case("hang")], timeout=0.2).run()).cases
    assert (hung.label, hung.reason) == ("error", "timeout: it took longer than the suite's 0.2 s")


async def test_a_metric_that_hangs_is_an_error():
    suite = numbers(1, metrics=[lambda trial: asyncio.Event().wait()], timeout=0.2)
    [case] = (await suite.run()).cases
    assert (case.errored, "timeout" in case.reason) == (True, True)


async def test_a_cancelled_suite_keeps_what_it_finished():
    stuck = asyncio.Event()

    async def answer(text):
        if text == "2":
            stuck.set()
            await asyncio.Event().wait()
        return text

    running = asyncio.create_task(numbers(5, answer, concurrency=1).run())
    await stuck.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    [run] = await open_store().evals()
    assert run.interrupted
    assert [result.case for result in await open_store().eval_results(run.id)] == ["0", "1"]
    with pytest.raises(EvalError, match="no finished run"):
        await numbers(5).run(baseline="last")


async def test_an_unusable_model_or_judge_is_refused_before_any_call():
    model = answering(str)
    with pytest.raises(ModelUnavailable, match="ANTHROPIC_API_KEY"):
        await numbers(2).compare([model, "anthropic/claude"])
    with pytest.raises(ModelUnavailable, match="ANTHROPIC_API_KEY"):
        await numbers(2, metrics=[m.judge("Good.", model="anthropic/claude")]).run(model)
    assert model.requests == []


@pytest.mark.parametrize(("least", "ok"), [(None, False), (0.7, True), (0.71, False)])
async def test_a_minimum_rate_takes_the_place_of_no_failures(least, ok):
    suite = numbers(10, lambda text: text if int(text) < 7 else "?", min_pass_rate=least)
    assert (await suite.run()).ok == ok


@pytest.mark.parametrize("form", ["report", "last", "id", "run", "file", "file of several"])
async def test_a_baseline_in_each_form(form, tmp_path):
    before = await numbers(8).run()
    path = tmp_path / "before.json"
    others = [await numbers(8).run(answering(str, "other"))] if form == "file of several" else []
    path.write_text(json.dumps(json_report(*others, before)))
    run = before.cases[3].samples[0].run
    forms = {"report": before, "last": "last", "id": before.id[:6], "run": run[:6]}
    baseline = forms.get(form, str(path))

    after = await numbers(9, lambda text: ModelError("down")).run(baseline=baseline)
    comparison = after.comparison
    assert (comparison.baseline, comparison.verdict, comparison.cases) == (before.id, "worse", 8)
    assert (comparison.before, comparison.after, after.ok) == (1, 0, False)


async def test_a_report_trimmed_to_names_and_statuses_is_a_baseline(tmp_path):
    cases = [{"name": "0", "status": "failed"}, {"name": "1", "status": "skipped"}]
    (path := tmp_path / "kept.json").write_text(json.dumps({"suite": "numbers", "cases": cases}))
    comparison = (await numbers(2).run(baseline=path)).comparison
    assert (comparison.cases, comparison.improved) == (1, ["0"])


async def test_side_by_side_the_last_run_is_each_models_own():
    good, bad, new = answering(str, "good"), answering(repr, "bad"), answering(str, "new")
    await numbers(6).compare([good, bad])
    again = await numbers(6).compare([good, bad, new], baseline="last")
    assert [each.comparison.model for each in again] == [good.name, bad.name, bad.name]
    assert (await numbers(6).run(good, baseline="last")).comparison.model == new.name


async def test_a_small_change_is_no_evidence_and_a_large_one_is():
    await numbers(10, lambda text: text if int(text) < 2 else "?").run()
    slightly = await numbers(10, lambda text: text if int(text) < 1 else "?").run(baseline="last")
    assert (slightly.comparison.verdict, slightly.comparison.regressed) == ("no evidence", ["1"])
    assert slightly.ok
    assert (await numbers(10).run(baseline="last")).comparison.verdict == "better"


@pytest.mark.parametrize("broken_first", [True, False])
async def test_a_failed_judge_is_no_zero_and_the_comparison_leaves_its_case_out(broken_first):
    def suite(broken):
        good = submit({"reason": "Right.", "score": 1})
        judge = answering(lambda text: ModelError("down") if broken and '"3"' in text else good)
        return numbers(6, metrics=[m.judge("It is right.", model=judge)])

    first = await suite(broken_first).run()
    second = await suite(not broken_first).run(baseline="last")
    broken = first if broken_first else second
    assert (broken.errored, broken.pass_rate) == (1, 5 / 6)
    assert [case.score for case in broken.cases] == [1, 1, 1, None, 1, 1]
    comparison = second.comparison
    assert (comparison.cases, comparison.improved, comparison.regressed) == (5, [], [])


async def test_with_nothing_graded_a_baseline_does_not_excuse_the_failures():
    await numbers(3).run()
    report = await numbers(3, metrics=[lambda trial: 1 / 0]).run(baseline="last")
    assert (report.comparison.cases, report.ok) == (0, False)
    assert report.comparison.finding == "nothing to compare"


async def test_last_passes_over_an_eval_that_was_killed_or_graded_nothing():
    store, whole = open_store(), await numbers(3).run()
    await numbers(3, metrics=[lambda trial: 1 / 0]).run()
    await store.begin_eval(EvalRun(id="killed", suite=whole.suite, started=time.time()))
    await store.add_eval_result(EvalResult(eval_id="killed", case="0", status="passed"))
    for given, expected in [("last", (whole.id, False)), ("killed", ("killed", True))]:
        comparison = (await numbers(3).run(baseline=given)).comparison
        assert (comparison.baseline, comparison.unfinished) == expected


@pytest.mark.parametrize(("right", "ok"), [(1, False), (9, True)])
async def test_a_metric_that_breaks_on_wrong_answers_does_not_hide_a_fall(right, ok):
    def is_number(trial):
        return float(trial.text) >= 0

    before = await numbers(10, metrics=[is_number]).run()
    suite = numbers(10, lambda text: text if int(text) < right else "?", metrics=[is_number])
    after = await suite.run(baseline=before)
    assert (after.comparison.verdict, after.comparison.cases) == ("no evidence", right)
    assert (after.ok, after.comparison.doubtful) == (ok, not ok)


async def test_a_baseline_of_other_cases_is_refused():
    other = await Suite("other", Agent("a", model=answering(str)), [Case("x")]).run()
    with pytest.raises(EvalError, match="paired by name"):
        await numbers(2).run(baseline=other.id)


def test_unnamed_cases_keep_their_names_when_others_come_and_go():
    def names(*inputs):
        return [case.name for case in Suite("s", Agent("a"), map(Case, inputs)).cases]

    long = "x" * 100
    assert names("a\n b", "c", "c", "c (2)") == ["a b", "c", "c (2)", "c (2) (2)"]
    assert names("new", long + "1", long + "2")[1:] == names(long + "2", long + "1")[::-1]
    with pytest.raises(EvalError, match="2 cases are named 'x'"):
        Suite("s", Agent("a"), [Case("a", name="x"), Case("b", name="x")])


async def test_the_embedded_model_is_given_one_case_at_a_time():
    order = []

    async def answer(text):
        order.append(text)
        await asyncio.sleep(0.01)
        order.append(text)
        return text

    await numbers(3).run(answering(answer, "local/stand-in"))
    assert order == list("001122")
