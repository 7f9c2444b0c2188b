"""Turns a flow's JSON values into the Python values that operators work on, and back."""

import math
from typing import Any

from rabbet.flow.conditions.errors import NoValue
from rabbet.values.types import ListType, NumberType, ObjectType, ValueType


def operand(value: Any, type: ValueType | None, *, floats: bool = False) -> Any:
    """A value as its type means it. With no type, as in an eval, it is left as it is.

    With `floats`, a `number` is a float even if JSON wrote it as `3`, so that `3 / 2` is 1.5.
    """
    if isinstance(type, ListType) and isinstance(value, list):
        return [operand(item, type.item, floats=floats) for item in value]
    if isinstance(type, ObjectType) and isinstance(value, dict):
        fields = type.fields
        return {k: operand(v, fields[k].type) if k in fields else v for k, v in value.items()}
    return float(value) if floats and isinstance(type, NumberType) else value


def plain(value: Any) -> Any:
    """A function's result as JSON data."""
    if isinstance(value, float) and not math.isfinite(value):
        raise NoValue("the result is too large for a number")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise NoValue("the result is too large for an integer")
    return value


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
