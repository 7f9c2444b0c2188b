"""Reads cases from a CSV or JSON Lines file, whose column names say where each value goes."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from msgspec import Struct

from rabbet.evals.matching import text_of
from rabbet.tables.cells import BOOLEANS, cell_value
from rabbet.tables.columns import ColumnPath, field_named, plain_name, put
from rabbet.tables.json_lines import json_records
from rabbet.tables.rows import TITLE_LINES, Row, Table, TableError, read_table
from rabbet.values import ValueType, describe, nearest
from rabbet.values.types import ListType, ObjectType, TextType

KEYS = ("input", "expect", "name", "skip")
_COLUMN = re.compile(rf"({'|'.join(KEYS)})\s*(\.\s*\w.*)?", re.IGNORECASE)


class TableCase(Struct, frozen=True):
    """One case's values as read from a table, and the line that they are on."""

    line: int
    values: dict[str, Any]


class CaseTable:
    """Reads the cases of one table, converting each cell to the target's type for its column.

    Args:
        input: The target's input type.
        output: The target's output type, or None if that is not known.
        report_fault: Called with the line, code and message of each fault. Reading then goes on.
    """

    def __init__(
        self,
        input: ValueType,
        output: ValueType | None,
        report_fault: Callable[[int, str, str], None],
    ) -> None:
        self.ignored: list[str] = []
        """The columns that are not read, such as the user's own notes."""
        self._types = {"input": input, "expect": output}
        self._report_fault = report_fault
        self._places: dict[str, tuple[ColumnPath, ValueType | None] | None] = {}

    def from_csv(self, text: str) -> Iterator[TableCase]:
        try:
            table = read_table(lambda: text.split("\n"), known_columns)
        except TableError as error:
            return self._report_fault(error.line, "table-syntax", str(error))
        if table is None:
            output = self._types["expect"]
            fields = output.fields if isinstance(output, ObjectType) else ()
            expected = next((f"expect.{name}" for name in fields), "expect")
            cure = f"give the table a header such as `input,{expected}`"
            why = f"none of the first {TITLE_LINES} lines names an `input` column: {cure}"
            return self._report_fault(1, "missing-key", why)
        if self._are_usable(table.header.cells, table.header.line):
            found = (self._from_row(row, table) for row in table.rows)
            yield from filter(None, found)
        return None

    def from_json_lines(self, text: str) -> Iterator[TableCase]:
        example = '{"input": "…", "expect": "…"}'
        for line, _, record in json_records(text.split("\n"), example, self._report_fault):
            if self._are_usable(record, line):
                values: dict[str, Any] = {}
                for key, value in record.items():
                    known = self._places[key]
                    if known and (value is not None or self._may_be_absent(known[0])):
                        put(values, known[0], value)
                yield TableCase(line, values)

    def _may_be_absent(self, place: ColumnPath) -> bool:
        """Whether it is an optional field of `expect`, so that a null there expects no value."""
        type, is_optional = self._types["expect"], False
        for name in place[1:] if place[0] == "expect" else ():
            assert isinstance(type, ObjectType)
            field = type.fields[name]
            type, is_optional = field.type, field.optional
        return is_optional

    def _from_row(self, row: Row, table: Table) -> TableCase | None:
        header = table.header.cells
        if why := table.overflow(row):
            self._report_fault(row.line, "table-syntax", why)
            return None
        values: dict[str, Any] = {}
        sound = True
        for name, cell in zip(header, row.cells, strict=False):
            if cell and (known := self._places[name]):
                place, type = known
                # Even for a typed output, `expect` may be plain text for `contains` or a judge.
                is_text = place == ("expect",) and isinstance(type, ObjectType | ListType)
                is_text = is_text and cell[0] not in "{["
                try:
                    put(values, place, cell if is_text else cell_value(cell, type, table.delimiter))
                except ValueError as error:
                    self._report_fault(row.line, "key-type", f"column `{name}`: {error}")
                    sound = False
        return TableCase(row.line, values) if sound else None

    def _are_usable(self, names: Iterable[str], line: int) -> bool:
        usable = True
        placed: dict[ColumnPath, str] = {}
        for name in names:
            if name not in self._places:
                try:
                    self._places[name] = self.place(name)
                except ValueError as error:
                    self._places[name] = None
                    self._report_fault(line, "unknown-key", f"column `{name}`: {error}")
                    usable = False
            if known := self._places[name]:
                place = known[0]
                overlapping = (n for p, n in placed.items() if place[: len(p)] == p[: len(place)])
                if other := next(overlapping, None):
                    why = f"`{other}` and `{name}` give the same value: keep one"
                    self._report_fault(line, "twin-keys", why)
                    usable = False
                placed[place] = name
        return usable

    def place(self, name: str) -> tuple[ColumnPath, ValueType | None] | None:
        """A column's path and type, or None if it is ignored. A bad name is a `ValueError`."""
        first, *fields = name.split(".")
        key = plain_name(first)
        if key not in KEYS:
            meant = next((each for each in KEYS[:2] if key.startswith(each)), None)
            if meant := meant or next(iter(get_close_matches(key, KEYS, cutoff=0.75)), None):
                also = f" or `{meant}.FIELD`" if meant in self._types else ""
                raise ValueError(f"did you mean `{meant}`{also}? If not, give it another name")
            self.ignored += [name] if name else []
            return None
        place, type = [key], self._types.get(key)
        for field in fields:
            if not isinstance(type, ObjectType):
                what = "text" if type is None or isinstance(type, TextType) else describe(type)
                raise ValueError(f"`{'.'.join(place)}` is {what}, and has no fields")
            found = field_named(field, type)
            if found is None:
                meant = nearest(field, type.fields)
                cure = f"did you mean `{meant}`?" if meant else f"it is {describe(type)}"
                raise ValueError(f"`{'.'.join(place)}` has no field `{field.strip()}`; {cure}")
            place.append(found)
            type = type.fields[found].type
        return tuple(place), type


def skip_reason(value: Any) -> str | None:
    """Read a `skip` value, which is a reason or a yes or no. None means that the case runs."""
    text = "" if value is None else text_of(value).strip()
    if text.lower() in BOOLEANS:
        return "skipped" if BOOLEANS[text.lower()] else None
    return text or None


def known_columns(cells: list[str]) -> int:
    """Count the known column names in a line. A line with no `input` column counts as 0."""
    keys = [known[1].lower() for cell in cells if (known := _COLUMN.fullmatch(cell))]
    return len(keys) if "input" in keys else 0
