"""Reading a model's numbers with every digit, where a float would lose some."""

import re
from decimal import Decimal
from typing import Any, Self

import msgspec

from rabbet.values.json_data import load_json
from rabbet.values.schema_parts import DecimalSchema, Schema, alternatives, inside

_MAY_HAVE_FLOAT = re.compile(r"\d[.eE]")


class WrittenNumber(float):
    """A number that remembers how it was written, for the `Decimal` that it is to become."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __deepcopy__(self, memo: Any) -> float | str:
        """Approvers and journals get copies, which must be plain JSON data of the same value."""
        return float(self) if Decimal(repr(self)) == Decimal(self.text) else self.text


_decode = msgspec.json.Decoder(float_hook=WrittenNumber).decode


def load_exactly(text: str, schema: Schema) -> Any:
    """`load_json`, but a number keeps its digits where the schema has a decimal or an integer."""
    value = load_json(text)
    if not _MAY_HAVE_FLOAT.search(text):
        return value
    return _exact(_decode(text), alternatives([schema], schema), schema)


def _exact(value: Any, schemas: list[Schema], root: Schema) -> Any:
    if isinstance(value, dict):
        return {key: _exact(item, inside(schemas, key, root), root) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item, inside(schemas, at, root), root) for at, item in enumerate(value)]
    if not isinstance(value, WrittenNumber):
        return value
    if any(isinstance(each, DecimalSchema) for each in schemas):
        return value
    kinds = [each.get("type") for each in schemas]
    if abs(value) >= 2**53 and "integer" in kinds and "number" not in kinds:
        exact = Decimal(value.text)
        return int(exact) if exact == int(exact) else value.text  # Which is then refused.
    return float(value)


def load_written(text: str) -> Any:
    """`load_json`, with each float as a `WrittenNumber`. `with_decimals` makes it plain data."""
    value = load_json(text)
    return _decode(text) if _MAY_HAVE_FLOAT.search(text) else value


def with_decimals(value: Any, schema: Schema) -> Any:
    """Plain data, in which a `WrittenNumber` is a string where the schema has a decimal."""
    return _plain(_exact(value, alternatives([schema], schema), schema))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.text if isinstance(value, WrittenNumber) else value
