"""Converting flow types to JSON Schema, and JSON Schema back to flow types."""

from collections.abc import Callable
from typing import Any

from rabbet.values.schema_parts import DecimalSchema
from rabbet.values.types import (
    FILE_FIELDS,
    FILE_KEY,
    BooleanType,
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    Field,
    FileType,
    IntegerType,
    JsonType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
    ValueType,
)
from rabbet.values.validation import Schema, without_null

Instead = Callable[[ValueType], Schema | None]


def to_schema(type: ValueType, instead: Instead | None = None) -> Schema:
    """`instead` may give another schema for any part of the type."""
    if instead and (other := instead(type)) is not None:
        return other
    notes = {"title": type.title, "description": type.description}
    keywords = _keywords(type, instead) | {
        key: note for key, note in notes.items() if note is not None
    }
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def _keywords(type: ValueType, instead: Instead | None) -> Schema:
    match type:
        case JsonType():
            return {}
        case StringType():
            lengths = {"minLength": type.min_length, "maxLength": type.max_length}
            return {"type": "string", **lengths, "pattern": type.pattern, "format": type.format}
        case DateType():
            return {"type": "string", "format": "date"}
        case DateTimeType():
            return {"type": "string", "format": "date-time"}
        case DecimalType():
            # Some providers pass a model's numbers through a float, so it is asked for a string.
            bounds = (("at least", type.minimum), ("at most", type.maximum))
            limits = "".join(f", {words} {bound}" for words, bound in bounds if bound is not None)
            text = {"type": "string", "description": f'A decimal number such as "12.50"{limits}.'}
            return {"anyOf": [text, DecimalSchema(type="number")]}
        case FileType():
            fields = {FILE_KEY: Field(StringType()), **FILE_FIELDS.fields}
            return to_schema(ObjectType(fields))
        case NumberType():
            return {"type": "number", "minimum": type.minimum, "maximum": type.maximum}
        case IntegerType():
            return {"type": "integer", "minimum": type.minimum, "maximum": type.maximum}
        case BooleanType():
            return {"type": "boolean"}
        case EnumType():
            return {"type": "string", "enum": list(type.values)}
        case ListType():
            counts = {"minItems": type.min_items, "maxItems": type.max_items}
            return {"type": "array", "items": to_schema(type.item, instead), **counts}
        case ObjectType(fields=fields):
            return object_schema(
                {name: _field_schema(field, instead) for name, field in fields.items()},
                [name for name, field in fields.items() if not field.may_be_left_out],
            )
    return {"type": "string"}


def _field_schema(field: Field, instead: Instead | None) -> Schema:
    return to_schema(field.type, instead) | (
        {"default": field.default} if field.has_default else {}
    )


def object_schema(properties: dict[str, Schema], required: list[str]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def from_schema(schema: Schema) -> ValueType | None:
    """The flow type with the same structure as the schema, or None if there is none.

    Patterns and formats are left out, and are checked only when a value arrives.
    """
    notes: dict[str, Any] = {key: schema.get(key) for key in ("title", "description")}
    match schema.get("type"):
        case "string" if "enum" in schema:
            return EnumType(tuple(schema["enum"]), **notes)
        case "string":
            return StringType(schema.get("minLength"), schema.get("maxLength"), **notes)
        case "number":
            return NumberType(schema.get("minimum"), schema.get("maximum"), **notes)
        case "integer":
            return IntegerType(schema.get("minimum"), schema.get("maximum"), **notes)
        case "boolean":
            return BooleanType(**notes)
        case "array" if "prefixItems" not in schema:
            item = from_schema(schema.get("items", {}))
            return item and ListType(item, schema.get("minItems"), schema.get("maxItems"), **notes)
        case "object":
            found = property_types(schema)
            fields = {
                name: Field(kind, not required, schema["properties"][name].get("readOnly", False))
                for name, (kind, required) in found.items()
                if kind
            }
            return ObjectType(fields, **notes) if 0 < len(fields) == len(found) else None
    return None


def property_types(schema: Schema) -> dict[str, tuple[ValueType | None, bool]]:
    """Each property's flow type, if it has one, and whether it is required."""
    required = schema.get("required", ())
    return {
        name: (from_schema(field if name in required else without_null(field)), name in required)
        for name, field in schema.get("properties", {}).items()
    }
