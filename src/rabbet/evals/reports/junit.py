"""The JUnit XML report, which CI systems read."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rabbet.evals.matching import text_of
from rabbet.evals.results import CaseResult, Report
from rabbet.values.display import visible


def junit_report(*reports: Report) -> str:
    """JUnit XML, with a `testsuite` for each report and a `testcase` for each case.

    Args:
        *reports: One report, or one for each model.
    """
    root = Element("testsuites", _counts(*reports), name=visible(reports[0].suite))
    for report in reports:
        name = f"{report.suite} [{report.model}]" if len(reports) > 1 else report.suite
        suite = _add(root, "testsuite", name=name, **_counts(report))
        properties = _add(suite, "properties")
        for key, value in report.to_dict().items():
            if key in ("id", "model", "passRate", "interval", "tokens", "cost"):
                _add(properties, "property", name=key, value=text_of(value))
        for case in report.cases:
            _add_case(suite, name, case)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _counts(*reports: Report) -> dict[str, str]:
    """The totals as JUnit counts them, in which an error is not also a failure."""
    return {
        "tests": str(sum(len(report.cases) for report in reports)),
        "failures": str(sum(report.failed - report.errored for report in reports)),
        "errors": str(sum(report.errored for report in reports)),
        "skipped": str(sum(report.skipped for report in reports)),
        "time": f"{sum(report.duration for report in reports) / 1000:.3f}",
    }


def _add_case(suite: Element, classname: str, case: CaseResult) -> None:
    seconds = f"{case.duration / 1000:.3f}"
    element = _add(suite, "testcase", name=case.name, classname=classname, time=seconds)
    if case.status == "passed":
        return
    tag = "skipped" if case.skip else "error" if case.errored else "failure"
    _add(element, tag, message=case.reason or "").text = visible(failure_text(case))


def failure_text(case: CaseResult) -> str:
    """A failed case's input, and the reason and output of each sample that failed."""
    lines = [f"input: {text_of(case.input)}"]
    for sample in (sample for sample in case.samples if not sample.passed):
        lines.append(
            f"repeat {sample.repeat} of {len(case.samples)}, run {sample.run}: {sample.reason}"
        )
        if sample.output is not None:
            lines.append(f"output: {text_of(sample.output)}")
    return "\n".join(lines)


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    return SubElement(parent, tag, {key: visible(value) for key, value in attributes.items()})
