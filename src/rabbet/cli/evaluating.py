"""The command that runs a suite of evals."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from rabbet.cli.mistakes import Mistake
from rabbet.cli.options import AsJson, Events
from rabbet.cli.output import Status, say, show_json


def _file(help: str) -> object:
    return typer.Option(metavar="FILE", help=help)


def eval(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="A suite's name, or its path.")],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="PROVIDER/NAME", help="The model under test. Repeat it to compare."),
    ] = None,
    repeat: Annotated[int | None, typer.Option(min=1, help="Samples of each case.")] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="EVAL", help="Compare with an eval's id, `last`, or a --json report."),
    ] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Samples at once.")] = None,
    record: Annotated[Path | None, _file("Keep the models' replies there.")] = None,
    replay: Annotated[Path | None, _file("Take every reply from there, and call no model.")] = None,
    junit: Annotated[Path | None, _file("Write a JUnit report there.")] = None,
    html: Annotated[Path | None, _file("Write a self-contained HTML report there.")] = None,
    events: Events = None,
    as_json: AsJson = False,
) -> Status:
    """Run a suite of cases, and say how sure its pass rate is."""
    from rabbet.cli.eval_output import eval_progress, show_reports
    from rabbet.cli.watching import events_to, until_interrupted
    from rabbet.evals import EvalError, html_report, json_report, junit_report, load_suite
    from rabbet.evals.runner import EvalOptions, Evaluation
    from rabbet.models import ModelError

    options = EvalOptions(
        repeat=repeat, concurrency=concurrency, baseline=baseline, record=record, replay=replay
    )
    files = [(path, form) for path, form in ((junit, junit_report), (html, html_report)) if path]
    interrupted = False
    try:
        # A tool's or a metric's `print` is no part of the result.
        with redirect_stdout(sys.stderr):
            evaluation = Evaluation(load_suite(suite), model or [None], options)
            for path, _ in files:
                _check_writable(path)
            try:
                with events_to(events), eval_progress(evaluation.events):
                    until_interrupted(evaluation.run())
            except KeyboardInterrupt:
                say("Interrupted. What had finished is kept.")
                interrupted = True
    except (EvalError, ModelError) as error:
        raise Mistake(str(error)) from None
    if reports := evaluation.reports:
        for path, form in files:
            path.write_text(form(*reports), encoding="utf-8")
        if as_json:
            show_json(json_report(*reports))
        else:
            show_reports(reports)
    if interrupted:
        return Status.INTERRUPTED
    return Status.DONE if all(report.ok for report in reports) else Status.FAILED


def _check_writable(path: Path) -> None:
    """Better known before the suite is paid for."""
    existed = path.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.open("a").close()
    if not existed:
        path.unlink()
