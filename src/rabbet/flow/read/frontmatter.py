"""Splits a Markdown file into its YAML frontmatter and its body."""

from rabbet.flow.read import limits
from rabbet.flow.read.document import KeyWatcher, read_yaml
from rabbet.flow.read.report import Report
from rabbet.flow.read.yaml_value import Written
from rabbet.flow.snapshot import Source

_FENCE = "---"


def report_on(source: Source, saved_format: int | None) -> Report:
    """Start a file's report. Raises `FlowFaults` if a new file is too large to read."""
    if saved_format is None and len(source.text.encode(errors="replace")) > limits.MAX_BYTES:
        empty = Report(Source(source.path, ""))
        raise empty.refusal("too-large", empty.line(1), limits.TOO_LONG)
    return Report(source, saved_format)


def frontmatter(report: Report, code: str, watch: KeyWatcher | None = None) -> tuple[Written, int]:
    """Return the frontmatter's mapping, and the index of the body's first line.

    If the file has no frontmatter, it raises `FlowFaults` with `code` as the fault's code.
    """
    start = next((index for index, line in enumerate(report.lines) if line), 0)
    opening = report.line(start + 1)
    if report.lines[start] != _FENCE:
        cure = "start it with a line `---`, then `name:` and the other keys, then `---` again"
        raise report.refusal(code, opening, f"the file has no frontmatter; {cure}")
    if _FENCE not in report.lines[start + 1 :]:
        raise report.refusal(code, opening, "the frontmatter never ends; put a line `---` after it")
    end = report.lines.index(_FENCE, start + 1)
    written = read_yaml(report, start + 1, end, watch)
    if not isinstance(written.value, dict):
        cure = "write lines such as `name: triage` between the two `---`"
        raise report.refusal(code, opening, f"the frontmatter has no keys; {cure}")
    return written, end + 1
