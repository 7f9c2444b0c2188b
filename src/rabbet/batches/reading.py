"""Reads and checks every row of a batch: from CSV, from JSON Lines or from a folder of files."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from rabbet.batches.columns import Columns, Places, read_cell
from rabbet.batches.folder import files_in, row_of_file
from rabbet.batches.input_row import InputRow, checked_row
from rabbet.errors import Refused
from rabbet.flow.faults import Fault, FlowFaults, Place
from rabbet.runtime.loading import Program
from rabbet.tables.cells import json_with_decimals
from rabbet.tables.columns import ColumnPath
from rabbet.tables.dates import DateOrder
from rabbet.tables.json_lines import json_records
from rabbet.tables.rows import LONGEST_CELL, TITLE_LINES, Table, TableError, read_table
from rabbet.values.types import (
    DateTimeType,
    DateType,
    DecimalType,
    Field,
    NumberType,
    ObjectType,
    holds,
)

MOST_FAULTS = 1000

_NOT_UTF8 = 'this is not UTF-8: save it as UTF-8 (in Excel, as "CSV UTF-8")'
_DECIMALS = re.compile(r"([.,])([0-9]{1,2}|[0-9]{4,})$")
_ONE_WORD = re.compile(r"[^\W\d]\w{0,39}")


class RowReader:
    def __init__(
        self, program: Program, path: Path, column: str | None, inputs: Mapping[str, Any]
    ) -> None:
        self.notes: list[str] = []
        self.delimiter = ","
        self.decimal_mark = "."
        """These two are as the table has them, once its rows have been read."""
        self._program = program
        self._path = path
        self._columns = Columns(program, column, inputs)
        self._faults: list[Fault] = []

    def rows(self) -> Iterator[InputRow]:
        """Yield the sound rows, and then raise `FlowFaults` if there were any others."""
        count = 0
        try:
            for row in self._sound_rows():
                count += 1
                yield row
        except TableError as error:
            self._fault(error.line, "table-syntax", str(error))
        if not (count or self._faults):
            self._fault(1, "broken-table", "there are no rows here: add one")
        if self._faults:
            raise FlowFaults(self._faults)

    def _sound_rows(self) -> Iterator[InputRow]:
        suffix = self._path.suffix.lower()
        if self._path.is_dir():
            return self._from_folder()
        if not self._path.is_file():
            raise Refused(f"there is no file or folder {self._path}: check the path")
        if suffix in (".csv", ".tsv"):
            return self._from_csv()
        if suffix in (".jsonl", ".ndjson"):
            return self._from_json_lines()
        raise Refused(f"{self._path} is not named .csv or .jsonl: save it as CSV or as JSON Lines")

    def _fault(self, line: int, code: str, message: str, file: Path | None = None) -> None:
        place = Place(str(file or self._path), line)
        self._faults.append(place.fault(code, message))
        if len(self._faults) == MOST_FAULTS:
            why = f"checking stopped after {MOST_FAULTS:,} faults: mend those, and try again"
            raise FlowFaults([*self._faults, place.fault("too-many", why)])

    def _lines(self) -> Iterator[str]:
        # Bad bytes are let through as surrogates, so that their line can be named.
        with self._path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for at, line in enumerate(iter(partial(file.readline, LONGEST_CELL), ""), 1):
                if len(line) == LONGEST_CELL:
                    raise TableError(at, f"this line is over {LONGEST_CELL >> 20} MB: shorten it")
                if re.search("[\0\udc80-\udcff]", line):
                    raise TableError(at, _NOT_UTF8)
                yield line.removesuffix("\n")

    def _table(self) -> Table | None:
        if table := read_table(self._lines, self._columns.count_known):
            return table
        # A first line of one word heads the only column. A longer one may be a row, or a title.
        first = next(filter(str.strip, islice(self._lines(), TITLE_LINES)), "").strip().strip('"')
        if _ONE_WORD.fullmatch(first):
            self._columns.accept_only_column(first)
            return read_table(self._lines, self._columns.count_known)
        return None

    def _from_csv(self) -> Iterator[InputRow]:
        if (table := self._table()) is None:
            why = f"none of the first {TITLE_LINES} lines names the input"
            return self._fault(1, "missing-key", f"{why}: add {self._columns.wanted}")
        header = table.header.cells
        if (places := self._places(header, table.header.line, required=True)) is None:
            return None
        labels, orders = _labels(header), self._date_orders(places)
        self.delimiter = table.delimiter
        self.decimal_mark = "," if table.delimiter == ";" else "."
        for row in table.rows:
            is_stray = len(row.cells) == 1 and sum(map(bool, header)) > 1
            stray = "this row has one cell, as a footnote would: delete it, or add the other cells"
            if problem := stray if is_stray else table.overflow(row):
                self._fault(row.line, "table-syntax", problem)
                continue
            cells = [*row.cells, *[""] * len(header)]
            own = {name: cell for name, cell in zip(header, cells, strict=False) if name in places}
            given, unread = self._read(own, places, orders)
            if not unread:
                written = {name: cells[at] for at, name in labels}
                yield from self._row(row.line, written, given, places)
            for name, problem in unread.items():
                self._fault(row.line, "key-type", f"column `{name}`: {problem}")
            if unread:
                self._blame(row.line, {n: places[n] for n in places if n not in unread}, given)
        return None

    def _date_orders(self, places: Places) -> dict[str, DateOrder]:
        """Any row may settle a column's order, so this reads the table once beforehand."""
        dated = [n for n, (_, type) in places.items() if isinstance(type, DateType | DateTimeType)]
        orders = {name: DateOrder() for name in dated}
        if orders and (table := self._table()):
            for row in table.rows:
                for name, cell in zip(table.header.cells, row.cells, strict=False):
                    if name in orders:
                        orders[name].learn(cell)
        return orders

    def _read(
        self, cells: dict[str, str], places: Places, orders: dict[str, DateOrder]
    ) -> tuple[dict[ColumnPath, Any], dict[str, str]]:
        """A row's values, and what is wrong with each cell that gives none."""
        given, unread = {}, {}
        for name, cell in cells.items():
            path, type = places[name]
            try:
                if cell:
                    text = orders[name].year_first(cell) if name in orders else cell
                    given[path] = read_cell(text, type, self.delimiter)
            except ValueError as error:
                unread[name] = str(error)
            if isinstance(type, NumberType | DecimalType) and (mark := _DECIMALS.search(cell)):
                self.decimal_mark = mark[1]
        return given, unread

    def _blame(self, line: int, places: Places, given: dict[ColumnPath, Any]) -> bool:
        """Report each column of a faulty row that is wrong by itself. Gives whether any is."""
        problems = list(self._columns.problems(places, given))
        for problem in problems:
            self._fault(line, "input-mismatch", problem)
        return bool(problems)

    def _from_json_lines(self) -> Iterator[InputRow]:
        keys: list[str] | None = None
        places = None
        for line, written, record in json_records(self._lines(), '{"input": "…"}', self._fault):
            if keys != list(record):
                if keys is None and len(record) == 1:
                    self._columns.accept_only_column(next(iter(record)))
                keys = list(record)
                places = self._places(keys, line, required=False)
            if places == {}:
                why = f"no key here names the input: add {self._columns.wanted}"
                self._fault(line, "missing-key", why)
            elif places:
                read = record
                if holds(self._columns.type, DecimalType):
                    types = {key: Field(type) for key, (_, type) in places.items()}
                    read = json_with_decimals(written, ObjectType(types))
                given = {places[key][0]: read[key] for key in places if read[key] is not None}
                yield from self._row(line, record, given, {})

    def _places(self, names: list[str], line: int, *, required: bool) -> dict[str, Any] | None:
        try:
            lacking = list(self._columns.lacking(names, required=required))
        except ValueError as error:
            self._fault(line, "twin-keys", str(error))
            return None
        for message in lacking:
            self._fault(line, "missing-key", message)
        places = self._columns.places(names)
        is_whole = [path for path, _ in places.values()] == [()]
        if is_whole and "input" not in places and not self.notes:
            self.notes.append(f"The input is the column `{next(iter(places))}`.")
        return None if lacking else places

    def _row(
        self, line: int, columns: dict[str, Any], given: dict[ColumnPath, Any], places: Places
    ) -> Iterator[InputRow]:
        type, folder = self._columns.type, self._path.parent
        try:
            value = self._columns.value(given)
            row = checked_row(self._program, type, f"line {line}", columns, value, folder)
        except (ValueError, OSError) as error:
            if not self._blame(line, places, given):
                self._fault(line, "input-mismatch", str(error))
        else:
            yield row

    def _from_folder(self) -> Iterator[InputRow]:
        for file in files_in(self._path):
            try:
                row = row_of_file(self._program, self._columns, file, self._path)
            except (ValueError, OSError) as error:
                self._fault(1, "input-mismatch", str(error), file)
            else:
                yield row


def _labels(header: list[str]) -> list[tuple[int, str]]:
    """Each column that has a name, with its position. A name that comes twice is numbered."""
    labels: dict[str, int] = {}
    for at, name in enumerate(header):
        if name:
            labels[f"{name} ({at + 1})" if name in labels else name] = at
    return [(at, name) for name, at in labels.items()]
