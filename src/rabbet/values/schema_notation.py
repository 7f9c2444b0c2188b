"""Parsing a flow type that is written as JSON Schema, with the parts that both notations share."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rabbet.values.formats import FORMATS, matcher
from rabbet.values.refining import refined
from rabbet.values.schemas import to_schema
from rabbet.values.suggestions import nearest
from rabbet.values.types import (
    STRING,
    BooleanType,
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    Field,
    FileType,
    IntegerType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
    ValueType,
    has_class,
    holds,
)
from rabbet.values.validation import Mismatch, validate
from rabbet.values.wording import ValuePath, came, listed, quoted, with_path

MAX_NESTING = 32
_LARGEST_REPLY = 32 * 2**20
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_DATES: dict[Any, type[DateType | DateTimeType]] = {"date": DateType, "date-time": DateTimeType}
_COMMON_KEYWORDS = ("type", "title", "description")
_KEYWORDS = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": ("minimum", "maximum", "format"),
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


class SchemaParser:
    """Parses a JSON Schema and collects every mistake in it.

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

    def _enum(self, values: list[str], path: ValuePath, **notes: Any) -> ValueType:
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

    def _with_default(self, type: ValueType, default: Any, path: ValuePath) -> Field:
        if holds(type, FileType) or has_class(type):
            self._report(path, "a file or a class can have no default; make the field optional")
            return Field(type)
        try:
            return Field(type, default=refined(type, validate(default, to_schema(type)), ()))
        except Mismatch as wrong:
            self._report(path, f"the default is not of the field's type: {wrong}")
            return Field(type)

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
            if key == "default":
                self._report((*path, key), "only an object's field has a default; remove it")
            elif key not in allowed and key != "$schema":
                self._report((*path, key), _unknown_keyword(key, allowed))
        notes = self._notes(schema, path)
        if is_enum:
            values = schema["enum"]
            if isinstance(values, list) and all(isinstance(value, str) for value in values):
                return self._enum(values, (*path, "enum"), **notes)
            return self._report((*path, "enum"), "enum is a list of strings; quote each value")
        match kind:
            case "string":
                return self._string(schema, path, **notes)
            case "number":
                return self._number(schema, path, **notes)
            case "integer":
                return IntegerType(*self._bounds(schema, path, "minimum", "maximum"), **notes)
            case "array":
                item = self._items(schema, path, self._deeper(path, depth))
                return ListType(item, *self._bounds(schema, path, "minItems", "maxItems"), **notes)
            case "object":
                fields = self._properties(schema, path, self._deeper(path, depth))
                return ObjectType(fields, **notes)
        return BooleanType(**notes)

    def _string(self, schema: Mapping[Any, Any], path: ValuePath, **notes: Any) -> ValueType:
        form, pattern = schema.get("format"), schema.get("pattern")
        if "format" in schema and form not in (known := (*_DATES, *FORMATS)):
            meant = nearest(str(form), known)
            cure = f"did you mean {meant}?" if meant else f"use a pattern, or {listed(known)}"
            return self._report((*path, "format"), f"{quoted(form)} is not a format; {cure}")
        if form in _DATES:
            for key in schema.keys() & {"pattern", "minLength", "maxLength"}:
                self._report((*path, key), f"a {form} has no {key}; remove it")
            return _DATES[form](**notes)
        try:
            if "pattern" in schema and not isinstance(pattern, str):
                raise ValueError("it is no string, so quote it")
            if pattern:
                matcher(pattern)
        except ValueError as error:
            return self._report((*path, "pattern"), f"the pattern cannot be used: {error}")
        least, most = self._bounds(schema, path, "minLength", "maxLength")
        return StringType(least, most, pattern, form, **notes)

    def _number(self, schema: Mapping[Any, Any], path: ValuePath, **notes: Any) -> ValueType:
        if schema.get("format", "decimal") != "decimal":
            self._report((*path, "format"), "a number's only format is decimal; remove this one")
        kind = DecimalType if "format" in schema else NumberType
        return kind(*self._bounds(schema, path, "minimum", "maximum"), **notes)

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
            fields[name] = self._property(item, at, depth, optional=name not in required)
        return fields

    def _property(self, schema: Any, path: ValuePath, depth: int, *, optional: bool) -> Field:
        if not (isinstance(schema, Mapping) and "default" in schema):
            return Field(self._json_schema(schema, path, depth), optional)
        known = len(self.problems)
        type = self._json_schema({k: v for k, v in schema.items() if k != "default"}, path, depth)
        if len(self.problems) > known or (optional and schema["default"] is None):
            return Field(type, optional)
        return self._with_default(type, schema["default"], (*path, "default"))


def _unknown_kind(kind: Any) -> str:
    meant = nearest(kind, _KEYWORDS) if isinstance(kind, str) else None
    cure = f"did you mean {meant}?" if meant else f"write one of {listed(_KEYWORDS)}"
    problem = "a JSON Schema needs a type" if kind is None else f"{came(kind)} is not a type"
    return f"{problem}; {cure}"


def _unknown_keyword(key: Any, allowed: tuple[str, ...]) -> str:
    meant = nearest(str(key), allowed)
    cure = f"did you mean {meant}?" if meant else f"use only {listed(allowed)}"
    return f"the keyword {quoted(key)} is not supported here; {cure}"
