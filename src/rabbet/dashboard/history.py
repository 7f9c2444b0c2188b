"""Sums up a suite's evals over time.

It uses only the counts that the store gives for each case, since there may be thousands of results.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from rabbet.evals.statistics import pass_rate, wilson
from rabbet.store import CaseRecord, EvalRun, Store


class Rate(Struct, frozen=True):
    """A pass rate and its 95% interval. Both are None if nothing ran."""

    value: float | None
    interval: tuple[float, float] | None


class EvalSummary(Struct, frozen=True, kw_only=True):
    """How one eval went. The counts are of cases, and `failed` includes `errored`."""

    run: EvalRun
    cases: dict[str, CaseRecord]
    rate: Rate
    passed: int
    failed: int
    errored: int
    skipped: int


async def history(
    store: Store, runs: Sequence[EvalRun], case: str | None = None
) -> list[EvalSummary]:
    """Sum up a suite's latest evals. `runs` is newest first, and the result is oldest first.

    With `case`, only that case is counted.
    """
    records: defaultdict[str, list[CaseRecord]] = defaultdict(list)
    for record in await store.case_history(runs[0].suite, len(runs)):
        if case is None or record.case == case:
            records[record.eval_id].append(record)
    return [_summary(run, records[run.id], case) for run in reversed(runs)]


def label(record: CaseRecord) -> str:
    """A case's outcome in the one word that an eval's report would use."""
    if record.errored:
        return "error"
    if record.failed:
        return "flaky" if record.passed else "failed"
    return "passed" if record.passed else "skipped"


def case_rate(records: Sequence[CaseRecord]) -> Rate:
    """One case's pass rate over all its samples in these evals."""
    trials = sum(record.passed + record.failed for record in records)
    return _rate(pass_rate([(sum(record.passed for record in records), trials)]), trials)


def _summary(run: EvalRun, records: list[CaseRecord], case: str | None) -> EvalSummary:
    tried = [each for each in records if each.passed or each.failed]
    shares = ((each.passed, each.passed + each.failed) for each in tried)
    failed = sum(each.failed > 0 for each in records)
    return EvalSummary(
        run=run,
        cases={record.case: record for record in records},
        rate=_rate(pass_rate(shares), len(tried)) if case is None else case_rate(records),
        passed=len(tried) - failed,
        failed=failed,
        errored=sum(each.errored > 0 for each in records),
        skipped=len(records) - len(tried),
    )


def _rate(value: float | None, trials: int) -> Rate:
    return Rate(value, None if value is None else wilson(value, trials))
