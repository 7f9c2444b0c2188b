"""Rewriting a JSON Schema of an older draft as 2020-12, the only one that every provider takes.

It goes by the keywords and not by `$schema`, which servers often leave out or get wrong.
"""

import re
from typing import Any

Schema = dict[str, Any]

_NAMED = ("$defs", "definitions", "properties", "patternProperties", "dependentSchemas")
_NESTED = (
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def upgraded(schema: Any) -> Any:
    """A copy with the same meaning, and without `$schema`."""
    if isinstance(schema, list):
        return [upgraded(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    new = {key: value for key, value in schema.items() if key != "$schema"}
    for key in (*_NAMED, "required", "enum"):  # A server in Go writes an empty one as null.
        if key in new and new[key] is None:
            del new[key]
    for upgrade in (_tuples, _bounds, _required, _dependencies, _references):
        upgrade(new)
    if new.get("type") == "any":
        del new["type"]
    for key, value in new.items():
        if key in _NAMED and isinstance(value, dict):
            new[key] = {name: upgraded(child) for name, child in value.items()}
        elif key in _NESTED:
            new[key] = upgraded(value)
    return new


def _tuples(schema: Schema) -> None:
    if isinstance(schema.get("items"), list):
        if items := schema.pop("items"):
            schema["prefixItems"] = items
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")


def _bounds(schema: Schema) -> None:
    """In draft 4, `exclusiveMinimum` is a flag on `minimum`."""
    for flag, bound in _BOUNDS.items():
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if "divisibleBy" in schema:
        schema["multipleOf"] = schema.pop("divisibleBy")


def _required(schema: Schema) -> None:
    """In draft 3, each property says whether it is required."""
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    properties, listed = schema.get("properties"), schema.get("required", [])
    if isinstance(properties, dict) and isinstance(listed, list):
        flagged = [
            name
            for name, each in properties.items()
            if isinstance(each, dict) and each.get("required") is True and name not in listed
        ]
        if flagged:
            schema["required"] = [*listed, *flagged]


def _dependencies(schema: Schema) -> None:
    if isinstance(schema.get("dependencies"), dict):
        for name, needs in schema.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(needs, list | str) else "dependentSchemas"
            needs = [needs] if isinstance(needs, str) else needs
            schema[keyword] = {**schema.get(keyword, {}), name: needs}


def _references(schema: Schema) -> None:
    for keyword in ("id", "$id"):
        if isinstance(name := schema.get(keyword), str) and name.startswith("#"):
            del schema[keyword]
            if re.fullmatch(r"#[A-Za-z_][\w.-]*", name):
                schema["$anchor"] = name[1:]
    schema.pop("$recursiveAnchor", None)
    if "$recursiveRef" in schema:
        schema["$ref"] = schema.pop("$recursiveRef")
    if isinstance(target := schema.get("$ref"), str):
        schema["$ref"] = re.sub(r"/items/(?=\d)", "/prefixItems/", target)
