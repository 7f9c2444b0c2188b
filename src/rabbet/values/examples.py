"""Placeholder values of any flow type, for dry runs, which call no model."""

import math
from typing import Any

from rabbet.values.types import (
    BooleanType,
    EnumType,
    IntegerType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
    ValueType,
)

_TEXT = "example"


def example(type: ValueType) -> Any:
    """Make up a value of a type. Optional fields are filled in, and lists have an item if allowed.

    Args:
        type: The flow type that the value must match.
    """
    match type:
        case StringType():
            return _TEXT.ljust(type.min_length or 0, ".")[: type.max_length]
        case NumberType():
            return _closest_to_one(type.minimum, type.maximum)
        case IntegerType(minimum=low, maximum=high):
            return _closest_to_one(low and math.ceil(low), high and math.floor(high))
        case BooleanType():
            return True
        case EnumType():
            return type.values[0]
        case ListType():
            count = _closest_to_one(type.min_items, type.max_items)
            return [example(type.item) for _ in range(int(count))]
        case ObjectType():
            return {name: example(field.type) for name, field in type.fields.items()}
    return _TEXT


def _closest_to_one(low: float | None, high: float | None) -> float:
    if low is not None and low > 1:
        return low
    return high if high is not None and high < 1 else 1
