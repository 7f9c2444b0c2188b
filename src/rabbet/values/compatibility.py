"""Checking whether one flow type can stand in for another, and trimming a value to a type."""

from collections.abc import Collection
from typing import Any

from rabbet.values.notation import describe
from rabbet.values.suggestions import nearest
from rabbet.values.types import (
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    Field,
    IntegerType,
    JsonType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
    TextType,
    ValueType,
)


def fits(given: ValueType, wanted: ValueType) -> bool:
    """Whether a value of one type can be used where another is wanted.

    Bounds are not compared. They are checked on the value at run time. An object may have more
    fields than are wanted, which `narrowed` drops.

    Args:
        given: The type of the value.
        wanted: The type that is required.
    """
    return misfit(given, wanted) is None


def misfit(given: ValueType, wanted: ValueType, at: str = "") -> str | None:
    """Where a type does not fit, as words for a message. They are empty if it is the whole type."""
    if isinstance(given, ListType) and isinstance(wanted, ListType):
        return misfit(given.item, wanted.item, f"{at}[]")
    if isinstance(given, ObjectType) and isinstance(wanted, ObjectType):
        for name, field in wanted.fields.items():
            why = _field_misfit(given.fields.get(name), field, f"{at}.{name}".removeprefix("."))
            if why is not None:
                return why
        if twins := misspelt(given, wanted.fields):
            return f"`{twins[0]}` would be dropped, and may be meant as `{twins[1]}`"
        is_related = not given.fields or not given.fields.keys().isdisjoint(wanted.fields)
        return None if is_related else f"{f'`{at}`' if at else 'it'} has none of the fields"
    if _scalar_fits(given, wanted):
        return None
    return at and f"`{at}` is {_named(given)}, and must be {_named(wanted)}"


def misspelt(given: ObjectType, wanted: Collection[str]) -> tuple[str, str] | None:
    """A field that is not wanted, with a wanted one that is absent and is spelt almost the same."""
    absent = [name for name in wanted if name not in given.fields]
    for name, field in given.fields.items() if absent else ():
        if name not in wanted and not field.computed and (meant := nearest(name, absent)):
            return name, meant
    return None


def _named(type: ValueType) -> str:
    """Types share their parts, so a list or an object written out may be huge."""
    if isinstance(type, ListType | ObjectType):
        return "a list" if isinstance(type, ListType) else "an object"
    return f"`{describe(type):.200}`"


def _field_misfit(given: Field | None, wanted: Field, at: str) -> str | None:
    is_needed = not (wanted.optional or wanted.has_default)
    if given is None:
        return f"`{at}` is missing" if is_needed else None
    if given.optional and is_needed:
        return f"`{at}` may be absent, and is required"
    return misfit(given.type, wanted.type, at)


def _scalar_fits(given: ValueType, wanted: ValueType) -> bool:
    match given, wanted:
        case EnumType(values=()), _:  # The items of `[]`.
            return True
        case (JsonType(), _) | (_, JsonType()):
            return given == wanted
        case EnumType() as narrow, EnumType() as wide:
            return set(narrow.values) <= set(wide.values)
        case EnumType() | StringType() | TextType(), StringType() | TextType():
            return True
        case DateType() | DateTimeType() | DecimalType(), StringType() | TextType():
            return True
        case IntegerType() | NumberType(), NumberType() | DecimalType():
            return True
    return type(given) is type(wanted)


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
