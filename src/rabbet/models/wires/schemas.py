"""Adapting a tool's JSON Schema to what each provider accepts.

A call's arguments are still checked against the original schema.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from rabbet.models.wires.reader import Json

MOST_INLINED = 1000
"""Inlining can multiply references, so a schema that needs more than this is left as it is."""

DEFINITIONS = ("$defs", "definitions")
_NAMED = (*DEFINITIONS, "properties", "patternProperties", "dependentSchemas")
_NESTED = (
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties"),
    *("propertyNames", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)
_NOT_FOR_GEMINI = (
    *("$schema", "discriminator", "examples", "title", "exclusiveMinimum", "exclusiveMaximum"),
)


class _KeepReferences(Exception):
    pass


def object_root(schema: Json) -> Json:
    """Put an object at the root, as every API requires. A recursive type has a `$ref` there."""
    if target := pointed_at(schema, schema.get("$ref")):
        schema = target | {key: value for key, value in schema.items() if key != "$ref"}
    return {"type": "object", **schema, "properties": schema.get("properties", {})}


def inlined(root: Json) -> Json:
    """Inline the references, since the chat templates of open models never show `$defs`."""
    budget = iter(range(MOST_INLINED))

    def expand(schema: Json, within: tuple[str, ...]) -> Json:
        rest = {key: value for key, value in schema.items() if key not in ("$ref", *DEFINITIONS)}
        rest = each_subschema(rest, lambda child: expand(child, within))
        if (reference := schema.get("$ref")) is None:
            return rest
        target = pointed_at(root, reference)
        if target is None or reference in within or next(budget, None) is None:
            raise _KeepReferences
        return expand(target, (*within, reference)) | rest

    try:
        return expand(root, ())
    except _KeepReferences:
        return root


def for_gemini(schema: Json) -> Json:
    kept = {key: value for key, value in schema.items() if key not in _NOT_FOR_GEMINI}
    if "const" in kept:
        kept["enum"] = [kept.pop("const")]
    return each_subschema(kept, for_gemini)


def pointed_at(root: Json, reference: Any) -> Json | None:
    """The schema that a `$ref` names, if that is within `root`."""
    if not isinstance(reference, str) or reference.split("/")[0] != "#":
        return None
    target: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            name = step.replace("~1", "/").replace("~0", "~")
            target = target[int(name) if isinstance(target, list) else name]
    except (LookupError, TypeError, ValueError):
        return None
    return target if isinstance(target, dict) else None


def each_subschema(schema: Json, change: Callable[[Json], Json]) -> Json:
    """Apply `change` to each direct subschema.

    Other values are left alone, since a property may be named `title` and a default may hold
    `$ref`.
    """

    def apply(value: Any) -> Any:
        if isinstance(value, list):
            return [apply(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    changed = dict(schema)
    for key, value in schema.items():
        if key in _NAMED and isinstance(value, dict):
            changed[key] = {name: apply(child) for name, child in value.items()}
        elif key in _NESTED:
            changed[key] = apply(value)
    return changed
