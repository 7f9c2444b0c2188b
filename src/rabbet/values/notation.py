"""Parsing the type notation of flow files, and printing a type in that notation."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from rabbet.values.json_data import load_json
from rabbet.values.schema_notation import MAX_NESTING as MAX_NESTING
from rabbet.values.schema_notation import InvalidType as InvalidType
from rabbet.values.schema_notation import SchemaParser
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
    ValueType,
)
from rabbet.values.wording import ValuePath, came, quoted

Named = Callable[[str], ValueType]
"""Gives the type that has a name, or raises a `LookupError`, which may say what to do."""

_OPTION = ObjectType({"label": Field(STRING), "description": Field(STRING, optional=True)})
QUESTION = ObjectType(
    {
        "header": Field(STRING, optional=True),
        "question": Field(STRING),
        "options": Field(ListType(_OPTION)),
    }
)

BUILT_IN: dict[str, ValueType] = {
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
_FORMS = (
    "string, number, integer, boolean, decimal, date, datetime, file, Question, a | b, [string] "
    "or { name: string }"
)
_NULLS = ("null", "None")
_NEVER_WORDS = ("string", "number", "integer", "boolean")
"""The other types' names are everyday words too, as in the enum `file | folder`."""


def parse_type(written: Any, named: Named | None = None, *, is_saved: bool = False) -> ValueType:
    """Parse a type from plain YAML data, such as `{"tags": ["string"]}`.

    Args:
        written: The type in the short notation, or as `{"json-schema": …}`.
        named: Gives the types, other than those built in, that it may use by name.
        is_saved: Whether a stored run has it, so that an enum may have a type's name as a value.

    Raises:
        InvalidType: It has mistakes. The error lists them all.
    """
    parser = _TypeParser(named, is_saved)
    parsed = parser.parse(written, (), 0)
    if parser.problems:
        raise InvalidType(parser.problems)
    return parsed


def is_type_name(name: str) -> bool:
    """Names in lower case are kept for the types that are built in."""
    return name.isascii() and name.isidentifier() and name[0].isupper()


def describe(type: ValueType) -> str:
    """Write a type in the short notation, which leaves out bounds and descriptions.

    Args:
        type: The flow type to write.
    """
    if type.python:
        return type.python.name
    match type:
        case EnumType():
            return " | ".join(type.values)
        case ListType():
            return f"[{describe(type.item)}]"
        case ObjectType() if type == QUESTION:
            return "Question"
        case ObjectType():
            fields = (
                f"{name}{'?' if field.may_be_left_out else ''}: {describe(field.type)}"
                for name, field in type.fields.items()
            )
            return f"{{ {', '.join(fields)} }}"
    return str(type.__struct_config__.tag)


class _TypeParser(SchemaParser):
    """Parses the short notation, in which a JSON Schema can stand at any depth."""

    def __init__(self, named: Named | None, is_saved: bool) -> None:
        super().__init__()
        self._named = named
        self._is_saved = is_saved

    def parse(self, written: Any, path: ValuePath, depth: int) -> ValueType:
        match written:
            case str() if "|" in written:
                return self._words([value.strip() for value in written.split("|")], path)
            case str():
                return self._name(written.strip(), path)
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

    def _name(self, name: str, path: ValuePath) -> ValueType:
        try:
            return self._look_up(name)
        except LookupError as missing:
            return self._report(path, str(missing) or unknown_type(name))

    def _look_up(self, name: str) -> ValueType:
        if name in BUILT_IN:
            return BUILT_IN[name]
        if not (self._named and is_type_name(name)):
            raise LookupError
        return self._named(name)

    def _words(self, values: list[str], path: ValuePath) -> ValueType:
        """An enum, unless it was meant as a union of types, which would refuse every answer."""
        if self._is_saved or not (name := self._type_among(values)):
            return self._enum(values, path)
        field = next((step for step in reversed(path) if isinstance(step, str)), "name")
        cure = "give the value one type"
        if any(value in _NULLS for value in values):
            cure = f"for a field that may be absent, write {field.removesuffix('?')}?: {name}"
        words = "If you mean the words, write { json-schema: { enum: [...] } }"
        return self._report(path, f"| joins an enum's words, and {name} is a type; {cure}. {words}")

    def _type_among(self, values: list[str]) -> str | None:
        for value in values:
            if value in _NEVER_WORDS or (
                value[:1] + value[-1:] == "[]" and value[1:-1] in BUILT_IN
            ):
                return value
        others = [value for value in values if value not in _NULLS]
        if others and all(value in BUILT_IN for value in others):
            return others[0]
        if len(others) == 1:  # Looking for a class imports files.
            with suppress(LookupError):
                self._look_up(others[0])
                return others[0]
        return None

    def _field(self, written: Any, path: ValuePath, depth: int, *, optional: bool) -> Field:
        if isinstance(written, Mapping) and list(written) == ["json-schema"]:
            at = (*path, "json-schema")
            return self._property(written["json-schema"], at, depth, optional=optional)
        head, equals, text = written.partition(" = ") if isinstance(written, str) else ("", "", "")
        words, text = [word.strip() for word in head.split("|")], text.strip()
        # An enum's value may have an equals sign in it, as in `a < b | a = b`.
        is_word = "|" in written and not (len(words) > 1 and text in words) if equals else False
        if not equals or (is_word and not (len(words) == 1 and words[0] in BUILT_IN)):
            return Field(self.parse(written, path, depth), optional)
        known = len(self.problems)
        type, default = self.parse(head, path, depth), text
        if len(self.problems) > known:
            return Field(type)
        is_json = isinstance(type, NumberType | IntegerType | BooleanType | ListType | ObjectType)
        if is_json or text.startswith('"'):
            with suppress(ValueError):
                default = load_json(text)
        return self._with_default(type, default, path)

    def _object(self, written: Mapping[Any, Any], path: ValuePath, depth: int) -> ValueType:
        if not written:
            self._report(path, "an object needs one field or more, as in { name: string }")
        fields: dict[str, Field] = {}
        for key, item in written.items():
            name = key.removesuffix("?") if isinstance(key, str) else key
            self._field_name(name, (*path, key))
            if name in fields:
                self._report((*path, key), f"{name} is both required and optional; remove one")
            fields[name] = self._field(item, (*path, key), depth, optional=name != key)
        return ObjectType(fields)


def unknown_type(name: str, others: Iterable[str] = ()) -> str:
    """The message for a name that no type has. `others` are the flow's own types."""
    if " = " in name:
        cure = "only a field has a default, as in { limit: integer = 10 }"
    elif name.endswith("?"):
        cure = "the ? of an optional field goes after its name, as in note?: string"
    elif name.startswith(("[", "{")):
        cure = "write a list or an object as data, without quotes around it"
    elif name.endswith("]") or name.lower() in ("list", "array"):
        cure = "write a list as its item's type in brackets, as in [string]"
    elif meant := _SYNONYMS.get(name.lower()) or nearest(name, [*BUILT_IN, *others]):
        cure = f"did you mean {meant}?"
    elif is_type_name(name):
        cure = f"define it under `types` or as a class in tools/, or write {_FORMS}"
    else:
        cure = f"write {_FORMS}"
    return f"{quoted(name)} is not a type; {cure}"
