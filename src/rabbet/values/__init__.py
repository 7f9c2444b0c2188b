"""Types and the values that match them, whether written in a flow or in Python."""

from rabbet.values.conform import Mismatch
from rabbet.values.data import as_json, load_json
from rabbet.values.examples import example
from rabbet.values.notation import QUESTION, InvalidType, describe, parse_type
from rabbet.values.relations import fits, narrowed
from rabbet.values.shapes import (
    Shape,
    json_schema,
    mismatch,
    normalised,
    shape_of,
    value_type_of,
)
from rabbet.values.spelling import nearest
from rabbet.values.types import ValueType

__all__ = [
    "QUESTION",
    "InvalidType",
    "Mismatch",
    "Shape",
    "ValueType",
    "as_json",
    "describe",
    "example",
    "fits",
    "json_schema",
    "load_json",
    "mismatch",
    "narrowed",
    "nearest",
    "normalised",
    "parse_type",
    "shape_of",
    "value_type_of",
]
