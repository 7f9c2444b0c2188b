"""Converts the text of a table's cell to a value of its column's type."""

import json
import math
import re
from decimal import Decimal
from typing import Any

from rabbet.tables.text import comparable, preview
from rabbet.values import ValueType, describe, load_json, shape_of
from rabbet.values.numbers import load_written, with_decimals
from rabbet.values.schema_parts import alternatives
from rabbet.values.types import (
    BooleanType,
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    IntegerType,
    JsonType,
    ListType,
    NumberType,
    ObjectType,
    holds,
)

BOOLEANS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "0"), False
)

NOISE = Decimal("1e-6")
"""A float's rounding is overlooked only below this, so a cent or a unit always counts."""

_NUMBER = re.compile(r"[+-]?([0-9]{1,300}([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,'\s])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?")
# With the year first, a date is not ambiguous. Spreadsheets often add midnight to it.
_DAY = re.compile(r"([0-9]{4})([-/.])([0-9]{1,2})\2([0-9]{1,2})(?:[ T]0?0:00(?::00)?)?")
_MOMENT = re.compile(
    r"([0-9]{4})([-/.])([0-9]{1,2})\2([0-9]{1,2})"
    r"(?:[ T]([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)"
    r"(?: ?(Z|UTC|[+-][0-9]{2})(?:(?<=[0-9]):?([0-9]{2}))?)?)?"
)


def cell_value(cell: str, type: ValueType | None, delimiter: str) -> Any:
    """Convert a cell, or raise `ValueError`. Whether the value fits the type is checked later."""
    match type:
        case BooleanType():
            if cell.lower() not in BOOLEANS:
                raise ValueError(f"{preview(cell)} is not a boolean: write true or false")
            return BOOLEANS[cell.lower()]
        case NumberType() | IntegerType():
            return _number(cell, type, delimiter)
        case DecimalType():
            return _digits(cell, type, delimiter)
        case DateType() if day := _DAY.fullmatch(cell):
            return f"{day[1]}-{day[3]:0>2}-{day[4]:0>2}"
        case DateTimeType() if moment := _MOMENT.fullmatch(cell.upper()):
            return _datetime(*moment.groups())
        case JsonType():
            return _json_or_text(cell, type)
        case EnumType():
            alike = [
                each for each in type.values if comparable(each, True) == comparable(cell, True)
            ]
            return alike[0] if len(alike) == 1 else cell
        case ListType() | ObjectType():
            try:
                load_json(cell)
            except ValueError:
                raise ValueError(f"{preview(cell)} is not JSON of type {describe(type)}") from None
            return json_with_decimals(cell, type) if holds(type, DecimalType) else exact_json(cell)
    return cell


def _datetime(year: str, _: str, month: str, day: str, *time: str | None) -> str:
    hour, rest, zone, minutes = time
    zone = "Z" if zone in ("Z", "UTC") else f"{zone}:{minutes or '00'}" if zone else ""
    return f"{year}-{month:0>2}-{day:0>2}T{hour or 0:0>2}{rest or ':00'}{zone}"


def _json_or_text(cell: str, type: JsonType) -> Any:
    """Where either would do, only a list or an object is taken for JSON."""
    schema = load_json(type.json_of or "{}")
    kinds = {each.get("type") for each in alternatives([schema], schema)}
    takes_text = bool(kinds & {None, "string"})
    if takes_text and not (cell[0] in "{[" and kinds & {None, "array", "object"}):
        return cell
    try:
        load_json(cell)
    except ValueError:
        if takes_text:
            return cell
        raise ValueError(f"{preview(cell)} is not JSON: write this column as JSON") from None
    return exact_json(cell)


def as_float(written: str) -> float:
    """Read a number, or raise `ValueError` if a float would hold another one."""
    number = float(written)
    if math.isfinite(number) and number and abs(Decimal(written) - Decimal(repr(number))) >= NOISE:
        raise ValueError(
            f"{written:.40} has more digits than a float holds: write a whole number with no point "
            "or exponent, and a Decimal in quotes"
        )
    return number


def exact_json(text: str) -> Any:
    """Read valid JSON, or raise `ValueError` if a digit or a key's first value would be lost."""
    return json.loads(text, parse_float=as_float, object_pairs_hook=_object)


def json_with_decimals(text: str, type: ValueType) -> Any:
    """Read valid JSON, and keep the digits of each number that the type has as a decimal."""
    json.loads(text, object_pairs_hook=_object)
    return with_decimals(load_written(text), shape_of(type).schema)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"the key {preview(key)} has two values: keep one")
    return fields


def _number(cell: str, type: ValueType, delimiter: str) -> int | float:
    written = _digits(cell, type, delimiter)
    if written.lstrip("+-").isdigit():
        return int(written)
    if isinstance(type, IntegerType) and (exact := Decimal(written)) == int(exact):
        return int(exact)
    return as_float(written)


def _digits(cell: str, type: ValueType, delimiter: str) -> str:
    """The number with no grouping, and with a point for its decimal mark."""
    written = cell.replace("\N{MINUS SIGN}", "-")
    if ambiguous := _THOUSANDS_OR_DECIMALS.fullmatch(written):
        # Spreadsheets use semicolons in locales where the comma is the decimal mark.
        if ambiguous[1] == "," or delimiter == ";" or isinstance(type, IntegerType):
            whole, decimal = written.replace(ambiguous[1], ""), written.replace(",", ".") + "0"
            cure = f"write {whole} or {decimal}"
            raise ValueError(f"{preview(cell)} could be thousands or decimals: {cure}")
    elif grouped := _GROUPED.fullmatch(written):
        written = written.replace(grouped[1], "")
    if not _NUMBER.fullmatch(written):
        raise ValueError(f"{preview(cell)} is not a number: write one such as -12.5, with no unit")
    return written.replace(",", ".")
