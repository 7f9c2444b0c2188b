"""Finding the part of a JSON Schema that describes a part of a value.

The two subclasses of `dict` mark parts that Rabbet treats specially. A provider sees no mark.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

Schema = dict[str, Any]


class DecimalSchema(dict[str, Any]):
    """The schema of a number that becomes a `Decimal`."""


class TagSchema(dict[str, Any]):
    """The schema of the field that Rabbet adds, with which a model names a class of a union."""


def alternatives(schemas: Iterable[Any], root: Schema) -> list[Schema]:
    """The schemas of which a value must match one, with references and unions opened up."""
    found, waiting, seen = [], list(schemas)[::-1], set()
    while waiting:
        schema = waiting.pop()
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        if isinstance(reference := schema.get("$ref"), str):
            waiting.append(root.get("$defs", {}).get(reference.rpartition("/")[2], {}))
        elif isinstance(branches := schema.get("anyOf"), list):
            waiting += reversed(branches)
        else:
            found.append(schema)
    return found


def inside(schemas: Iterable[Schema], step: str | int, root: Schema) -> list[Schema]:
    """The alternatives for a key or an index of a value, given those for the value."""
    found = []
    for schema in schemas:
        if isinstance(step, str):
            found.append(schema.get("properties", {}).get(step, schema.get("additionalProperties")))
        else:
            first = schema.get("prefixItems", ())
            found.append(first[step] if step < len(first) else schema.get("items"))
    return alternatives(found, root)


def part_of(root: Schema, name: str) -> Schema:
    """The schema of one of an object's properties, with the definitions that it may refer to."""
    part: Schema = root["properties"][name]
    return part | {"$defs": root["$defs"]} if "$defs" in root else part


def tag_of(schema: Schema) -> tuple[str, str] | None:
    """The added field of a union's branch, and the class that it names."""
    for key, field in schema.get("properties", {}).items():
        if isinstance(field, TagSchema):
            return key, field["enum"][0]
    return None


def refuse_twins(part: Any) -> None:
    """Raise `TypeError` for a union of classes that a model would write in the very same way."""
    if isinstance(part, dict) and isinstance(part.get("anyOf"), list):
        named = [e for e in part["anyOf"] if "title" in e or e.get("type") in ("array", "object")]
        for one, other in combinations(named, 2):
            if one != other and _unnamed(one) == _unnamed(other):
                raise TypeError(
                    "a model cannot say which member of a union it means, since two are written "
                    "alike. Make each a pydantic model or a dataclass with fields, and in place "
                    "of list[A] | list[B], write list[A | B]"
                )
    if isinstance(part, dict | list):
        for each in part.values() if isinstance(part, dict) else part:
            refuse_twins(each)


def _unnamed(part: Any) -> Any:
    if not isinstance(part, dict):
        return list(map(_unnamed, part)) if isinstance(part, list) else part
    return {
        key: _unnamed(each)
        for key, each in part.items()
        if not (key in ("title", "description") and isinstance(each, str))
    }


def may_be_null(options: Iterable[Schema]) -> bool:
    return any(
        None in each["enum"] if "enum" in each else each.get("type", "null") == "null"
        for each in options
    )
