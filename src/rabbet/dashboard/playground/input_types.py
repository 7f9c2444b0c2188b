"""The type from which a program's form is made."""

import json
import re

from msgspec.structs import replace

from rabbet.errors import Refused
from rabbet.runtime import Flow, Workflow
from rabbet.runtime.loading import Program
from rabbet.values import shape_of
from rabbet.values.schemas import from_schema
from rabbet.values.types import (
    STRING,
    DateTimeType,
    DateType,
    DecimalType,
    Field,
    JsonType,
    ListType,
    ObjectType,
    ValueType,
)
from rabbet.values.validation import Schema, without_null

_PATH = re.compile(r'"format": "(file-|directory-)?path"')


def input_field(program: Program) -> Field:
    """Raises `Refused` for a program that no form may start."""
    if not isinstance(program, Workflow):
        return Field(program.input if isinstance(program, Flow) else STRING)
    function, fields = program.function, {}
    for name, hint in function.hints.items():
        try:
            schema = shape_of(hint).schema
        except TypeError:
            schema = {}
        if _PATH.search(json.dumps(schema)):
            raise Refused(
                f"`{name}` of {program.name} takes a path, and a form names no file on the server. "
                "Start it with `rabbet run`, or use a flow whose input has a `file` to upload."
            )
        parameter = function.signature.parameters[name]
        has_default = parameter.default is not parameter.empty
        is_plain = isinstance(parameter.default, str | int | float)
        fields[name] = Field(
            _type(schema), has_default, default=parameter.default if is_plain else None
        )
    return next(iter(fields.values())) if len(fields) == 1 else Field(ObjectType(fields))


def _type(schema: Schema) -> ValueType:
    """Unlike `from_schema` it tells dates and decimals, and has JSON for only the odd part."""
    schema = without_null(schema)
    found: ValueType
    match schema:
        case {"format": "date"}:
            found = DateType()
        case {"format": "date-time"}:
            found = DateTimeType()
        case {"anyOf": [{"type": "number"}, {"type": "string"}]}:
            found = DecimalType()
        case {"type": "array", "items": dict(items)} if "prefixItems" not in schema:
            found = ListType(_type(items), schema.get("minItems"), schema.get("maxItems"))
        case {"type": "object", "properties": dict(parts)} if parts:
            required = schema.get("required", ())
            fields = {
                name: Field(_type(part), name not in required, default=part.get("default"))
                for name, part in parts.items()
                if not part.get("readOnly")
            }
            found = ObjectType(fields)
        case _:
            found = from_schema(schema) or JsonType()
    return replace(found, description=schema.get("description"))
