"""The types that a flow's values can have.

Values themselves are plain JSON data: `str`, `int`, `float`, `bool`, `list` and `dict`.
"""

from __future__ import annotations

from msgspec import Struct


class _Type(Struct, frozen=True, kw_only=True, omit_defaults=True):
    title: str | None = None
    description: str | None = None


class TextType(_Type, frozen=True, tag="text"):
    """An agent's untyped answer. It can be passed on whole, but a condition cannot test it."""

    json_of: str | None = None
    """Where the text is a tool's result as JSON: the JSON Schema of that, encoded."""


class StringType(_Type, frozen=True, tag="string"):
    min_length: int | None = None
    max_length: int | None = None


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


class ObjectType(_Type, frozen=True, tag="object"):
    """An object with fixed keys. A value with a key that is not among `fields` does not match."""

    fields: dict[str, Field]


ValueType = (
    TextType
    | StringType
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
