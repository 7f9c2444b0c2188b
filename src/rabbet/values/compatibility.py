"""Checking whether one flow type can stand in for another, and trimming a value to a type."""

from typing import Any

from rabbet.values.types import (
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    Field,
    IntegerType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
    TextType,
    ValueType,
)


def fits(given: ValueType, wanted: ValueType) -> bool:
    """Whether a value of one type can be used where another is wanted.

    Bounds are not compared. They are checked on the value at run time.

    Args:
        given: The type of the value.
        wanted: The type that is required.
    """
    match given, wanted:
        case EnumType(values=()), _:  # The items of `[]`.
            return True
        case EnumType() as narrow, EnumType() as wide:
            return set(narrow.values) <= set(wide.values)
        case EnumType() | StringType() | TextType(), StringType() | TextType():
            return True
        case DateType() | DateTimeType() | DecimalType(), StringType() | TextType():
            return True
        case IntegerType() | NumberType(), NumberType() | DecimalType():
            return True
        case ListType(item=item), ListType(item=wanted_item):
            return fits(item, wanted_item)
        case ObjectType(fields=fields), ObjectType(fields=wanted_fields):
            needed = {name for name, field in fields.items() if not field.computed}
            return needed <= wanted_fields.keys() and all(
                _field_fits(fields.get(name), field) for name, field in wanted_fields.items()
            )
    return type(given) is type(wanted)


def _field_fits(given: Field | None, wanted: Field) -> bool:
    if given is None:
        return wanted.may_be_left_out
    return (wanted.may_be_left_out or not given.optional) and fits(given.type, wanted.type)


def narrowed(value: Any, type: ValueType) -> Any:
    """A copy of a value without the fields that its type does not declare, at any depth.

    Args:
        value: JSON data.
        type: The flow type whose fields are kept.
    """
    if isinstance(type, ObjectType) and isinstance(value, dict):
        fields = type.fields
        return {name: narrowed(v, fields[name].type) for name, v in value.items() if name in fields}
    if isinstance(type, ListType) and isinstance(value, list):
        return [narrowed(item, type.item) for item in value]
    return value
