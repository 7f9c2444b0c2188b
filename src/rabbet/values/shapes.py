"""`Shape`: a type's JSON Schema together with its validator.

The functions here accept a type in any of its three forms: a `ValueType`, the notation of flow
files, or a Python type.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import lru_cache, partial
from typing import Any, get_args, get_origin

import msgspec

from rabbet.values.notation import parse_type
from rabbet.values.refining import needs_refining, refined
from rabbet.values.schema_parts import refuse_twins
from rabbet.values.schemas import from_schema, object_schema, to_schema
from rabbet.values.types import ValueType
from rabbet.values.validation import Mismatch, Schema, validate
from rabbet.values.wording import ValuePath

_CACHED_TYPES = 1024
_SCALARS = ((str, "string"), (int, "integer"), (bool, "boolean"))


class Shape:
    """The JSON Schema that a model is shown for a type, and the means to validate its answer.

    Args:
        schema: The JSON Schema.
        build: Makes the typed value from data that matches the schema and that data's path. Without
            it, the data is the value.
    """

    def __init__(
        self, schema: Schema, build: Callable[[Any, ValuePath], Any] | None = None
    ) -> None:
        self.schema = schema
        """Do not change it: every user of the type shares it."""
        self._build = build

    def accept(self, value: Any) -> Any:
        """Validate JSON data and return it as a value of the type. Raises `Mismatch`.

        Args:
            value: The JSON data.
        """
        validated = validate(value, self.schema)
        return self._build(validated, ()) if self._build else validated

    def _restore(self, value: Any) -> Any:
        """Make the typed value from data that was accepted once, perhaps under an older schema."""
        return self._build(value, ()) if self._build else self.accept(value)

    def under(self, key: str) -> "Shape":
        """This type wrapped in an object of one field, which `accept` unwraps again.

        Args:
            key: The name of the field.
        """
        inner, build = dict(self.schema), self._build
        hoisted = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
        return Shape(
            object_schema({key: inner}, [key]) | hoisted,
            lambda value, path: build(value[key], (*path, key)) if build else value[key],
        )


def shape_of(type: Any) -> Shape:
    """The shape of a type.

    Args:
        type: A `ValueType`, a type in the notation of flow files, a Python type, or a shape.

    Raises:
        InvalidType: The notation has mistakes.
        TypeError: The Python type cannot be expressed in JSON.
    """
    if isinstance(type, Shape):
        return type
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
    type = msgspec.json.decode(encoded, type=ValueType)
    return Shape(to_schema(type), partial(refined, type) if needs_refining(type) else None)


@lru_cache(_CACHED_TYPES)
def _python_shape(annotation: Any) -> Shape:
    if schema := _plain_schema(annotation):
        return Shape(schema)
    from rabbet.values.python_types import PydanticAdapter

    adapter = PydanticAdapter(annotation)
    refuse_twins(adapter.schema)
    return Shape(adapter.schema, adapter.build)


def shape_of_fields(annotations: Mapping[str, Any], required: list[str]) -> Shape:
    """A new shape for a dict with these keys, each of a Python type."""
    plain = {name: schema for name, each in annotations.items() if (schema := _plain_schema(each))}
    if len(plain) == len(annotations):
        return Shape(object_schema(plain, required))
    from rabbet.values.python_types import PydanticAdapter, typed_dict

    adapter = PydanticAdapter(typed_dict("Arguments", annotations, required), "its parameters")
    del adapter.schema["title"]
    refuse_twins(adapter.schema)
    return Shape(adapter.schema, adapter.build)


def with_other_keys(shape: Shape, field: str) -> Shape:
    """An object's shape, with the keys of its dict `field` written beside its own keys."""
    properties = dict(shape.schema["properties"])
    others = properties.pop(field).get("additionalProperties", True)

    def build(value: dict[str, Any], path: ValuePath) -> Any:
        grouped = {name: value.pop(name) for name in properties if name in value}
        return shape._restore(grouped | {field: value})

    return Shape(shape.schema | {"properties": properties, "additionalProperties": others}, build)


def written_schema(annotation: Any) -> tuple[Schema, bool]:
    """The schema of the JSON that a Python type is written as, and whether that is certain."""
    if schema := _plain_schema(annotation):
        return schema, True
    from rabbet.values.python_types import PydanticAdapter

    try:
        return PydanticAdapter(annotation).written_schema()
    except TypeError:
        return {}, False


def _plain_schema(annotation: Any) -> Schema | None:
    """The schema of a string, integer, boolean or list of them, made without importing pydantic."""
    if get_origin(annotation) is list and get_args(annotation):
        items = _plain_schema(get_args(annotation)[0])
        return items and {"type": "array", "items": items}
    return next(({"type": name} for kind, name in _SCALARS if annotation is kind), None)


def mismatch(value: Any, type: Any) -> str | None:
    """A message that lists each way in which a value fails to match a type, or None if it matches.

    Args:
        value: JSON data.
        type: A type in any form that `shape_of` takes.
    """
    try:
        shape_of(type).accept(value)
    except Mismatch as refusal:
        return str(refusal)
    return None


def normalised(value: Any, type: ValueType) -> Any:
    """A value without the nulls of its optional fields, and with 3.0 as 3 for an integer.

    Args:
        value: JSON data. If it does not match the type, `Mismatch` is raised.
        type: Its flow type.
    """
    return shape_of(type).accept(value)


def json_schema(type: Any) -> dict[str, Any]:
    """A type's JSON Schema, as it is sent to a provider. The caller may change the result.

    Args:
        type: A type in any form that `shape_of` takes.
    """
    return deepcopy(shape_of(type).schema)


def value_type_of(annotation: Any) -> ValueType | None:
    """The flow type that expresses a Python annotation, or None if none can.

    Args:
        annotation: A Python type, such as `list[str]` or a dataclass.
    """
    try:
        return from_schema(shape_of(annotation).schema)
    except TypeError:
        return None
