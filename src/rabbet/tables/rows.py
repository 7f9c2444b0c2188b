"""Reads CSV as spreadsheets save it: with any delimiter, a title or blank rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec import Struct

from rabbet.tables.text import preview

DELIMITERS = ",;\t|"
TITLE_LINES = 50
LONGEST_CELL = 32 << 20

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
    rows: Iterator[Row]
    """They are read as they are asked for, so a table need not fit in memory."""
    delimiter: str

    def overflow(self, row: Row) -> str | None:
        """The message for a row that has cells beyond the last named column."""
        width = max(at for at, name in enumerate(self.header.cells, 1) if name)
        if not any(row.cells[width:]):
            return None
        cure = f"put a cell that holds {preview(self.delimiter)} in quotes, or name the column"
        return f"this row has more cells than the header: {cure}"


def read_table(
    lines: Callable[[], Iterable[str]], known_columns: Callable[[list[str]], int]
) -> Table | None:
    """Find the header and the delimiter, and read the rows. Return None if there is no header.

    The header is the first line with the most known columns, since a title may happen to contain a
    column's name. Each call of `lines` gives the lines from the first on, without their endings.
    """
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    top = list(islice(lines(), TITLE_LINES))
    splits = {
        (at, delimiter): next(_rows([f"{line}\n"], delimiter, at)).cells
        for at, line in enumerate(top)
        for delimiter in DELIMITERS
    }
    ranks = {key: (known_columns(cells), -key[0], len(cells)) for key, cells in splits.items()}
    best = max(ranks, key=ranks.__getitem__, default=None)
    if best is None or not ranks[best][0]:
        return None
    at, delimiter = best
    # With one column, a comma or a semicolon can only be part of the cell.
    delimiter = delimiter if delimiter in top[at] else _NO_DELIMITER
    return _table(lambda: (f"{line}\n" for line in islice(lines(), at, None)), delimiter, at)


def _table(lines: Callable[[], Iterable[str]], delimiter: str, skipped: int) -> Table:
    # Strict reading finds a quote that was never closed, but would refuse a space after one too.
    spaced = re.compile(rf'" +(?=[{re.escape(delimiter)}\n])|"[ \t]+(?=\n)')
    for _ in _rows((spaced.sub('"', line) for line in lines()), delimiter, skipped, strict=True):
        pass
    rows = _rows(lines(), delimiter, skipped)
    header = next(rows)
    return Table(
        header, (row for row in rows if any(row.cells) and row.cells != header.cells), delimiter
    )


def _rows(
    lines: Iterable[str], delimiter: str, skipped: int, strict: bool = False
) -> Iterator[Row]:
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
