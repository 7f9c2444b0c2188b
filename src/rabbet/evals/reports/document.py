"""The JSON report, whose main keys are the same for one model as for several."""

from typing import Any

from rabbet.evals.results import Report
from rabbet.evals.statistics import pass_rate, wilson


def json_report(*reports: Report) -> dict[str, Any]:
    """The JSON data that `rabbet eval --json` prints.

    Args:
        *reports: One report, or one for each model. With several, the totals are over all of them,
            and `models` has each one, compared with the first.
    """
    first, *others = reports
    if not others:
        return first.to_dict()
    later = [
        each.to_dict() | {"versusFirst": each.compared_with(first).to_dict()} for each in others
    ]
    models = [first.to_dict(), *later]
    ran = [case for report in reports for case in report.cases if case.samples]
    rate = pass_rate((case.passes, len(case.samples)) for case in ran)
    return {
        "suite": first.suite,
        "ok": all(report.ok for report in reports),
        **{
            count: sum(model[count] for model in models)
            for count in ("passed", "failed", "errored", "skipped")
        },
        "passRate": rate,
        # A case that ran on several models still counts once, as a repeated case does.
        "interval": list(wilson(rate or 0.0, len({case.name for case in ran}))),
        "cases": [
            {key: value for key, value in case.items() if key != "samples"}
            | {"model": model["model"]}
            for model in models
            for case in model["cases"]
        ],
        "models": models,
    }
