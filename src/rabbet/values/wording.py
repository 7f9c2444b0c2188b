"""Phrases for validation errors: where the problem is, what was expected and what was found.

Each phrase has a maximum length, so that a huge value cannot make a huge message.
"""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from rabbet.values.display import counted

ValuePath = tuple[Any, ...]
"""The keys and indexes that lead from the root of a value to one of its parts."""

_LONGEST_QUOTE = 60
_LONGEST_PATH = 200
_MOST_LISTED = 20


def quoted(value: Any) -> str:
    """A scalar written as JSON, and shortened if it is long."""
    if isinstance(value, str) and len(value) > _LONGEST_QUOTE:
        value = value[:_LONGEST_QUOTE] + "…"
    if isinstance(value, int) and abs(value) >= 10**_LONGEST_QUOTE:
        return f"(over {_LONGEST_QUOTE} digits)"
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace").decode()


def listed(words: Iterable[str]) -> str:
    every = list(words)
    more = len(every) - _MOST_LISTED
    return ", ".join(every[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def came(value: Any) -> str:
    """Describe the value that was found, such as `the number 3`, to follow "got" in a message."""
    match value:
        case None:
            return "null"
        case bool():
            return f"the boolean {quoted(value)}"
        case float() if not math.isfinite(value):
            return quoted(value)
        case int() | float():
            return f"the number {quoted(value)}"
        case str():
            return f"the string {quoted(value)}"
        case list():
            return f"a list of {counted(len(value), 'item')}"
        case dict():
            return "an object"
    return f"a Python {type(value).__name__}"


def with_path(path: Sequence[Any], problem: str) -> str:
    """Put the path in front of the problem, as in `lines[2].price: …`."""
    where = "".join(map(_step, path)).removeprefix(".")
    if len(where) > _LONGEST_PATH:
        where = "…" + where[-_LONGEST_PATH:]
    return f"{where}: {problem}" if where else problem


def _step(key: Any) -> str:
    is_name = isinstance(key, str) and key.isidentifier() and len(key) <= _LONGEST_QUOTE
    return f".{key}" if is_name else f"[{quoted(key)}]"
