"""Writing a Python value as a model would send it, with the fields that name a union's classes."""

from collections.abc import Mapping
from typing import Any

from rabbet.values.schema_parts import Schema, alternatives, inside, tag_of


def with_tags(data: Any, value: Any, schema: Schema) -> Any:
    """`data`, which is the JSON form of `value`, with each tag that the schema asks for."""
    return _tagged(data, value, alternatives([schema], schema), schema)


def _tagged(data: Any, value: Any, schemas: list[Schema], root: Schema) -> Any:
    if isinstance(data, list | tuple) and isinstance(value, list | tuple):
        return [
            _tagged(item, original, inside(schemas, at, root), root)
            for at, (item, original) in enumerate(zip(data, value, strict=False))
        ]
    if not isinstance(data, dict):
        return data
    tags = [tag for each in schemas if (tag := tag_of(each)) and tag[1] == type(value).__name__]
    return dict(tags[:1]) | {
        key: _tagged(item, _field(value, key), inside(schemas, str(key), root), root)
        for key, item in data.items()
    }


def _field(value: Any, key: str) -> Any:
    if isinstance(value, Mapping):
        return value.get(key)
    fields = getattr(type(value), "__pydantic_fields__", {})
    name = next((name for name, each in fields.items() if each.serialization_alias == key), key)
    return getattr(value, str(name), None)
