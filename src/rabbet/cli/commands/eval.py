"""The command that runs a suite of evals."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, cast

import click

from rabbet.cli.errors import UsageError, command
from rabbet.cli.options import (
    AS_JSON,
    DEPS,
    EVENTS,
    FILE,
    POSITIVE,
    tags,
)
from rabbet.cli.render.output import Status, say, show_json

_TO_APPROVE = (
    "To run them, name them in the suite's `auto-approve`, or give a `Suite` an `approver`."
)


@command
@click.argument("suite")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="PROVIDER/NAME",
    help="The model under test. Repeat it to compare.",
)
@click.option("--repeat", type=POSITIVE, metavar="N", help="Samples of each case.")
@click.option(
    "--baseline", metavar="EVAL", help="Compare with an eval's id, `last`, or a --json report."
)
@click.option("--concurrency", type=POSITIVE, metavar="N", help="Samples at once.")
@click.option("--record", type=FILE, help="Keep the models' replies there.")
@click.option("--replay", type=FILE, help="Take every reply from there, and call no model.")
@click.option("--junit", type=FILE, help="Write a JUnit report there.")
@click.option("--html", type=FILE, help="Write a self-contained HTML report there.")
@tags("Give every sample's run this tag. Repeatable.")
@DEPS
@EVENTS
@AS_JSON
def eval(
    suite: str,
    models: tuple[str, ...],
    junit: Path | None,
    html: Path | None,
    events: Path | None,
    as_json: bool,
    **options: Any,
) -> Status:
    """Run a suite of cases, and say how sure its pass rate is.

    SUITE is a suite's name, or its path.
    """
    from rabbet.cli.interrupts import events_to, until_interrupted
    from rabbet.cli.render.eval_report import eval_progress, show_reports
    from rabbet.evals import EvalError, html_report, json_report, junit_report, load_suite
    from rabbet.evals.runner import EvalOptions, Evaluation
    from rabbet.evals.targets import effects_of
    from rabbet.models import ModelError
    from rabbet.runtime.deps import load_deps
    from rabbet.values.wording import listed

    options["tags"] = dict(options["tags"])
    options["deps"] = options["deps"] and load_deps(options["deps"])
    files = [(path, form) for path, form in ((junit, junit_report), (html, html_report)) if path]
    interrupted = False
    try:
        # A tool's or a metric's `print` is no part of the result.
        with redirect_stdout(sys.stderr):
            loaded = load_suite(suite)
            evaluation = Evaluation(loaded, models or [None], cast(EvalOptions, options))
            effects, denied = effects_of(loaded.target, loaded.approver)
            if effects:
                say(f"Tools run for real, and these may have side effects: {listed(effects)}.")
            if denied:
                say(f"These need approval, and are denied: {listed(denied)}. {_TO_APPROVE}")
            for path, _ in files:
                _check_writable(path)
            try:
                with events_to(events), eval_progress(evaluation.events):
                    until_interrupted(evaluation.run())
            except KeyboardInterrupt:
                say("Interrupted. What had finished is kept.")
                interrupted = True
    except (EvalError, ModelError) as error:
        raise UsageError(str(error)) from None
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
    """Refuse a path that cannot be written now, before the suite has been paid for."""
    existed = path.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.open("a").close()
    if not existed:
        path.unlink()
