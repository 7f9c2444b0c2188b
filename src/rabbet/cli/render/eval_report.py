"""An eval on the terminal: a bar while it runs, and then a table of its cases and their sums."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rabbet.cli.render.output import say, seconds, spent
from rabbet.evals import Report
from rabbet.evals.reports import summary
from rabbet.evals.results import CaseResult
from rabbet.events import EvalCompleted, Event, observers
from rabbet.models.embedded.progress import stderr_console
from rabbet.values.display import brief

PIPED_WIDTH = 400
"""So that a log has each case on one line."""

_STYLES = {
    **dict.fromkeys(("passed", "better"), "green"),
    **dict.fromkeys(("failed", "worse"), "red"),
    **dict.fromkeys(("flaky", "no evidence"), "yellow"),
    "error": "magenta",
    "skipped": "dim",
}


@contextmanager
def eval_progress(total: int) -> Iterator[None]:
    """A bar on a terminal, and a line for each sample elsewhere."""
    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
        console=stderr_console(),
        transient=True,
    )
    task = bar.add_task("", total=total)
    is_live = sys.stderr.isatty()
    done = failed = 0

    def on_event(event: Event) -> None:
        nonlocal done, failed
        if isinstance(event, EvalCompleted):
            done, failed = done + 1, failed + (event.status == "failed")
            bar.update(task, completed=done, description=f"{failed} failed")
            if not is_live:
                status = "error" if event.errored else event.status
                say(f"{done}/{total} {status} {brief(event.case)}")

    unsubscribe = observers.subscribe(on_event)
    try:
        with bar if is_live else nullcontext():
            yield
    finally:
        unsubscribe()


def show_reports(reports: Sequence[Report]) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else PIPED_WIDTH)
    with console.capture() as captured:
        console.print(_table(reports))
        for report in reports:
            console.print(Text("\n").join(_sums(report, reports[0])), soft_wrap=True)
    print("\n".join(line.rstrip() for line in captured.get().split("\n")).strip("\n"), flush=True)


def _table(reports: Sequence[Report]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in _headings([report.model for report in reports]):
        table.add_column(Text(brief(heading)), overflow="fold")
    for name, cases in summary.side_by_side(reports).items():
        reasons = (case.reason for case in cases if case and case.status != "passed")
        reason = brief(next(reasons, None) or "")
        table.add_row(Text(brief(name, 60)), *map(_result, cases), Text(reason, "dim"))
    return table


def _headings(models: Sequence[str]) -> list[str]:
    if len(models) == 1:
        return ["case", "result", "reason"]
    short = [model.rpartition("/")[2] for model in models]
    return ["case", *(short if len(set(short)) == len(short) else models), "first failure"]


def _result(case: CaseResult | None) -> Text:
    if case is None:
        return Text()
    score = "" if case.score is None else f" {case.score:.2f}"
    return Text.assemble((summary.label_text(case), _STYLES[case.label]), score)


def _sums(report: Report, first: Report) -> Iterator[Text]:
    title = brief(f"{report.suite} on {report.model or report.target}")
    yield Text.assemble("\n", (title, "bold"), f" (eval {report.id})")
    rate = summary.percent(report.pass_rate)
    yield Text.assemble(
        "  pass rate ", (rate, "bold"), f", 95% interval {summary.interval_text(report)}"
    )
    yield Text(f"  {summary.counts_text(report)}")
    yield Text(f"  {spent(report.spend)}, {seconds(report.duration)}")
    if report.flaky:
        yield Text(f"  flaky: {', '.join(map(brief, report.flaky))}")
    for other, comparison in summary.comparisons(report, first):
        verdict = (comparison.finding, _STYLES[comparison.verdict])
        details = summary.comparison_text(comparison)
        yield Text.assemble(f"  against {brief(other)}: ", verdict, f" ({details})")
        if comparison.regressed:
            yield Text(f"    regressed: {', '.join(map(brief, comparison.regressed))}")
    if report.shortfall:
        yield Text(f"  not ok: {report.shortfall}", "red")
