"""Python types as flow types that the checker can see into, and values that pass their validators.

A flow holds an instance as the JSON that it is written as, and a tool gets an instance again.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from rabbet.values.compatibility import narrowed
from rabbet.values.json_data import as_json
from rabbet.values.refining import refined
from rabbet.values.schema_parts import (
    DecimalSchema,
    Schema,
    TagSchema,
    alternatives,
    inside,
    may_be_null,
)
from rabbet.values.schemas import from_schema, to_schema
from rabbet.values.shapes import Shape, mismatch, normalised, shape_of
from rabbet.values.types import (
    DATE,
    DATETIME,
    DECIMAL,
    FILE,
    PATH,
    Field,
    JsonType,
    ListType,
    ObjectType,
    PythonClass,
    StringType,
    ValueType,
)
from rabbet.values.validation import Mismatch, mismatch_error, without_null
from rabbet.values.wording import ValuePath

PATH_FORMATS = ("path", "file-path")
_BY_FORMAT: dict[str, ValueType] = {"date": DATE, "date-time": DATETIME, "decimal": DECIMAL}


def exact_type(annotation: Any) -> ValueType | None:
    """The type of the JSON that a Python type is written as, or None if nothing is known of it.

    Unlike `value_type_of`, it has dates, decimals and paths, and one field that no flow type can
    express does not hide the others. Raises `TypeError` for a type that has no JSON form.
    """
    from rabbet.values.python_types import PydanticAdapter

    adapter = PydanticAdapter(annotation)
    written, _ = adapter.written_schema(exact=True)
    type = _type_of(written, adapter.schema, written)
    return None if isinstance(type, JsonType) else type


def taken_type(schema: Schema) -> ValueType:
    """As `exact_type`, for the JSON that a Python type with this schema is made from."""
    return _type_of(without_null(schema), without_null(schema), schema)


def _type_of(written: Schema, taken: Schema, root: Schema) -> ValueType:
    kind, form = written.get("type"), written.get("format", "")
    branches = written.get("anyOf", ())
    if len(branches) == 2 and any(isinstance(each, DecimalSchema) for each in branches):
        return DECIMAL
    if kind == "string" and form in (*_BY_FORMAT, *PATH_FORMATS):
        return _BY_FORMAT.get(form, PATH)
    if kind == "array" and "prefixItems" not in written:
        item = _type_of(written.get("items", {}), taken.get("items", {}), root)
        if not isinstance(item, JsonType):
            return ListType(item, written.get("minItems"), written.get("maxItems"))
    elif kind == "object" and written.get("properties"):
        return ObjectType({n: _field(n, written, taken, root) for n in written["properties"]})
    elif scalar := from_schema(written):
        return scalar
    definitions = {"$defs": root["$defs"]} if "$defs" in root else {}
    return JsonType(json.dumps(written | definitions))


def _field(name: str, written: Schema, taken: Schema, root: Schema) -> Field:
    schema, source = written["properties"][name], taken.get("properties", {}).get(name, {})
    optional = may_be_null(alternatives([schema], root)) or name not in written.get("required", ())
    type = _type_of(without_null(schema), without_null(source), root)
    is_always_written = name in written.get("required", ())
    has_other_default = bool(source) and source.get("default", ...) is not None
    filled = name not in taken.get("required", ()) and (
        not optional or (is_always_written and has_other_default)
    )
    default = source.get("default") if filled and not names_a_path(schema) else None
    default = None if default is None or mismatch(default, type) else normalised(default, type)
    field = Field(type, optional, schema.get("readOnly", False), filled=filled)
    return replace(field, unset=default) if optional else replace(field, default=default)


def lost_field(cls: type) -> str | None:
    """A field whose value is not written as it is read, so that JSON cannot stand for the class."""
    from rabbet.values.python_types import PydanticAdapter

    adapter = PydanticAdapter(cls)
    taken, (written, _) = adapter.schema, adapter.written_schema(exact=True)
    waiting, seen = [("", taken, alternatives([written], written))], set()
    while waiting:
        name, part, outputs = waiting.pop()
        for each in alternatives([part], taken):
            if each.get("writeOnly"):
                return name
            if id(each) in seen or not all("type" in output for output in outputs):
                continue
            seen.add(id(each))
            for key, field in each.get("properties", {}).items():
                if not (found := inside(outputs, key, written)) and not isinstance(
                    field, TagSchema
                ):
                    return str(key)
                waiting.append((key, field, found))
            steps: tuple[int | str, ...] = (*range(len(each.get("prefixItems", ())) or 1), "\0")
            waiting += (
                (name, inner, inside(outputs, step, written))
                for step in steps
                for inner in inside([each], step, taken)
            )
    return None


def with_files(type: ValueType) -> ValueType:
    """The type with a file in place of each path."""
    if isinstance(type, ListType):
        return replace(type, item=with_files(type.item))
    if isinstance(type, ObjectType):
        fields = {name: replace(f, type=with_files(f.type)) for name, f in type.fields.items()}
        return replace(type, fields=fields)
    return FILE if isinstance(type, StringType) and type == PATH else type


def names_a_path(schema: Any) -> bool:
    """Whether any part of a JSON Schema is one of Python's paths."""
    if isinstance(schema, list):
        return any(map(names_a_path, schema))
    return isinstance(schema, dict) and (
        schema.get("format") in (*PATH_FORMATS, "directory-path")
        or any(map(names_a_path, schema.values()))
    )


def shape_with_classes(type: ValueType, find: Callable[[PythonClass], type]) -> Shape:
    """The shape of a flow type whose classes check their parts of a value. It gives JSON data."""
    shapes: dict[PythonClass, Shape] = {}
    definitions: Schema = {}

    def schema_of(part: ValueType) -> Schema | None:
        if not part.python:
            return None
        shapes[part.python] = shape_of(find(part.python))
        schema = dict(shapes[part.python].schema)
        definitions.update(schema.pop("$defs", {}))
        return schema

    def through_class(value: Any, part: ValueType, path: ValuePath) -> Any:
        if not part.python:
            return NotImplemented
        build = shapes[part.python]._build
        instance = build(value, path) if build else value
        try:
            return normalised(narrowed(as_json(instance), part), part)
        except (Mismatch, ValueError) as wrong:
            problem = f"{part.python.name} made a value that its annotations do not allow: {wrong}"
            raise mismatch_error([(path, problem)]) from None

    schema = to_schema(type, schema_of)
    hoisted = {"$defs": definitions} if definitions else {}
    return Shape(schema | hoisted, partial(refined, type, special=through_class))


def without_computed(value: Any, type: ValueType) -> Any:
    """A value without the fields that its classes derive, and so would refuse to be given."""
    if isinstance(type, ListType) and isinstance(value, list):
        return [without_computed(item, type.item) for item in value]
    if not (isinstance(type, ObjectType) and isinstance(value, dict)):
        return value
    return {
        name: without_computed(item, field.type) if field else item
        for name, item in value.items()
        if not ((field := type.fields.get(name)) and field.computed)
    }
