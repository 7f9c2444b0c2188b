"""Giving a flow's value to a Python parameter whose type only a JSON Schema can express.

`can_feed` is for the checker, and `fed` makes the same value ready when the flow runs.
"""

import re
from contextlib import suppress
from typing import Any

from rabbet.values.classes import PATH_FORMATS
from rabbet.values.compatibility import misspelt
from rabbet.values.display import as_text
from rabbet.values.json_data import load_json
from rabbet.values.schema_parts import DecimalSchema, Schema, alternatives, inside, may_be_null
from rabbet.values.schemas import to_schema
from rabbet.values.types import (
    DateTimeType,
    DateType,
    DecimalType,
    EnumType,
    FileType,
    JsonType,
    ListType,
    ObjectType,
    TextType,
    ValueType,
)

_ANYTHING: Schema = {}
_SECONDS = re.compile(r"(-?)([0-9.]+)s")
"""A duration as an expression gives it."""
_KINDS = {type(None): "null", list: "array", dict: "object"}


def can_feed(given: ValueType, wanted: Schema) -> bool:
    """Whether every value of a flow type has the structure of a schema. Bounds are not compared."""
    return _can_feed(given, alternatives([wanted], wanted), wanted)


def _can_feed(given: ValueType, options: list[Schema], root: Schema) -> bool:
    if isinstance(given, EnumType) and not given.values:  # The items of `[]`.
        return True
    if isinstance(given, DateType | DateTimeType | DecimalType | FileType):
        if any(isinstance(each, DecimalSchema) for each in options):
            return isinstance(given, DecimalType)
        return any(_is_open(each) or _takes(given, each) for each in options)
    if isinstance(given, JsonType) or (
        isinstance(given, TextType) and given.json_of and not _takes_any_text(options)
    ):
        written = load_json(given.json_of or "{}")
        return _Comparison(written, root).covers(written, options)
    if isinstance(given, ListType | ObjectType):
        return any(_is_open(each) or _holds(given, each, root) for each in options)
    return _Comparison(_ANYTHING, root).covers(to_schema(given), options)


def _takes(given: ValueType, wanted: Schema) -> bool:
    if wanted.get("type") != "string" or "enum" in wanted:
        return False
    if isinstance(given, FileType):
        return wanted.get("format") in PATH_FORMATS
    return "pattern" not in wanted and wanted.get("format") in (
        None,
        to_schema(given).get("format"),
    )


def _nullable(wanted: Schema, root: Schema) -> set[str]:
    """The required fields that may be null. A flow holds null as absent."""
    return {
        name for name in wanted.get("required", ()) if may_be_null(inside([wanted], name, root))
    }


def _holds(given: ListType | ObjectType, wanted: Schema, root: Schema) -> bool:
    if isinstance(given, ListType):
        places = range(len(wanted.get("prefixItems", ())) or 1)
        return wanted.get("type") == "array" and all(
            _can_feed(given.item, _inside(wanted, at, root), root) for at in places
        )
    always = {name for name, field in given.fields.items() if not field.optional}
    return (
        wanted.get("type") == "object"
        and always | (_nullable(wanted, root) & given.fields.keys())
        >= set(wanted.get("required", ()))
        and (not given.fields or any(_inside(wanted, name, root) for name in given.fields))
        and not misspelt(given, wanted.get("properties", ()))
        and all(
            not options or _can_feed(field.type, options, root)
            for name, field in given.fields.items()
            for options in [_inside(wanted, name, root)]
        )
    )


def _inside(schema: Schema, step: str | int, root: Schema) -> list[Schema]:
    """Like `inside`, but a schema that is silent about the part allows anything there."""
    is_closed = isinstance(step, str) and schema.get("additionalProperties") is False
    return inside([schema], step, root) or ([] if is_closed else [_ANYTHING])


def _is_open(schema: Schema) -> bool:
    return "type" not in schema and "enum" not in schema


def _takes_any_text(options: list[Schema]) -> bool:
    return not any(isinstance(each, DecimalSchema) for each in options) and any(
        _is_open(each) or (each.get("type") == "string" and not {"enum", "format"} & each.keys())
        for each in options
    )


