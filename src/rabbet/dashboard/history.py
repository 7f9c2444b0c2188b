"""A suite's evals over time, from the store's counts alone: there may be thousands of results."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from rabbet.evals.statistics import pass_rate, wilson
from rabbet.store import CaseRecord, EvalRun, Store


class Rate(Struct, frozen=True):
    """Both are None if nothing ran."""

    value: float | None
    interval: tuple[float, float] | None


class Standing(Struct, frozen=True, kw_only=True):
    """How one eval went. The counts are of cases, and `failed` includes `errored`."""

    run: EvalRun
    cases: dict[str, CaseRecord]
    rate: Rate
    passed: int
    failed: int
    errored: int
    skipped: int


async def history(store: Store, runs: Sequence[EvalRun], case: str | None = None) -> list[Standing]:
    """One suite's latest evals, given newest first, in the order run. With `case`, only that."""
    records: defaultdict[str, list[CaseRecord]] = defaultdict(list)
    for record in await store.case_history(runs[0].suite, len(runs)):
        if case is None or record.case == case:
            records[record.eval_id].append(record)
    return [_standing(run, records[run.id], case) for run in reversed(runs)]


def label(record: CaseRecord) -> str:
    """The word that a report has for such a case."""
    if record.errored:
        return "error"
    if record.failed:
        return "flaky" if record.passed else "failed"
    return "passed" if record.passed else "skipped"


def case_rate(records: Sequence[CaseRecord]) -> Rate:
    """One case's trials are its repeats, in however many evals."""
    trials = sum(record.passed + record.failed for record in records)
    return _rate(pass_rate([(sum(record.passed for record in records), trials)]), trials)


def _standing(run: EvalRun, records: list[CaseRecord], case: str | None) -> Standing:
    tried = [each for each in records if each.passed or each.failed]
    shares = ((each.passed, each.passed + each.failed) for each in tried)
    failed = sum(each.failed > 0 for each in records)
    return Standing(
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
