"""Turns a flow's JSON values into the Python values that operators work on, and back."""

import math
from collections.abc import Callable
from contextlib import suppress
from decimal import Context, Decimal, DivisionByZero, Inexact, InvalidOperation, Overflow
from typing import Any

from rabbet.flow.conditions import times
from rabbet.flow.conditions.errors import NoValue, quoted
from rabbet.flow.conditions.kinds import sort_of
from rabbet.values.types import ListType, NumberType, ObjectType, ValueType

EXACT = Context(
    prec=1000, Emax=1000, Emin=-1000, traps=[Inexact, InvalidOperation, Overflow, DivisionByZero]
)
"""Decimals are worked on in this context, where a result is exact or is a failure."""


def to_decimal(number: Any) -> Decimal:
    """A float counts as it is written, so 0.1 is a tenth."""
    with suppress(ArithmeticError):
        if (exact := EXACT.create_decimal(str(number).strip())).is_finite():
            return exact
    raise NoValue(f"{quoted(str(number))} is no decimal of at most {EXACT.prec:,} digits")


_READERS: dict[str, Callable[[Any], Any]] = {
    "decimal": to_decimal,
    "date": times.to_date,
    "datetime": times.to_timestamp,
    "duration": times.to_duration,
}
_WRITERS: dict[str, Callable[[Any], str]] = {
    "decimal": lambda number: f"{Decimal(number) + 0:f}",  # Adding 0 turns -0 into 0.
    "date": times.date_text,
    "datetime": times.timestamp_text,
    "duration": times.duration_text,
}
WRITTEN_AS_STRINGS = frozenset(_READERS)
"""The sorts whose JSON does not compare as they do."""


def operand(value: Any, type: ValueType | None, number: Callable[[Any], Any] | None = None) -> Any:
    """A value as its type means it. With no type, it is left as it is.

    `number` converts each `number`: to a float, so that `3 / 2` is 1.5, or to a decimal.
    """
    if isinstance(type, ListType) and isinstance(value, list):
        return [operand(item, type.item, number) for item in value]
    if isinstance(type, ObjectType) and isinstance(value, dict):
        fields = type.fields
        return {
            k: operand(v, fields[k].type, number) if k in fields else v for k, v in value.items()
        }
    read = number if isinstance(type, NumberType) else type and _READERS.get(sort_of(type))
    return read(value) if read and value is not None else value


def plain(value: Any, type: ValueType | None) -> Any:
    """A function's result as JSON data."""
    if type and (write := _WRITERS.get(sort_of(type))):
        return write(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise NoValue("the result is too large for a number")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise NoValue("the result is too large for an integer")
    return value


def with_decimals(value: Any, type: ValueType) -> Any:
    """A value with each number that stands for a decimal, as a first 0 may, written as one."""
    if isinstance(type, ListType) and isinstance(value, list):
        return [with_decimals(item, type.item) for item in value]
    if isinstance(type, ObjectType) and isinstance(value, dict):
        fields = type.fields
        return {k: with_decimals(v, fields[k].type) if k in fields else v for k, v in value.items()}
    is_number = sort_of(type) == "decimal" and isinstance(value, int | float)
    return f"{to_decimal(value):f}" if is_number else value


def equal(one: Any, other: Any) -> bool:
    """Unlike in Python, true is not 1. Evals run conditions on outputs of unknown type."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(equal, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(equal(one[key], other[key]) for key in one)
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, hashable(item)) for key, item in value.items())
    return tuple(map(hashable, value)) if isinstance(value, list) else value
