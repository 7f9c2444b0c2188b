"""Where the files are in a value, and the forms in which a caller may give one."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from rabbet.values.refining import map_parts
from rabbet.values.schema_parts import Schema
from rabbet.values.schemas import to_schema
from rabbet.values.shapes import Shape, mismatch
from rabbet.values.types import (
    FILE_KEY,
    FileType,
    ValueType,
    has_class,
    holds,
)
from rabbet.values.wording import ValuePath

_TEXT = {"type": "string"}
SENT_FILE: Schema = {
    "description": "A file's content: a data: URL, or an object whose data is base64.",
    "anyOf": [
        {"type": "string", "pattern": "^data:"},
        {
            "type": "object",
            "properties": {"name": _TEXT, "media_type": _TEXT, "data": _TEXT},
            "required": ["data"],
            "additionalProperties": False,
        },
    ],
}


def is_path(given: Any) -> bool:
    """Whether a file is given by its path, and not by its content."""
    return isinstance(given, str) and not given.startswith("data:")


def map_files(value: Any, type: ValueType, change: Callable[[Any, ValuePath], Any]) -> Any:
    return map_parts(value, type, FileType, change)


def refuse_paths(value: Any, type: ValueType | None) -> None:
    """Raise `Mismatch` if an input names a path, as one that comes in a request must not."""

    def refuse(given: Any, _: ValuePath) -> None:
        if is_path(given):
            raise ValueError("send the file itself, as a data: URL or { name, data }, and no path")

    if type:
        map_files(value, type, refuse)


def is_file(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(value.get(key), str) for key in (FILE_KEY, "name", "media_type")
    )


def files_in(value: Any) -> Iterator[dict[str, Any]]:
    if is_file(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from files_in(item)


def replace_files(value: Any, change: Callable[[Any, ValuePath], Any], path: ValuePath = ()) -> Any:
    """A flow's value, with `change` applied to each file in it."""
    if is_file(value):
        return change(value, path)
    if isinstance(value, dict):
        return {key: replace_files(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [replace_files(item, change, (*path, at)) for at, item in enumerate(value)]
    return value


def input_schema(type: ValueType) -> Schema:
    """The JSON Schema of an input as a request gives it. Files and classes have other forms."""

    def instead(part: ValueType) -> Schema | None:
        if part.python:
            taken: Schema = json.loads(part.python.takes, object_hook=_without_references)
            return taken
        return SENT_FILE if isinstance(part, FileType) else None

    return to_schema(type, instead)


def _without_references(part: Schema) -> Schema:
    """They would point nowhere once the schema is inside another. The class checks those parts."""
    return {key: each for key, each in part.items() if key not in ("$ref", "$defs")}


def input_mismatch(value: Any, type: ValueType) -> str | None:
    """`mismatch` for an input. It reads no file and runs no class's validators."""
    is_plain = not (holds(type, FileType) or has_class(type))
    return mismatch(value, type if is_plain else Shape(input_schema(type)))
