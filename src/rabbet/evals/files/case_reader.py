"""Reads a suite's `cases`, from a list or a table, and reports each fault at its own line."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rabbet.evals.cases import Case, case_problems, normalise_cases
from rabbet.evals.files.case_tables import CaseTable, skip_reason
from rabbet.evals.files.metric_forms import MetricReader
from rabbet.evals.files.spelling import as_spelled, check_digits
from rabbet.evals.matching import text_of
from rabbet.evals.metrics import Metric, max_time, max_tokens, max_usd
from rabbet.evals.targets import Target, exact_output_of
from rabbet.flow.conditions.address_hints import listed
from rabbet.flow.faults import Place
from rabbet.flow.read import Report, forms
from rabbet.flow.read.mapping import MappingReader
from rabbet.tables.text import comparable
from rabbet.values import as_json
from rabbet.values.files import is_path, map_files
from rabbet.values.types import ObjectType, TextType

MAX_TABLE_BYTES = 32 << 20

_READERS = {
    ".csv": CaseTable.from_csv,
    ".tsv": CaseTable.from_csv,
    ".jsonl": CaseTable.from_json_lines,
    ".ndjson": CaseTable.from_json_lines,
}
_KEYS = ("input", "expect", "name", "skip", "metrics")
_A_CASE = forms.mapping("a case, such as `{ input: Hello, expect: Hi }`")

logger = logging.getLogger("rabbet")


class CaseReader:
    """Reads one suite's cases, and checks each against the target and the metrics.

    Args:
        report: Where the faults go.
        target: What the suite tests. If that had a fault it is None, and no case is checked against
            it.
        shared: The suite's metrics. If they had a fault it is None, and no `expect` is checked.
        metrics: The reader for a case's own metrics.
    """

    def __init__(
        self,
        report: Report,
        target: Target | None,
        shared: Sequence[Metric] | None,
        metrics: MetricReader,
    ) -> None:
        self._report = report
        self._target = target
        self._shared = shared
        self._metrics = metrics
        self._expects_text = bool(target and isinstance(target.output, TextType))
        self._folder = Path()
        self._cases: list[Case] = []
        self._lines: dict[str, int] = {}

    def read(self, keys: MappingReader, folder: Path) -> list[Case]:
        given, self._folder = keys.get("cases"), folder
        if given and isinstance(given.value, list):
            for item in given.value:
                if keys.read_value("cases", _A_CASE, item):
                    self._read_item(MappingReader(self._report, item, "cases"))
        elif given:
            path = folder / given.value.strip()
            if (text := self._table_text(keys, path)) is not None and self._target:
                self._read_table(path, text, self._target)
        if self._grades_nothing and not self._report.faults:
            self._warn_of_unchecked()
        return self._cases

    @property
    def _grades_nothing(self) -> bool:
        """Whether the suite's own metrics, if any, are only limits, which any answer can meet."""
        limits = (max_time, max_tokens, max_usd)
        return self._shared is not None and all(isinstance(m, limits) for m in self._shared)

    def _warn_of_unchecked(self) -> None:
        """Warn of cases with no `expect` among others that have one.

        Such a case is probably unfinished, or a footnote in a spreadsheet.
        """
        ran = [case for case in normalise_cases(self._cases) if not case.skip]
        unchecked = [case.name for case in ran if case.expect is None and not case.metrics]
        if unchecked and len(unchecked) < len(ran):
            logger.warning(
                "these cases have no `expect`, and pass on any answer: %s", listed(unchecked)
            )

    def _read_item(self, keys: MappingReader) -> None:
        keys.read_closed(dict.fromkeys(_KEYS, forms.anything), {}, "a case")
        if keys.is_faulty("input"):
            return
        values = {key: item.plain() for key, item in keys.written.value.items()}
        for key in ("name", "expect") if self._expects_text else ("name",):
            if key in values:
                values[key] = as_spelled(keys.get(key), self._report.lines)
        if "expect" in values and not self._expects_text:
            try:
                check_digits(keys.written.value["expect"], self._report.lines)
            except ValueError as error:
                keys.fault("key-type", "expect", str(error))
        own = self._metrics.read(keys, "metrics")
        self._add(values, None if keys.is_faulty("expect") else own, keys.place)

    def _table_text(self, keys: MappingReader, path: Path) -> str | None:
        try:
            if path.suffix.lower() not in _READERS:
                why = "is not named .csv or .jsonl; save it as CSV or as JSON Lines"
            elif path.stat().st_size > MAX_TABLE_BYTES:
                why = f"is larger than {MAX_TABLE_BYTES >> 20} MB; split the suite"
            else:
                return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            why = 'is not UTF-8; save it as UTF-8 (in Excel, as "CSV UTF-8")'
        except (OSError, ValueError) as error:
            why = f"cannot be read ({getattr(error, 'strerror', error)}); put it beside the suite"
        self._report.faults.append(keys.place("cases").fault("broken-table", f"{path} {why}"))
        return None

    def _read_table(self, path: Path, text: str, target: Target) -> None:
        lines, faults = text.split("\n"), self._report.faults
        before = len(faults)

        def place(line: int) -> Place:
            return Place(str(path), line, 1, "cases", lines[line - 1][:200])

        def report_fault(line: int, code: str, message: str) -> None:
            faults.append(place(line).fault(code, message))

        exact = exact_output_of(target)
        output = exact if isinstance(exact, ObjectType) else target.output
        table = CaseTable(target.input, output, report_fault)
        for found in _READERS[path.suffix.lower()](table, text):
            self._add(found.values, [], dict.fromkeys(_KEYS, place(found.line)).__getitem__)
        if len(faults) > before:
            return
        ignored = listed(table.ignored)
        if not self._cases:
            report_fault(1, "broken-table", "the table has no cases; add a row")
        elif ignored and self._shared == [] and all(case.expect is None for case in self._cases):
            why = f"nothing would be checked, as {ignored} is not read; name the answers `expect`"
            report_fault(1, "unknown-key", why)
        elif ignored:
            logger.warning("%s: these columns are not read: %s", path.name, ignored)

    def _beside_the_suite(self, file: Any, _: object) -> Any:
        return str(self._folder / file) if is_path(file) else file

    def _add(
        self, values: dict[str, Any], own: Sequence[Metric] | None, place: Callable[[str], Place]
    ) -> None:
        def fault(code: str, key: str, message: str) -> None:
            self._report.faults.append(place(key).fault(code, message))

        try:
            values = as_json(values)
        except ValueError as error:
            return fault("key-type", "input", str(error))
        expect, name = values.get("expect"), values.get("name")
        if self._expects_text and isinstance(expect, int | float):
            expect = text_of(expect)
        name = "" if name is None else comparable(text_of(name))
        input = values.get("input")
        if self._target:
            input = map_files(input, self._target.input, self._beside_the_suite)
        case = Case(input, expect, name, skip_reason(values.get("skip")), own or ())
        self._cases.append(case)
        if name in self._lines:
            why = f"line {self._lines[name]} has this name too; give each case a name of its own"
            fault("duplicate-case", "name", why)
        elif name:
            self._lines[name] = place("name").line
        if case.input is None and not case.skip:
            return fault("missing-key", "input", "this case has no `input`; give it one")
        can_judge_expect = own is not None and self._shared is not None
        for key, why in (
            case_problems(case, self._target, self._shared or ()) if self._target else ()
        ):
            if key == "input" or can_judge_expect:
                fault(f"{key}-mismatch", key, why)
        return None
