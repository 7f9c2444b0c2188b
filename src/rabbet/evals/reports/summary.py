"""The phrases and figures that the terminal and HTML reports share."""

from collections.abc import Iterator, Sequence

from rabbet.evals.comparison import Comparison
from rabbet.evals.results import CaseResult, Report
from rabbet.events import Spend
from rabbet.values.display import counted, dollars


def percent(rate: float | None) -> str:
    """A rate as a percentage. It is 0% or 100% only if the rate is exactly that."""
    if rate is None:
        return "n/a"
    tenths = round(rate * 1000)
    return f"{(min(max(tenths, 1), 999) if 0 < rate < 1 else tenths) / 10:g}%"


def interval_text(report: Report) -> str:
    return " to ".join(map(percent, report.interval))


def counts_text(report: Report) -> str:
    errors = f" ({counted(report.errored, 'error')})" if report.errored else ""
    text = f"{report.passed} passed, {report.failed} failed{errors}, {report.skipped} skipped"
    if report.repeat == 1:
        return text
    passes = sum(case.passes for case in report.cases)
    return f"{text}; {passes} of {sum(len(case.samples) for case in report.cases)} samples passed"


def cost_text(spend: Spend) -> str:
    return dollars(spend.cost, spend.partial)


def label_text(case: CaseResult) -> str:
    repeats = len(case.samples)
    return f"{case.label} {case.passes}/{repeats}" if repeats > 1 else case.label


def comparison_text(comparison: Comparison) -> str:
    if not comparison.cases:
        return "no case was graded in both"
    return (
        f"{percent(comparison.before)} to {percent(comparison.after)} on the {comparison.cases} "
        f"cases that both have; {len(comparison.improved)} improved, "
        f"{len(comparison.regressed)} regressed, p = {comparison.p_value:.2g}"
    )


def comparisons(report: Report, first: Report) -> Iterator[tuple[str, Comparison]]:
    """Yield the report's comparisons, each after the name of what it is compared with."""
    if report.comparison:
        unfinished = "unfinished " if report.comparison.unfinished else ""
        yield f"the {unfinished}baseline {report.comparison.baseline}", report.comparison
    if report is not first:
        yield first.model, report.compared_with(first)


def side_by_side(reports: Sequence[Report]) -> dict[str, list[CaseResult | None]]:
    """For each case's name, its result in each report, or None where an interruption left none."""
    rows: dict[str, list[CaseResult | None]] = {}
    for at, report in enumerate(reports):
        for case in report.cases:
            rows.setdefault(case.name, [None] * len(reports))[at] = case
    return rows
