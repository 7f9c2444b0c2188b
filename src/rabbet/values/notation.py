"""Parsing the type notation of flow files, and printing a type in that notation."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rabbet.values.suggestions import nearest
from rabbet.values.types import (
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    FILE,
    INTEGER,
    NUMBER,
    STRING,
    BooleanType,
    EnumType,
    Field,
    IntegerType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
    ValueType,
)
from rabbet.values.wording import ValuePath, came, listed, quoted, with_path

MAX_NESTING = 32
_LARGEST_REPLY = 32 * 2**20

_OPTION = ObjectType({"label": Field(STRING), "description": Field(STRING, optional=True)})
QUESTION = ObjectType(
    {
        "header": Field(STRING, optional=True),
        "question": Field(STRING),
        "options": Field(ListType(_OPTION)),
    }
)

_NAMED: dict[str, ValueType] = {
    "string": STRING,
    "number": NUMBER,
    "integer": INTEGER,
    "boolean": BOOLEAN,
    "date": DATE,
    "datetime": DATETIME,
    "decimal": DECIMAL,
    "file": FILE,
    "Question": QUESTION,
}
_SYNONYMS = {"float": "number", "double": "number", "text": "string"}
_FORMS = "string, number, integer, boolean, Question, a | b, [string] or { name: string }"
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_COMMON_KEYWORDS = ("type", "title", "description")
_KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "number": ("minimum", "maximum"),
    "integer": ("minimum", "maximum"),
    "boolean": (),
    "array": ("items", "minItems", "maxItems"),
    "object": ("properties", "required", "additionalProperties"),
}


class InvalidType(ValueError):
    """A type in a flow file is written wrongly.

    Args:
        problems: Each mistake, as the path to it in the written type and a message.
        too_deep: Whether parsing stopped because the type is nested too deeply.
    """

    def __init__(self, problems: list[tuple[ValuePath, str]], too_deep: bool = False) -> None:
        super().__init__(problems, too_deep)
        self.problems = problems
        self.too_deep = too_deep

    def __str__(self) -> str:
        return "\n".join(with_path(path, problem) for path, problem in self.problems)


def parse_type(written: Any) -> ValueType:
    """Parse a type from plain YAML data, such as `{"tags": ["string"]}`.

    Args:
        written: The type in the short notation, or as `{"json-schema": …}`.

    Raises:
        InvalidType: It has mistakes. The error lists them all.
    """
    parser = _TypeParser()
    parsed = parser.parse(written, (), 0)
    if parser.problems:
        raise InvalidType(parser.problems)
    return parsed


def describe(type: ValueType) -> str:
    """Write a type in the short notation, which leaves out bounds and descriptions.

    Args:
        type: The flow type to write.
    """
    match type:
        case EnumType():
            return " | ".join(type.values)
        case ListType():
            return f"[{describe(type.item)}]"
        case ObjectType() if type == QUESTION:
            return "Question"
        case ObjectType():
            fields = (
                f"{name}{'?' if field.optional else ''}: {describe(field.type)}"
                for name, field in type.fields.items()
            )
            return f"{{ {', '.join(fields)} }}"
    return str(type.__struct_config__.tag)


class _TypeParser:
    """Parses a written type and collects every mistake in it.

    A broken part is parsed as `string`, so that parsing can go on to find the other mistakes.
    """

    def __init__(self) -> None:
        self.problems: list[tuple[ValuePath, str]] = []

    def _report(self, path: ValuePath, problem: str) -> ValueType:
        self.problems.append((path, problem))
        return STRING

    def _deeper(self, path: ValuePath, depth: int) -> int:
        if depth == MAX_NESTING:
            self._report(path, f"the type nests more than {MAX_NESTING} levels deep; flatten it")
            raise InvalidType(self.problems, too_deep=True)
        return depth + 1

    def parse(self, written: Any, path: ValuePath, depth: int) -> ValueType:
        match written:
            case str() if "|" in written:
                return self._enum([value.strip() for value in written.split("|")], path)
            case str():
                return _NAMED.get(written.strip()) or self._report(path, _unknown(written.strip()))
            case [item]:
                return ListType(self.parse(item, (*path, 0), self._deeper(path, depth)))
            case [*_]:
                cure = "write [string] for a list of strings, or a | b for a choice"
                return self._report(path, f"a list type holds one type, not {len(written)}; {cure}")
            case {"json-schema": schema}:
                for key in written:
                    if key != "json-schema":
                        self._report((*path, key), "json-schema stands alone; move this inside it")
                return self._json_schema(schema, (*path, "json-schema"), depth)
            case Mapping():
                return self._object(written, path, self._deeper(path, depth))
        return self._report(path, f"expected a type, got {came(written)}; write {_FORMS}")

    def _enum(self, values: list[str], path: ValuePath, **notes: str) -> ValueType:
        if "" in values:
            self._report(path, "an enum has an empty value; write two or more, as in a | b")
        elif len(values) < 2:
            self._report(path, "an enum needs two or more values; add another")
        seen = set()
        for value in filter(None, values):
            if value in seen:
                self._report(path, f"the enum has {quoted(value)} twice; remove one")
            seen.add(value)
        return EnumType(tuple(values), **notes)

    def _object(self, written: Mapping[Any, Any], path: ValuePath, depth: int) -> ValueType:
        if not written:
            self._report(path, "an object needs one field or more, as in { name: string }")
        fields: dict[str, Field] = {}
        for key, item in written.items():
            name = key.removesuffix("?") if isinstance(key, str) else key
            self._field_name(name, (*path, key))
            if name in fields:
                self._report((*path, key), f"{name} is both required and optional; remove one")
            fields[name] = Field(self.parse(item, (*path, key), depth), optional=name != key)
        return ObjectType(fields)

    def _field_name(self, name: Any, path: ValuePath) -> None:
        if isinstance(name, str) and _IDENTIFIER.fullmatch(name):
            return
        cure = "use the letters a-z and A-Z, digits and _, and do not start with a digit"
        if nearest(str(name), ["json-schema"]):
            cure = "did you mean json-schema?"
        self._report(path, f"{quoted(name)} cannot name a field; {cure}")

    def _json_schema(self, schema: Any, path: ValuePath, depth: int) -> ValueType:
        """Parse a type that is written as JSON Schema."""
        if not isinstance(schema, Mapping):
            cure = "write it like { type: string }"
            return self._report(path, f"expected a JSON Schema, got {came(schema)}; {cure}")
        kind = schema.get("type", "string" if "enum" in schema else None)
        if not isinstance(kind, str) or kind not in _KEYWORDS:
            return self._report((*path, "type") if "type" in schema else path, _unknown_kind(kind))
        is_enum = kind == "string" and "enum" in schema
        allowed = _COMMON_KEYWORDS + (("enum",) if is_enum else _KEYWORDS[kind])
        for key in schema:
            if key not in allowed:
                self._report((*path, key), _unknown_keyword(key, allowed))
        notes = self._notes(schema, path)
        if is_enum:
            values = schema["enum"]
            if isinstance(values, list) and all(isinstance(value, str) for value in values):
                return self._enum(values, (*path, "enum"), **notes)
            return self._report((*path, "enum"), "enum is a list of strings; quote each value")
        match kind:
            case "string":
                return StringType(*self._bounds(schema, path, "minLength", "maxLength"), **notes)
            case "number":
                return NumberType(*self._bounds(schema, path, "minimum", "maximum"), **notes)
            case "integer":
                return IntegerType(*self._bounds(schema, path, "minimum", "maximum"), **notes)
            case "array":
                item = self._items(schema, path, self._deeper(path, depth))
                return ListType(item, *self._bounds(schema, path, "minItems", "maxItems"), **notes)
            case "object":
                fields = self._properties(schema, path, self._deeper(path, depth))
                return ObjectType(fields, **notes)
        return BooleanType(**notes)

    def _notes(self, schema: Mapping[Any, Any], path: ValuePath) -> dict[str, Any]:
        notes = {key: schema[key] for key in ("title", "description") if key in schema}
        for key, note in notes.items():
            if not isinstance(note, str):
                self._report((*path, key), f"{key} is a string, not {came(note)}; quote it")
        return notes

    def _bounds(self, schema: Mapping[Any, Any], path: ValuePath, low: str, high: str) -> list[Any]:
        least, most = (self._bound(schema, key, path) for key in (low, high))
        if low != "minimum" and (least or 0) > _LARGEST_REPLY:
            self._report((*path, low), f"{low} is more than a model's reply can hold; lower it")
        elif least is not None and most is not None:
            if least > most:
                self._report((*path, low), f"{low} is above {high}, so nothing matches; swap them")
            elif schema["type"] == "integer" and math.ceil(least) > most:
                self._report((*path, low), f"no integer lies between {low} and {high}; widen them")
        return [least, most]

    def _bound(self, schema: Mapping[Any, Any], key: str, path: ValuePath) -> float | None:
        if key not in schema:
            return None
        bound, is_count = schema[key], key not in ("minimum", "maximum")
        with suppress(TypeError, OverflowError):
            if math.isfinite(bound) and not isinstance(bound, bool):
                if not is_count:
                    return bound if isinstance(bound, int) else float(bound)
                if bound >= 0 and bound == int(bound):
                    return int(bound)
        wanted = "a whole number, 0 or more" if is_count else "a number"
        self._report((*path, key), f"{key} must be {wanted}, not {came(bound)}")
        return None

    def _items(self, schema: Mapping[Any, Any], path: ValuePath, depth: int) -> ValueType:
        if "items" not in schema:
            return self._report(path, "an array needs items, as in items: { type: string }")
        return self._json_schema(schema["items"], (*path, "items"), depth)

    def _properties(
        self, schema: Mapping[Any, Any], path: ValuePath, depth: int
    ) -> dict[str, Field]:
        if schema.get("additionalProperties", False) is not False:
            at = (*path, "additionalProperties")
            self._report(at, "objects are closed; make this false, or remove it")
        properties, required = schema.get("properties"), schema.get("required", [])
        if not isinstance(properties, Mapping) or not properties:
            at = (*path, "properties") if "properties" in schema else path
            self._report(at, "an object needs properties, as in { name: { type: string } }")
            return {}
        if not isinstance(required, list):
            self._report((*path, "required"), "required is a list of names, as in [name]")
            required = []
        for index, name in enumerate(required):
            if not isinstance(name, str) or name not in properties:
                meant = nearest(str(name), map(str, properties))
                cure = f"did you mean {meant}?" if meant else "add it there, or remove it here"
                problem = f"{quoted(name)} is not among the properties; {cure}"
                self._report((*path, "required", index), problem)
        fields = {}
        for name, item in properties.items():
            at = (*path, "properties", name)
            self._field_name(name, at)
            fields[name] = Field(self._json_schema(item, at, depth), optional=name not in required)
        return fields


def _unknown(name: str) -> str:
    if name.endswith("?"):
        cure = "the ? of an optional field goes after its name, as in note?: string"
    elif name.startswith(("[", "{")):
        cure = "write a list or an object as data, without quotes around it"
    elif name.endswith("]") or name.lower() in ("list", "array"):
        cure = "write a list as its item's type in brackets, as in [string]"
    elif meant := _SYNONYMS.get(name.lower()) or nearest(name, _NAMED):
        cure = f"did you mean {meant}?"
    else:
        cure = f"write {_FORMS}"
    return f"{quoted(name)} is not a type; {cure}"


def _unknown_kind(kind: Any) -> str:
    meant = nearest(kind, _KEYWORDS) if isinstance(kind, str) else None
    cure = f"did you mean {meant}?" if meant else f"write one of {listed(_KEYWORDS)}"
    problem = "a JSON Schema needs a type" if kind is None else f"{came(kind)} is not a type"
    return f"{problem}; {cure}"


def _unknown_keyword(key: Any, allowed: tuple[str, ...]) -> str:
    meant = nearest(str(key), allowed)
    cure = f"did you mean {meant}?" if meant else f"use only {listed(allowed)}"
    return f"the keyword {quoted(key)} is not supported here; {cure}"
