"""Mending the parts of a pydantic core schema that refuse what their own JSON Schema offers."""

from enum import Enum
from typing import Any

from pydantic_core import core_schema, to_jsonable_python

_PLAIN = (str, int, float, bool, type(None))


def readable(schema: Any) -> Any:
    """The same part if nothing is wrong with it, and otherwise a mended copy."""
    if schema["type"] == "enum" and any(type(e.value) not in _PLAIN for e in schema["members"]):
        return _chosen_by_json(schema, schema["members"])
    if schema["type"] == "literal" and any(map(_is_plain_member, schema["expected"])):
        return _chosen_by_json(schema, schema["expected"])
    if isinstance(alias := schema.get("validation_alias"), list):
        # A JSON Schema cannot show an `AliasPath`, so it offers the field's own name.
        paths = alias if isinstance(alias[0], list) else [alias]
        if all(len(path) > 1 for path in paths):
            return {key: each for key, each in schema.items() if key != "validation_alias"}
    return schema


def _is_plain_member(value: Any) -> bool:
    return isinstance(value, Enum) and not isinstance(value, str | int)


def _chosen_by_json(schema: Any, choices: list[Any]) -> Any:
    written = [(to_jsonable_python(each, serialize_unknown=True), each) for each in choices]
    return core_schema.no_info_before_validator_function(
        lambda value: next((each for data, each in written if data == value), value),
        {key: each for key, each in schema.items() if key != "ref"},
        ref=schema.get("ref"),
    )
