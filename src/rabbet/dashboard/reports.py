"""Rebuilds an eval's `Report` from the store, so that pages show the figures of `rabbet eval`."""

from collections import defaultdict

from msgspec import convert

from rabbet.evals.metrics.metric import Grade
from rabbet.evals.results import CaseResult, Report, Sample
from rabbet.events import Spend, Tokens
from rabbet.store import EvalResult, EvalRun, Store


async def full_report(store: Store, run: EvalRun) -> Report:
    by_case: defaultdict[str, list[EvalResult]] = defaultdict(list)
    for result in await store.eval_results(run.id):
        by_case[result.case].append(result)
    return Report(
        id=run.id,
        suite=run.suite,
        target=run.target,
        model=run.model,
        repeat=run.repeat,
        interrupted=not run.finished,
        cases=[_case(name, results) for name, results in by_case.items()],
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
