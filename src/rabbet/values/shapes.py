"""One face for every way to give a type: a `ValueType`, the written notation, or Python."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any, get_args, get_origin

import msgspec

from rabbet.values.conform import Mismatch, Schema, conform
from rabbet.values.notation import parse_type
from rabbet.values.schemas import from_schema, object_schema, to_schema
from rabbet.values.types import ValueType
from rabbet.values.wording import Path

_CACHED_TYPES = 1024
_SCALARS = ((str, "string"), (int, "integer"), (bool, "boolean"))


class Shape:
    """What a model is shown of a type, and the way from its JSON to a value of that type."""

    def __init__(self, schema: Schema, build: Callable[[Any, Path], Any] | None = None) -> None:
        self.schema = schema
        """Shared by every user of the type, so not to be changed."""
        self._build = build

    def accept(self, value: Any) -> Any:
        """The typed value for JSON data. Raises `Mismatch`."""
        conformed = conform(value, self.schema)
        return self._build(conformed, ()) if self._build else conformed

    def under(self, key: str) -> "Shape":
        """The same type, travelling as the only field of an object."""
        inner, build = dict(self.schema), self._build
        hoisted = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
        return Shape(
            object_schema({key: inner}, [key]) | hoisted,
            lambda value, path: build(value[key], (*path, key)) if build else value[key],
        )


def shape_of(type: Any) -> Shape:
    """Raises `InvalidType` for a bad written type, and `TypeError` for a bad Python one."""
    if isinstance(type, str | list | dict):
        type = parse_type(type)
    if isinstance(type, ValueType):
        return _flow_shape(msgspec.json.encode(type))  # An object type has no hash.
    try:
        hash(type)
    except TypeError:
        return _python_shape.__wrapped__(type)
    return _python_shape(type)


@lru_cache(_CACHED_TYPES)
def _flow_shape(encoded: bytes) -> Shape:
    return Shape(to_schema(msgspec.json.decode(encoded, type=ValueType)))


@lru_cache(_CACHED_TYPES)
def _python_shape(annotation: Any) -> Shape:
    if schema := _plain_schema(annotation):
        return Shape(schema)
    from rabbet.values.python import Adapter

    adapter = Adapter(annotation)
    return Shape(adapter.schema, adapter.build)


def shape_of_fields(annotations: Mapping[str, Any], required: list[str]) -> Shape:
    """A new shape for a dict with these keys, each of a Python type."""
    plain = {name: schema for name, each in annotations.items() if (schema := _plain_schema(each))}
    if len(plain) == len(annotations):
        return Shape(object_schema(plain, required))
    from rabbet.values.python import Adapter, typed_dict

    adapter = Adapter(typed_dict("Arguments", annotations, required), "its parameters")
    del adapter.schema["title"]
    return Shape(adapter.schema, adapter.build)


def _plain_schema(annotation: Any) -> Schema | None:
    """The schema of a type whose values are JSON as they stand, which spares importing pydantic."""
    if get_origin(annotation) is list and get_args(annotation):
        items = _plain_schema(get_args(annotation)[0])
        return items and {"type": "array", "items": items}
    return next(({"type": name} for kind, name in _SCALARS if annotation is kind), None)


def mismatch(value: Any, type: Any) -> str | None:
    """Each way in which `value` is not of `type`, or None if it is."""
    try:
        shape_of(type).accept(value)
    except Mismatch as refusal:
        return str(refusal)
    return None


def normalised(value: Any, type: ValueType) -> Any:
    """A matching value without the nulls of optional fields, and with 3.0 as 3 for an integer."""
    return shape_of(type).accept(value)


def json_schema(type: Any) -> dict[str, Any]:
    """`type` as the JSON Schema that a provider reads."""
    return deepcopy(shape_of(type).schema)


def value_type_of(annotation: Any) -> ValueType | None:
    """The flow type that expresses a Python annotation, or None if none can."""
    try:
        return from_schema(shape_of(annotation).schema)
    except TypeError:
        return None
