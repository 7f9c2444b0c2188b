"""Placeholder values of any flow type, for dry runs, which call no model."""

import math
from decimal import Decimal
from typing import Any

from rabbet.values.json_data import load_json
from rabbet.values.pattern_examples import matching_example
from rabbet.values.refining import format_of
from rabbet.values.types import (
    FILE_KEY,
    BooleanType,
    DecimalType,
    EnumType,
    FileType,
    IntegerType,
    JsonType,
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
        case DecimalType():
            return f"{Decimal(str(_closest_to_one(type.minimum, type.maximum))):f}"
        case _ if form := format_of(type):
            return form.example
        case FileType():
            return {
                FILE_KEY: "0" * 64,
                "name": "example.txt",
                "media_type": "text/plain",
                "size": 7,
            }
        case JsonType():
            return [] if load_json(type.json_of or "{}").get("type") == "array" else {}
        case StringType(pattern=str(pattern)):
            return matching_example(pattern, type.min_length or 0, type.max_length) or _TEXT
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
            return {
                name: field.default if field.has_default else example(field.type)
                for name, field in type.fields.items()
            }
    return _TEXT


def _closest_to_one(low: float | None, high: float | None) -> float:
    if low is not None and low > 1:
        return low
    return high if high is not None and high < 1 else 1


def filled_in(value: Any, type: ValueType) -> Any:
    """A value of a type, with made-up values for the absent fields that a class would fill in."""
    if isinstance(type, ListType):
        return [filled_in(item, type.item) for item in value]
    if not isinstance(type, ObjectType):
        return value
    given = {name: filled_in(item, type.fields[name].type) for name, item in value.items()}
    filled = ((name, f) for name, f in type.fields.items() if f.filled and not f.optional)
    absent = ((name, f) for name, f in filled if name not in value)
    return given | {name: example(field.type) for name, field in absent}
