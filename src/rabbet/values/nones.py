"""Keeps a class's `None` from turning into its default, as with `n: int | None = 5`.

A flow holds `None` as an absent field, so only the value's type tells it from one never given.
"""

from typing import Any

from msgspec.structs import replace

from rabbet.values.schema_parts import Schema, alternatives, inside, may_be_null
from rabbet.values.types import ListType, ObjectType, ValueType, parts_of


def hides_none(type: ValueType) -> bool:
    objects = (part for part in parts_of(type) if isinstance(part, ObjectType))
    return any(field.absent_is_none for part in objects for field in part.fields.values())


def marked_like(type: ValueType, exact: ValueType | None) -> ValueType:
    """A type, with the fields marked in which the same class's exact type hides a `None`."""
    if isinstance(type, ListType) and isinstance(exact, ListType):
        return replace(type, item=marked_like(type.item, exact.item))
    if not (isinstance(type, ObjectType) and isinstance(exact, ObjectType)):
        return type
    fields = {
        name: replace(field, type=marked_like(field.type, other.type), filled=other.absent_is_none)
        for name, field in type.fields.items()
        if (other := exact.fields.get(name))
    }
    return replace(type, fields=type.fields | fields)


def with_nones(value: Any, type: ValueType | None, wanted: Schema) -> Any:
    """A tool's argument, with each hidden `None` put back where the parameter takes one."""

    def restored(value: Any, type: ValueType | None, options: list[Schema]) -> Any:
        if isinstance(type, ListType) and isinstance(value, list):
            return [restored(item, type.item, inside(options, 0, wanted)) for item in value]
        if not (isinstance(type, ObjectType) and isinstance(value, dict)):
            return value
        result = dict(value)
        for name, field in type.fields.items():
            inner = inside(options, name, wanted)
            if name in value:
                result[name] = restored(value[name], field.type, inner)
            elif field.absent_is_none and may_be_null(inner) and _all_have(options, name):
                result[name] = None
        return result

    return restored(value, type, alternatives([wanted], wanted))


def _all_have(options: list[Schema], name: str) -> bool:
    return all(name in each.get("properties", ()) for each in options if each.get("type") != "null")


def with_unset(value: Any, given: ValueType | None, wanted: ValueType) -> Any:
    """A called flow's input, with the default of each field that would else be taken for `None`."""
    if isinstance(wanted, ListType) and isinstance(value, list):
        item = given.item if isinstance(given, ListType) else None
        return [with_unset(each, item, wanted.item) for each in value]
    if not (isinstance(wanted, ObjectType) and isinstance(value, dict)):
        return value
    fields, result = given.fields if isinstance(given, ObjectType) else {}, dict(value)
    for name, field in wanted.fields.items():
        own = fields.get(name)
        if name in value:
            result[name] = with_unset(value[name], own.type if own else None, field.type)
        elif field.unset is not None and not (own and own.absent_is_none):
            result[name] = field.unset
    return result
