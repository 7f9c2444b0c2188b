"""Gives the text of a suite's YAML, CSV or JSON Lines with one more case at its end.

The case is spliced in as text, so that every comment and all layout stay as they were.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from rabbet.errors import Refused
from rabbet.evals.files.case_tables import CaseTable, known_columns
from rabbet.evals.targets import Target
from rabbet.tables.columns import ColumnPath
from rabbet.tables.rows import read_table

_FORMULA = ("=", "+", "-", "@")


def table_named_in(suite: str) -> str | None:
    """The file that has a sound suite's cases, unless they are in the suite itself."""
    cases = _cases_in(suite)[0]
    return cases.value.strip() if isinstance(cases.value, str) else None


def with_yaml_case(suite: str, case: dict[str, Any]) -> str:
    cases, next_line = _cases_in(suite)
    if cases.flow_style:
        at = cases.value[-1].end_mark.index
        return f"{suite[:at]}, {json.dumps(case, ensure_ascii=False)}{suite[at:]}"
    lines, newline = _ended(suite).split("\n")[:-1], _newline(suite)
    first = next(at for at in range(cases.start_mark.line, len(lines)) if _is_item(lines[at]))
    indent = lines[first][: lines[first].index("-")]
    end = next((at for at in range(first, len(lines)) if lines[at].startswith("...")), len(lines))
    end = min(end, next_line or end)
    # A comment that is indented further may be a line of the last case's text.
    while re.fullmatch(rf"\s*| {{0,{len(indent)}}}#.*", lines[end - 1]):
        end -= 1
    is_spaced = any(
        not lines[at - 1].strip() and lines[at].startswith(f"{indent}-")
        for at in range(first + 1, end)
    )
    added = [""] * is_spaced + [line and indent + line for line in as_yaml([case]).split("\n")[:-1]]
    lines[end:end] = [line + newline.removesuffix("\n") for line in added]
    return "\n".join([*lines, ""])


def as_yaml(data: Any) -> str:
    writer, text = YAML(pure=True), io.StringIO()
    writer.width = 2**30
    writer.dump(_styled(data), text)
    return text.getvalue()


def with_json_line(table: str, case: dict[str, Any]) -> str:
    return _ended(table) + json.dumps(case, ensure_ascii=False) + _newline(table)


def with_csv_row(text: str, case: dict[str, Any], target: Target) -> str:
    """Raises `Refused` if the table has no column for some part of the case."""
    table = read_table(lambda: re.split(r"\r\n?|\n", text), known_columns)
    assert table is not None
    reader = CaseTable(target.input, target.output, lambda *_: None)
    places = [(found := reader.place(name)) and found[0] for name in table.header.cells]
    if lacking := ", ".join(f"`{'.'.join(each)}`" for each in _unplaced(case, (), places)):
        raise Refused(f"The table has no column for {lacking}: leave that out, or add the column.")
    cells = []
    for place in places:
        value: Any = case if place else None
        for key in place or ():
            value = value.get(key) if isinstance(value, dict) else None
        cells.append(_cell(value))
    row = io.StringIO()
    csv.writer(row, delimiter=table.delimiter).writerow(cells)
    return _ended(text) + row.getvalue().removesuffix("\r\n") + _newline(text)


def _unplaced(value: Any, path: ColumnPath, places: list[Any]) -> Iterator[ColumnPath]:
    if value is None or path in places:
        return
    if not (isinstance(value, dict) and any(each and each[: len(path)] == path for each in places)):
        yield path
        return
    for key, part in value.items():
        yield from _unplaced(part, (*path, key), places)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        # After a space a spreadsheet takes it for text, and the reader drops the space.
        return f" {value}" if value.startswith(_FORMULA) else value
    text = "" if value is None else json.dumps(value, ensure_ascii=False)
    return f"{text}0" if re.fullmatch(r"-?\d+\.\d{3}", text) else text  # 1.234 could be thousands.


def _cases_in(suite: str) -> tuple[Any, int | None]:
    """The node of `cases`, and the line of the key after it."""
    pairs = YAML(typ="safe", pure=True).compose(suite).value
    at = next(at for at, (key, _) in enumerate(pairs) if key.value == "cases")
    return pairs[at][1], pairs[at + 1][0].start_mark.line if pairs[at + 1 :] else None


def _is_item(line: str) -> bool:
    return re.match(r" *-(\s|$)", line) is not None


def _styled(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _styled(part) for key, part in data.items()}
    if isinstance(data, list):
        return [_styled(part) for part in data]
    if not isinstance(data, str) or data.isprintable():
        return data
    is_plain = (
        data.replace("\n", "").isprintable() and data.strip() == data.removesuffix("\n") != ""
    )
    return LiteralScalarString(data) if is_plain else DoubleQuotedScalarString(data)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _ended(text: str) -> str:
    return text if text.endswith("\n") else text + _newline(text)
