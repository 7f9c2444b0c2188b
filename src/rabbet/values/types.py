"""The types that a flow's values can have.

Values themselves are plain JSON data: `str`, `int`, `float`, `bool`, `list` and `dict`. A date,
a date and time and a decimal are strings, and a file is an object that refers to its content.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import Struct


class PythonClass(Struct, frozen=True):
    """The class in `tools/` that a type was made from, and whose validators its values pass."""

    name: str
    root: str
    """The root in which it was found."""
    digest: str
    """A hash of its code, by which a rerun tells whether it has changed."""
    takes: str
    """The JSON Schema, encoded, of what it is made from. The type says what it is written as."""


class _Type(Struct, frozen=True, kw_only=True, omit_defaults=True):
    title: str | None = None
    description: str | None = None
    python: PythonClass | None = None


class TextType(_Type, frozen=True, tag="text"):
    """An agent's untyped answer. It can be passed on whole, but a condition cannot test it."""

    json_of: str | None = None
    """Where the text is a tool's result as JSON: the JSON Schema of that, encoded."""


class JsonType(TextType, frozen=True, tag="json"):
    """A class's field that no other type can express, such as a dict.

    Like text it can only be passed on whole, but its value is any JSON data.
    """


class StringType(_Type, frozen=True, tag="string"):
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    format: str | None = None


class DateType(_Type, frozen=True, tag="date"):
    """Its values are strings such as "2031-01-31"."""


class DateTimeType(_Type, frozen=True, tag="datetime"):
    """Its values are strings that `datetime.fromisoformat` reads, with an offset or without."""


class DecimalType(_Type, frozen=True, tag="decimal"):
    """Its values are strings such as "12.50", with no exponent, so that they keep every digit."""

    minimum: int | float | None = None
    maximum: int | float | None = None


class FileType(_Type, frozen=True, tag="file"):
    """Its values are `{"$file": SHA256, name, media_type, size}`. The run keeps the content."""


class NumberType(_Type, frozen=True, tag="number"):
    minimum: int | float | None = None
    maximum: int | float | None = None


class IntegerType(_Type, frozen=True, tag="integer"):
    minimum: int | float | None = None
    maximum: int | float | None = None


class BooleanType(_Type, frozen=True, tag="boolean"):
    pass


class EnumType(_Type, frozen=True, tag="enum"):
    values: tuple[str, ...]


class ListType(_Type, frozen=True, tag="list"):
    item: ValueType
    min_items: int | None = None
    max_items: int | None = None


class Field(Struct, frozen=True, omit_defaults=True):
    type: ValueType
    optional: bool = False
    computed: bool = False
    """Whether a Python class derives it from its other fields, so that it may be dropped."""
    default: Any = None
    """What it is if it is left out. Whoever reads the value then always finds the field."""
    filled: bool = False
    """Whether its Python class fills it in if it is left out."""
    unset: Any = None
    """What the class fills in, if `absent_is_none` and that is a constant."""

    @property
    def absent_is_none(self) -> bool:
        """Whether it is absent only if it was set to `None`, in place of another default."""
        return self.optional and self.filled

    @property
    def has_default(self) -> bool:
        return self.default is not None

    @property
    def may_be_left_out(self) -> bool:
        return self.optional or self.has_default or self.filled


class ObjectType(_Type, frozen=True, tag="object"):
    """An object with fixed keys. A value with a key that is not among `fields` does not match."""

    fields: dict[str, Field]


ValueType = (
    TextType
    | JsonType
    | StringType
    | DateType
    | DateTimeType
    | DecimalType
    | FileType
    | NumberType
    | IntegerType
    | BooleanType
    | EnumType
    | ListType
    | ObjectType
)

TEXT = TextType()
STRING = StringType()
NUMBER = NumberType()
INTEGER = IntegerType()
BOOLEAN = BooleanType()
DATE = DateType()
DATETIME = DateTimeType()
DECIMAL = DecimalType()
FILE = FileType()

FILE_KEY = "$file"
"""No field of a flow's object can have this name, so it marks a file wherever one stands."""
FILE_FIELDS = ObjectType(
    {"name": Field(STRING), "media_type": Field(STRING), "size": Field(INTEGER)}
)


PATH = StringType(format="path")
"""A `Path` in a Python type."""


def parts_of(type: ValueType) -> Iterator[ValueType]:
    """A type and all those inside it. A part that is shared comes once."""
    waiting, seen = [type], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, ListType):
            waiting.append(part.item)
        elif isinstance(part, ObjectType):
            waiting += (field.type for field in part.fields.values())


def has_class(type: ValueType) -> bool:
    return any(part.python for part in parts_of(type))


def holds(type: ValueType, *kinds: type[_Type]) -> bool:
    """Whether a type is of one of these kinds, or has a part that is."""
    return any(isinstance(part, kinds) for part in parts_of(type))
