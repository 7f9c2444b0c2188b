"""Matching the names of a table's columns with the fields of a type."""

import re
from typing import Any

from rabbet.tables.text import comparable
from rabbet.values.types import ObjectType

ColumnPath = tuple[str, ...]
"""Where a column's values go, as the keys that lead there."""


def plain_name(name: str) -> str:
    """The name without its case, spaces and punctuation, so that `Due date` is `due_date`."""
    return re.sub(r"[\W_]", "", comparable(name, ignore_case=True))


def field_named(name: str, type: ObjectType) -> str | None:
    """The one field that a column's name stands for."""
    if name in type.fields:
        return name
    alike = [each for each in type.fields if plain_name(each) == plain_name(name)]
    return alike[0] if len(alike) == 1 else None


def put(values: dict[str, Any], place: ColumnPath, value: Any) -> None:
    for key in place[:-1]:
        values = values.setdefault(key, {})
    values[place[-1]] = value
