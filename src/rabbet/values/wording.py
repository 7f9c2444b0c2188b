"""The words of a refusal: where it is, what was expected and what came. All are of bounded size."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from rabbet.values.display import counted

Path = tuple[Any, ...]
"""Keys and indexes, from the root of a value."""

_LONGEST_QUOTE = 60
_LONGEST_PATH = 200
_MOST_LISTED = 20


def quoted(value: Any) -> str:
    """A scalar as JSON spells it."""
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


def located(path: Sequence[Any], problem: str) -> str:
    """`problem` after its path, as in `lines[2].price: …`."""
    where = "".join(map(_step, path)).removeprefix(".")
    if len(where) > _LONGEST_PATH:
        where = "…" + where[-_LONGEST_PATH:]
    return f"{where}: {problem}" if where else problem


def _step(key: Any) -> str:
    is_name = isinstance(key, str) and key.isidentifier() and len(key) <= _LONGEST_QUOTE
    return f".{key}" if is_name else f"[{quoted(key)}]"