class _Comparison:
    def __init__(self, given_root: Schema, wanted_root: Schema) -> None:
        self._given_root = given_root
        self._wanted_root = wanted_root
        self._known: dict[tuple[int, int], bool] = {}

    def covers(self, given: Schema, options: list[Schema]) -> bool:
        return all(
            any(self._remembered(each, option) for option in options)
            for each in alternatives([given], self._given_root)
        )

    def _remembered(self, given: Schema, wanted: Schema) -> bool:
        if (key := (id(given), id(wanted))) not in self._known:
            self._known[key] = True  # For a type that contains itself.
            self._known[key] = self._fits(given, wanted)
        return self._known[key]

    def _fits(self, given: Schema, wanted: Schema) -> bool:
        if _is_open(wanted):
            return True
        if "enum" in wanted and "enum" in given:
            return all(each in wanted["enum"] for each in given["enum"])
        kinds = (given.get("type"), wanted.get("type"))
        if kinds == ("array", "array"):
            places = range(max(len(each.get("prefixItems", ())) for each in (given, wanted)) or 1)
            return all(self._part_fits(given, wanted, at) for at in places)
        if kinds == ("object", "object"):
            return self._object_fits(given, wanted)
        return (
            kinds[0] == kinds[1]
            or kinds == ("integer", "number")
            or (kinds[1] is None and kinds[0] not in (None, "array", "object"))
        )

    def _object_fits(self, given: Schema, wanted: Schema) -> bool:
        fields = given.get("properties", {})
        names = [name for name, field in fields.items() if not field.get("readOnly")]
        if given.get("additionalProperties") is not False:
            names.append("\0")  # Stands for any other key.
        return set(wanted.get("required", ())) <= fields.keys() and all(
            self._part_fits(given, wanted, name) for name in names
        )

    def _part_fits(self, given: Schema, wanted: Schema, step: str | int) -> bool:
        options = _inside(wanted, step, self._wanted_root)
        return all(self.covers(each, options) for each in _inside(given, step, self._given_root))


def holds_json(given: ValueType) -> bool:
    """Whether a text in it may be a tool's `None`, list or object, written as JSON."""
    if isinstance(given, ListType):
        return holds_json(given.item)
    if isinstance(given, ObjectType):
        return any(holds_json(field.type) for field in given.fields.values())
    if not (isinstance(given, TextType) and given.json_of):
        return False
    written = load_json(given.json_of)
    return any(each.get("type") in _KINDS.values() for each in alternatives([written], written))


def fed(value: Any, schema: Schema, has_json: bool = False) -> Any:
    """A flow's value, with the JSON text of earlier tools read and unwanted fields dropped.

    `has_json` is `holds_json` of its type. Without it, a parameter that takes text gets the text.
    """
    return _fed(value, alternatives([schema], schema), schema, has_json)


def _read_back(text: str, kinds: set[Any]) -> Any:
    """What a tool returned, if the text is just as that is written and one of these kinds."""
    with suppress(ValueError):
        if _KINDS.get(type(data := load_json(text)), "") in kinds and as_text(data) == text:
            return data
    return text


def _fed(value: Any, options: list[Schema], root: Schema, has_json: bool) -> Any:
    if not options or any(map(_is_open, options)):
        return value
    kinds = {each.get("type") for each in options}
    is_text = isinstance(value, str) and not _takes_any_text(options)
    takes_duration = is_text and any(each.get("format") == "duration" for each in options)
    if takes_duration and (span := _SECONDS.fullmatch(value)):
        return f"{span[1]}PT{span[2]}S"
    if is_text and ("string" not in kinds or value == "null" or value.startswith(("{", "["))):
        with suppress(ValueError):
            value = load_json(value)
        has_json = False  # The texts inside it are the tool's own.
    elif isinstance(value, str) and has_json:
        value, has_json = _read_back(value, kinds), False
    if isinstance(value, dict) and "array" in kinds and "object" not in kinds:
        value = list(value.values())  # A named tuple is written with its names, and read without.
    if isinstance(value, list):
        return [
            _fed(item, inside(options, at, root), root, has_json) for at, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    objects = [each for each in options if each.get("type") == "object"]
    nulls = dict.fromkeys(_nullable(objects[0], root)) if len(objects) == 1 else {}
    return nulls | {
        key: _fed(item, inside(objects, key, root), root, has_json)
        for key, item in value.items()
        if not objects or any(_inside(each, key, root) for each in objects)
    }
