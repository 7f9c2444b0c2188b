"""Writes a batch's results as CSV or JSON Lines. The file is replaced whole or not at all."""

import codecs
import csv
import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

from rabbet.batches.sheet import Sheet
from rabbet.errors import Refused
from rabbet.tables.columns import ColumnPath
from rabbet.tables.rows import DELIMITERS
from rabbet.values.display import brief
from rabbet.values.types import DecimalType, ObjectType, ValueType

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
_DEEPEST = 3
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)*([eE][+-]?[0-9]+)?")


class Output:
    """Raises `Refused` at once if the file could not be written, or is part of the input."""

    def __init__(self, path: Path, table: Path, type: ValueType | None) -> None:
        if path.suffix.lower() not in _DELIMITERS:
            raise Refused(f"{path} is not named .csv or .jsonl: give the output one of those names")
        self._delimiter = _DELIMITERS[path.suffix.lower()]
        self._path = real = path.resolve()
        self._type = type
        self._columns = dict(_leaves(type))
        self._decimal_mark = "."
        # Excel marks the UTF-8 that it saves, and garbles accents in a file without that mark.
        self._encoding = "utf-8-sig" if self._delimiter and _has_mark(table) else "utf-8"
        self.check_is_not(table)
        if table.is_dir() and real.is_relative_to(table.resolve()):
            raise Refused(f"{path} would become a row of {table}: write it outside that folder")
        if not real.parent.is_dir():
            raise Refused(f"there is no folder {real.parent} for the output: make it first")
        is_usable = not real.exists() or (real.is_file() and os.access(real, os.W_OK))
        if not (is_usable and os.access(real.parent, os.R_OK | os.W_OK)):
            raise Refused(f"{path} cannot be written: check its permissions, or name another file")

    def write_like(self, delimiter: str, decimal_mark: str) -> None:
        """Take the table's way of writing, which is that of the spreadsheet that saved it."""
        if self._delimiter:
            self._decimal_mark = decimal_mark
        if self._delimiter == "," and delimiter in DELIMITERS:
            self._delimiter = delimiter

    def check_is_not(self, input: Path) -> None:
        if self._path.exists() and input.exists() and self._path.samefile(input):
            raise Refused(f"the output would overwrite the input, {input}: name another file")

    def write(self, sheet: Sheet) -> None:
        with _replacing(self._path, self._encoding) as file:
            if self._delimiter:
                writer = csv.writer(file, delimiter=self._delimiter)
                writer.writerows(map(as_cell, cells) for cells in self._cells(sheet))
                return
            for number, row, result in sheet.results():
                record = {"row": number, "input": row.columns, **result}
                file.write(json.dumps(record, ensure_ascii=False) + "\n")

    def _cells(self, sheet: Sheet) -> Iterator[list[Any]]:
        outputs = [".".join(("output", *path)) for path in self._columns]
        ours = ["status", *outputs, "error", "run", "tokens", "cost"]
        header: list[str] = []
        for name in sheet.columns:
            while name in ours or name in header:
                name = f"input.{name}"
            header.append(name)
        yield [*header, *ours]
        for _, row, result in sheet.results():
            parts = _split(result.get("output"), self._type)
            cost = result.get("cost")
            yield [
                *map(row.columns.get, sheet.columns),
                result["status"],
                *(self._as_written(parts.get(at), type) for at, type in self._columns.items()),
                problem_of(result),
                result.get("run"),
                result.get("tokens", {}).get("total"),
                self._as_written(cost and round(cost, 10), None),
            ]

    def _as_written(self, value: Any, type: ValueType | None) -> Any:
        if isinstance(value, float):
            return f"{Decimal(repr(value)):f}".replace(".", self._decimal_mark)
        is_decimal = isinstance(type, DecimalType) and isinstance(value, str)
        return value.replace(".", self._decimal_mark) if is_decimal else value


def _leaves(
    type: ValueType | None, path: ColumnPath = ()
) -> Iterator[tuple[ColumnPath, ValueType | None]]:
    """The output's columns: one for each field, and for each field of a field."""
    if isinstance(type, ObjectType) and type.fields and len(path) < _DEEPEST:
        for name, field in type.fields.items():
            yield from _leaves(field.type, (*path, name))
    else:
        yield path, type


def _split(value: Any, type: ValueType | None, path: ColumnPath = ()) -> dict[ColumnPath, Any]:
    """After a hand-off or an edit, a value may be of another type. It goes in its first column."""
    fields = type.fields if isinstance(type, ObjectType) and len(path) < _DEEPEST else {}
    if not (fields and isinstance(value, dict) and value.keys() <= fields.keys()):
        return {next(_leaves(type, path))[0]: value}
    parts = (_split(each, fields[name].type, (*path, name)) for name, each in value.items())
    return {at: leaf for part in parts for at, leaf in part.items()}


def _has_mark(table: Path) -> bool:
    if not table.is_file():
        return False
    with table.open("rb") as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8


def problem_of(result: dict[str, Any]) -> str:
    """Why a row is not done, in one text."""
    if error := result.get("error"):
        return f"{error['kind']}: {error['message']}"
    return "; ".join(map(_waiting_for, result.get("waiting", ())))


def _waiting_for(wait: dict[str, Any]) -> str:
    if wait["kind"] == "timer":
        due = datetime.fromtimestamp(wait["deadline"]).astimezone()
        about = f"due {due.isoformat(' ', 'seconds')}"
    elif wait["kind"] == "question":
        labels = ", ".join(option["label"] for option in wait.get("options", ()))
        about = brief(wait["question"], 500) + (f" ({labels})" if labels else "")
    else:
        about = f"{wait.get('tool')} {brief(wait.get('args'), 500)}"
    return f"{wait['kind']} at {wait['visit']}: {about}"


def as_cell(value: Any) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


@contextmanager
def _replacing(path: Path, encoding: str) -> Iterator[TextIO]:
    """The draft always has the same name, so the next write clears up after a kill."""
    draft = path.with_name(f".{path.name}.part")
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # The same command may be running twice.
        draft.unlink(missing_ok=True)
        with draft.open("x", encoding=encoding, errors="backslashreplace", newline="") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
        os.close(folder)
