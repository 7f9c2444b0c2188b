"""What a flow type asks of a value beyond the structure that its JSON Schema has checked."""

from collections.abc import Callable
from copy import deepcopy
from decimal import Decimal
from typing import Any

from rabbet.values.formats import (
    DATE_FORMAT,
    DATETIME_FORMAT,
    DECIMAL_FORMAT,
    FORMATS,
    Format,
    matcher,
)
from rabbet.values.types import (
    DateTimeType,
    DateType,
    DecimalType,
    ListType,
    ObjectType,
    StringType,
    ValueType,
    holds,
    parts_of,
)
from rabbet.values.validation import Mismatch, mismatch_error
from rabbet.values.wording import ValuePath, came, quoted

Special = Callable[[Any, ValueType, ValuePath], Any]
"""Returns what stands for a part of a value, or `NotImplemented`. It may raise `Mismatch`."""


def format_of(type: ValueType) -> Format | None:
    match type:
        case DateType():
            return DATE_FORMAT
        case DateTimeType():
            return DATETIME_FORMAT
        case DecimalType():
            return DECIMAL_FORMAT
        case StringType():
            return FORMATS.get(type.format or "")
    return None


def needs_refining(type: ValueType) -> bool:
    return any(
        format_of(part)
        or (isinstance(part, StringType) and part.pattern)
        or (isinstance(part, ObjectType) and any(f.has_default for f in part.fields.values()))
        for part in parts_of(type)
    )


def refined(type: ValueType, value: Any, path: ValuePath, special: Special | None = None) -> Any:
    """The value with its formats read and its defaults filled in. Raises `Mismatch`."""
    problems: list[tuple[ValuePath, str]] = []

    def refine(value: Any, type: ValueType, path: ValuePath) -> Any:
        try:
            if special and (other := special(value, type, path)) is not NotImplemented:
                return other
            if isinstance(type, ListType):
                return [refine(item, type.item, (*path, at)) for at, item in enumerate(value)]
            if not isinstance(type, ObjectType):
                return _scalar(value, type)
            given = {k: refine(item, type.fields[k].type, (*path, k)) for k, item in value.items()}
            absent = ((k, f) for k, f in type.fields.items() if f.has_default and k not in given)
            return given | {name: deepcopy(field.default) for name, field in absent}
        except Mismatch as wrong:  # It has its path already.
            problems.append(((), str(wrong)))
        except ValueError as wrong:
            problems.append((path, f"expected {wrong}, got {came(value)}"))
        return value

    value = refine(value, type, path)
    if problems:
        raise mismatch_error(problems)
    return value


def _scalar(value: Any, type: ValueType) -> Any:
    """Raises a `ValueError` that says what was expected."""
    if form := format_of(type):
        try:
            value = form.read(value)
        except ValueError:
            raise ValueError(f"{form.noun} such as {form.example}") from None
    if isinstance(type, StringType) and type.pattern and not matcher(type.pattern)(value):
        raise ValueError(f"a string that matches {quoted(type.pattern)}")
    if isinstance(type, DecimalType):
        if type.minimum is not None and Decimal(value) < Decimal(str(type.minimum)):
            raise ValueError(f"at least {type.minimum}")
        if type.maximum is not None and Decimal(value) > Decimal(str(type.maximum)):
            raise ValueError(f"at most {type.maximum}")
    return value


def map_parts(
    value: Any, type: ValueType, kind: Any, change: Callable[[Any, ValuePath], Any]
) -> Any:
    """JSON data, with `change` applied wherever its type is of a kind. It need not match the type.

    Raises `Mismatch`, with the message of each `ValueError` that `change` raised.
    """
    problems: list[tuple[ValuePath, str]] = []

    def mapped(value: Any, type: ValueType, path: ValuePath) -> Any:
        if isinstance(type, kind) and value is not None:
            try:
                return change(value, path)
            except ValueError as error:
                problems.append((path, str(error)))
        elif isinstance(type, ListType) and isinstance(value, list):
            return [mapped(item, type.item, (*path, at)) for at, item in enumerate(value)]
        elif isinstance(type, ObjectType) and isinstance(value, dict):
            return {
                name: mapped(item, field.type, (*path, name)) if field else item
                for name, item in value.items()
                for field in [type.fields.get(name)]
            }
        return value

    value = mapped(value, type, ()) if holds(type, kind) else value
    if problems:
        raise mismatch_error(problems)
    return value


def refuse_rounded(value: Any, type: ValueType) -> None:
    """Raise `Mismatch` for a decimal that came as a float so long that it may have lost digits."""

    def refuse(given: Any, _: ValuePath) -> None:
        if isinstance(given, float) and float(f"{given:.15g}") != given:
            raise ValueError(f"{given!r} may have lost digits as a float; write it as a string")

    map_parts(value, type, DecimalType, refuse)
