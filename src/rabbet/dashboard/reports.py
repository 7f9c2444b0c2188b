"""Stored evals as the reports that `rabbet eval` gives, so that both tell the same figures."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import convert
from msgspec.structs import replace

from rabbet.evals.metrics.metric import Grade
from rabbet.evals.results import CaseResult, Report, Sample
from rabbet.events import Spend, Tokens
from rabbet.store import CaseRecord, EvalResult, EvalRun, Store

_PASSED = Sample(repeat=1, run="", passed=True)
_FAILED = Sample(repeat=1, run="", passed=False)
_ERRORED = replace(_FAILED, error="run")


async def full_report(store: Store, run: EvalRun) -> Report:
    by_case: defaultdict[str, list[EvalResult]] = defaultdict(list)
    for result in await store.eval_results(run.id):
        by_case[result.case].append(result)
    return _report(run, [_case(name, results) for name, results in by_case.items()])


async def history(store: Store, runs: Sequence[EvalRun]) -> list[tuple[EvalRun, Report]]:
    """One suite's latest evals, given newest first, in the order run and with only their counts."""
    cases: defaultdict[str, list[CaseResult]] = defaultdict(list)
    for record in await store.case_history(runs[0].suite, len(runs)):
        cases[record.eval_id].append(_counted(record))
    return [(run, _report(run, cases[run.id])) for run in reversed(runs)]


def _report(run: EvalRun, cases: list[CaseResult]) -> Report:
    return Report(
        id=run.id,
        suite=run.suite,
        target=run.target,
        model=run.model,
        repeat=run.repeat,
        interrupted=run.interrupted,
        cases=cases,
    )


def _case(name: str, results: list[EvalResult]) -> CaseResult:
    detail = results[0].detail or {}
    samples = [_sample(result) for result in results if result.status != "skipped"]
    return CaseResult(
        name=name,
        input=detail.get("input"),
        expect=detail.get("expect"),
        skip=None if samples else results[0].reason or "skipped",
        samples=sorted(samples, key=lambda sample: sample.repeat),
    )


def _sample(result: EvalResult) -> Sample:
    detail = result.detail or {}
    return Sample(
        repeat=result.repeat,
        run=result.run or "",
        passed=result.status == "passed",
        error=detail.get("error", "run") if result.errored else None,
        reason=result.reason,
        output=detail.get("output"),
        grades=tuple((each["name"], convert(each, Grade)) for each in detail.get("metrics", ())),
        spend=Spend(Tokens(result.tokens), result.cost, result.partial),
        duration=result.duration,
    )


def _counted(record: CaseRecord) -> CaseResult:
    failed = record.failed - record.errored
    samples = [_PASSED] * record.passed + [_FAILED] * failed + [_ERRORED] * record.errored
    skip = None if samples else "skipped"
    return CaseResult(name=record.case, input=None, skip=skip, samples=samples)
