"""How types relate to each other, and cutting a value down to a type."""

from typing import Any

from rabbet.values.types import (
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
    """Whether every value of `given` is a `wanted`. Bounds are left to be checked at run time."""
    match given, wanted:
        case EnumType() as narrow, EnumType() as wide:
            return set(narrow.values) <= set(wide.values)
        case EnumType() | StringType() | TextType(), StringType() | TextType():
            return True
        case IntegerType(), NumberType():
            return True
        case ListType(item=item), ListType(item=wanted_item):
            return fits(item, wanted_item)
        case ObjectType(fields=fields), ObjectType(fields=wanted_fields):
            return fields.keys() <= wanted_fields.keys() and all(
                _field_fits(fields.get(name), field) for name, field in wanted_fields.items()
            )
    return type(given) is type(wanted)


def _field_fits(given: Field | None, wanted: Field) -> bool:
    if given is None:
        return wanted.optional
    return (wanted.optional or not given.optional) and fits(given.type, wanted.type)


def narrowed(value: Any, type: ValueType) -> Any:
    """`value` without the fields that `type` lacks, at any depth."""
    if isinstance(type, ObjectType) and isinstance(value, dict):
        fields = type.fields
        return {name: narrowed(v, fields[name].type) for name, v in value.items() if name in fields}
    if isinstance(type, ListType) and isinstance(value, list):
        return [narrowed(item, type.item) for item in value]
    return value
