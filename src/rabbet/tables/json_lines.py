"""Reads JSON Lines, where each line is one object."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rabbet.tables.cells import exact_json
from rabbet.tables.text import preview
from rabbet.values import load_json


def json_records(
    lines: Iterable[str], example: str, report_fault: Callable[[int, str, str], None]
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Yield each line's number, text and object.

    `report_fault` is called with the line, code and message of each fault.
    """
    for line, written in enumerate(lines, 1):
        if not written.strip():
            continue
        try:
            record = load_json(written)
            if not isinstance(record, dict):
                raise ValueError(f"it is {preview(record, 40)}")
        except ValueError as error:
            why = f"each line must be one JSON object, such as {example}; {error}"
            report_fault(line, "table-syntax", why)
            continue
        try:
            exact_json(written)
        except ValueError as error:
            report_fault(line, "key-type", str(error))
            continue
        yield line, written, record
