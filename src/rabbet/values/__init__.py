"""Types, and checking values against them. A type may be written in a flow file or in Python."""

from rabbet.values.compatibility import fits, narrowed
from rabbet.values.examples import example
from rabbet.values.json_data import as_json, load_json
from rabbet.values.notation import QUESTION, InvalidType, describe, parse_type
from rabbet.values.shapes import (
    Shape,
    json_schema,
    mismatch,
    normalised,
    shape_of,
    value_type_of,
)
from rabbet.values.suggestions import nearest
from rabbet.values.types import ValueType
from rabbet.values.validation import Mismatch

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
