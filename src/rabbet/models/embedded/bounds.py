"""Adding size limits to a JSON Schema, since without them a small model may never stop writing.

The result is used only to constrain decoding. Arguments are still checked against the tool's own
schema, so a keyword that llama.cpp's grammars cannot express is simply left out.
"""

import math
from contextlib import suppress
from typing import Any

Schema = dict[str, Any]

# The limits for a value that is inside no list, one list, and two or more lists.
CHARACTERS = (600, 200, 80)
ITEMS = (16, 6, 3)

_LONGEST_REPETITION = 1500  # llama.cpp refuses a grammar that repeats a rule 2,000 times.
_MOST_RECURSIONS = 2
_FORMATS = ("date", "time", "date-time", "uuid")
_ANY_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_IMPLIED_TYPES = {"properties": "object", "items": "array", "prefixItems": "array"}


class _TooDeep(Exception):
    """A recursive type has gone deep enough, so the nearest optional part around it is left out."""


def bounded(schema: Schema) -> Schema:
    try:
        return _Narrower(schema).narrow({"type": "object"} | schema, 0)
    except _TooDeep:  # No finite value fits. The tool's own validation will report that.
        return {"const": {}}


class _Narrower:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._entered: list[str] = []

    def narrow(self, schema: Any, lists: int) -> Schema:
        if not isinstance(schema, dict):
            schema = {}
        if "$ref" in schema:
            return self._follow(schema, lists)
        if fixed := _only(schema, "const", "enum"):
            return fixed
        for key in ("anyOf", "oneOf", "allOf"):
            if options := schema.get(key):
                rest = _without(schema, key)
                return self._any_of([rest | o for o in options if isinstance(o, dict)], lists)
        implied = (kind for key, kind in _IMPLIED_TYPES.items() if key in schema)
        match schema.get("type") or next(implied, None):
            case list(kinds):
                return self._any_of([schema | {"type": kind} for kind in kinds], lists)
            case "object":
                return self._object(schema, lists)
            case "array":
                return self._array(schema, lists)
            case "string":
                return _string(schema, lists)
            case "integer":
                return _integer(schema)
            case "number":
                return _number(schema)
            case "boolean" | "null":
                return _only(schema, "type")
        return self.narrow(_ANY_SCALAR, lists)

    def _follow(self, schema: Schema, lists: int) -> Schema:
        reference = schema["$ref"]
        if self._entered.count(reference) > _MOST_RECURSIONS:
            raise _TooDeep
        target = self._root
        for step in reference.split("/")[1:]:
            target = target.get(step, {}) if isinstance(target, dict) else {}
        self._entered.append(reference)
        try:
            return self.narrow(target | _without(schema, "$ref"), lists)
        finally:
            self._entered.pop()

    def _any_of(self, options: list[Schema], lists: int) -> Schema:
        narrowed = []
        for option in options:
            with suppress(_TooDeep):
                narrowed.append(self.narrow(option, lists))
        if not narrowed:
            raise _TooDeep
        return {"anyOf": narrowed}

    def _object(self, schema: Schema, lists: int) -> Schema:
        fields, required = {}, schema.get("required", [])
        for name, field in schema.get("properties", {}).items():
            with suppress(*(() if name in required else (_TooDeep,))):
                fields[name] = self.narrow(field, lists)
        others: Any = False
        if not fields and (values := schema.get("additionalProperties")):
            with suppress(_TooDeep):
                others = self.narrow(values, lists + 1)
        return {
            "type": "object",
            "properties": fields,
            "required": [name for name in fields if name in required],
            "additionalProperties": others,
        }

    def _array(self, schema: Schema, lists: int) -> Schema:
        if places := schema.get("prefixItems"):
            return {"type": "array", "prefixItems": [self.narrow(item, lists) for item in places]}
        sizes = _sizes(schema, "minItems", "maxItems", _at(ITEMS, lists))
        try:
            return {"type": "array", "items": self.narrow(schema.get("items"), lists + 1), **sizes}
        except _TooDeep:
            if sizes["minItems"]:
                raise
            return {"const": []}


def _string(schema: Schema, lists: int) -> Schema:
    if schema.get("format") in _FORMATS:
        return {"type": "string", "format": schema["format"]}
    return {"type": "string", **_sizes(schema, "minLength", "maxLength", _at(CHARACTERS, lists))}


def _integer(schema: Schema) -> Schema:
    """Keep an integer's bounds. It needs no others, since llama.cpp stops a number at 16 digits."""
    narrowed: Schema = {"type": "integer"}
    for key, limit in schema.items():
        if key in ("minimum", "maximum") and abs(limit) < 1e15:
            narrowed[key] = math.ceil(limit) if key == "minimum" else math.floor(limit)
        elif key == "exclusiveMinimum" and abs(limit) < 1e15:
            narrowed["minimum"] = math.floor(limit) + 1
        elif key == "exclusiveMaximum" and abs(limit) < 1e15:
            narrowed["maximum"] = math.ceil(limit) - 1
    return narrowed


def _number(schema: Schema) -> Schema:
    """Grammars cannot bound a fraction, so a short range, such as a score's, becomes an enum."""
    low: Any = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf))
    high: Any = schema.get("maximum", schema.get("exclusiveMaximum", math.inf))
    if high - low > 10:
        return {"type": "number"}
    parts = 100 if high - low <= 1 else 10
    steps = [step / parts for step in range(math.ceil(low * parts), math.floor(high * parts) + 1)]
    excluded = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
    listed = [step for step in steps if step not in excluded]
    return {"enum": listed} if listed else {"type": "number"}


def _sizes(schema: Schema, least_key: str, most_key: str, usual: int) -> Schema:
    least = schema.get(least_key, 0)
    most = schema.get(most_key, least + usual)
    return {least_key: min(least, _LONGEST_REPETITION), most_key: min(most, _LONGEST_REPETITION)}


def _at(limits: tuple[int, ...], lists: int) -> int:
    return limits[min(lists, len(limits) - 1)]


def _only(schema: Schema, *keys: str) -> Schema:
    return {key: schema[key] for key in keys if key in schema}


def _without(schema: Schema, key: str) -> Schema:
    return {name: value for name, value in schema.items() if name != key}
