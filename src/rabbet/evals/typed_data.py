"""A typed value as JSON data that keeps what plain JSON loses: classes, sets and decimals."""

import json
from collections.abc import Mapping, Set
from datetime import datetime
from decimal import Decimal
from typing import Any

from rabbet.evals.numbers import DecimalText
from rabbet.values import as_json, shape_of
from rabbet.values.schema_parts import Schema, alternatives, inside, tag_of
from rabbet.values.types import DecimalType, ListType, ObjectType, ValueType


class Unordered(list[Any]):
    """The items of a set. They are sorted, so that nothing depends on the hash seed."""


class ImpliedTag(str):
    """The name of a union's class that its fields give away, so an `expect` may leave it out."""

    __slots__ = ()


class TimeText(str):
    """A datetime, which can be written in many ways and is compared as a time."""

    __slots__ = ()


def marked_data(value: Any, type: Any = None) -> Any:
    """JSON data with marks for comparing it, and the tags that the type's unions have."""
    try:
        root = {} if type is None else shape_of(type).schema
    except TypeError:  # A workflow may return a type that no model could be asked for.
        root = {}
    return _marked(as_json(value), value, alternatives([root], root), root)


def plain_data(value: Any, type: Any = None) -> Any:
    """`marked_data` in JSON's own types."""
    return as_json(marked_data(value, type))


def with_decimal_objects(value: Any, type: ValueType | None) -> Any:
    """A flow's value with each decimal as a `Decimal`, so that it is compared as a number."""
    if isinstance(type, ListType) and isinstance(value, list):
        return [with_decimal_objects(item, type.item) for item in value]
    if isinstance(type, ObjectType) and isinstance(value, dict):
        types = {name: field.type for name, field in type.fields.items()}
        return {name: with_decimal_objects(item, types.get(name)) for name, item in value.items()}
    return Decimal(value) if isinstance(type, DecimalType) and isinstance(value, str) else value


def _marked(data: Any, value: Any, schemas: list[Schema], root: Schema) -> Any:
    if getattr(value, "__pydantic_root_model__", False):
        value = value.root
    if isinstance(data, str) and isinstance(value, Decimal):
        return DecimalText(data)
    if isinstance(data, str) and isinstance(value, datetime):
        return TimeText(data)
    if isinstance(data, list) and isinstance(value, Set):
        members, inner = {_order(as_json(each)): each for each in value}, inside(schemas, 0, root)
        items = (_marked(item, members.get(_order(item)), inner, root) for item in data)
        return Unordered(sorted(items, key=_order))
    if isinstance(data, list) and isinstance(value, list | tuple) and len(data) == len(value):
        return [
            _marked(item, value[at], inside(schemas, at, root), root)
            for at, item in enumerate(data)
        ]
    if not isinstance(data, dict):
        return data
    if isinstance(value, Mapping) and len(value) == len(data):
        fields = list(value.values())  # Its keys may be numbers or enums, and the data's are text.
    else:
        fields = [_field(value, key) for key in data]
    return _tag(value, schemas) | {
        key: _marked(item, field, inside(schemas, key, root), root)
        for (key, item), field in zip(data.items(), fields, strict=True)
    }


def _order(item: Any) -> tuple[float, str]:
    if isinstance(item, int | float):
        return item, ""
    return 0, str(item) if isinstance(item, str) else json.dumps(item)


def _tag(value: Any, schemas: list[Schema]) -> dict[str, str]:
    tagged = {tag: each["properties"].keys() for each in schemas if (tag := tag_of(each))}
    for kind in type(value).__mro__:
        for (key, name), fields in tagged.items():
            if name == kind.__name__:
                has_twin = list(tagged.values()).count(fields) > 1
                return {key: name if has_twin else ImpliedTag(name)}
    return {}


def _field(value: Any, key: str) -> Any:
    declared = getattr(type(value), "__pydantic_fields__", {})
    aliased = (name for name, field in declared.items() if field.serialization_alias == key)
    return getattr(value, next(aliased, key), None)
