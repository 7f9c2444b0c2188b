"""Reads JSON that a person has typed."""

import json
from typing import Any

from rabbet.values import load_json


def typed_json(text: str) -> Any:
    """Raises `ValueError`, also for a repeated key, whose last value would silently win."""
    value = load_json(text)
    json.loads(text, object_pairs_hook=unrepeated, parse_int=str)
    return value


def unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key[:80]!r} is given twice: keep one")
        members[key] = value
    return members
