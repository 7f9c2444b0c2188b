"""Made-up values, for runs that call no model."""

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
    """A value that matches `type`, with every optional field and, where it may, no empty list."""
    match type:
        case StringType():
            return _TEXT.ljust(type.min_length or 0, ".")[: type.max_length]
        case NumberType():
            return _nearest_one(type.minimum, type.maximum)
        case IntegerType(minimum=low, maximum=high):
            return _nearest_one(low and math.ceil(low), high and math.floor(high))
        case BooleanType():
            return True
        case EnumType():
            return type.values[0]
        case ListType():
            count = _nearest_one(type.min_items, type.max_items)
            return [example(type.item) for _ in range(int(count))]
        case ObjectType():
            return {name: example(field.type) for name, field in type.fields.items()}
    return _TEXT


def _nearest_one(low: float | None, high: float | None) -> float:
    if low is not None and low > 1:
        return low
    return high if high is not None and high < 1 else 1
