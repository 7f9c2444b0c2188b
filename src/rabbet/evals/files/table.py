"""Reads CSV as spreadsheets save it: with any delimiter, a title or blank rows."""

import csv
import re
from collections.abc import Callable, Iterator

from msgspec import Struct

DELIMITERS = ",;\t|"
TITLE_LINES = 50

_NO_DELIMITER = "\x1f"


class TableError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Row(Struct, frozen=True):
    line: int
    cells: list[str]


class Table(Struct, frozen=True):
    header: Row
    rows: list[Row]
    delimiter: str


def read_table(text: str, known_columns: Callable[[list[str]], int]) -> Table | None:
    """Find the header and the delimiter, and read the rows. Return None if there is no header.

    The header is the first line with the most known columns, since a title may happen to contain a
    column's name. The lines of `text` must end in plain newlines.
    """
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = [f"{line}\n" for line in text.split("\n")]
    splits = {
        (at, delimiter): next(_rows([line], delimiter, at)).cells
        for at, line in enumerate(lines[:TITLE_LINES])
        for delimiter in DELIMITERS
    }
    at, delimiter = max(splits, key=lambda k: (known_columns(splits[k]), -k[0], len(splits[k])))
    if not known_columns(splits[at, delimiter]):
        return None
    # With one column, a comma or a semicolon can only be part of the cell.
    return _table(lines[at:], delimiter if delimiter in lines[at] else _NO_DELIMITER, at)


def _table(lines: list[str], delimiter: str, skipped: int) -> Table:
    # Strict reading finds a quote that was never closed, but would refuse a space after one too.
    spaced = re.compile(rf'" +(?=[{re.escape(delimiter)}\n])|"[ \t]+(?=\n)')
    for _ in _rows([spaced.sub('"', line) for line in lines], delimiter, skipped, strict=True):
        pass
    header, *rows = _rows(lines, delimiter, skipped)
    rows = [row for row in rows if any(row.cells) and row.cells != header.cells]
    return Table(header, rows, delimiter)


def _rows(lines: list[str], delimiter: str, skipped: int, strict: bool = False) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = skipped + 1
    try:
        for cells in reader:
            yield Row(line, [cell.strip() for cell in cells])
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise TableError(
            line,
            "a quote in this row does not close its cell: put the whole cell in quotes, and write "
            'each quote inside it twice, as in "a ""quoted"" word"',
        ) from None
