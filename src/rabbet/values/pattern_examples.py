"""Making up a string that matches a regular expression, for dry runs."""

import re
import string
from contextlib import suppress
from importlib import import_module
from typing import Any

from rabbet.values.formats import matcher

_LONGEST = 10_000
_CANDIDATES = string.ascii_letters + string.digits + string.punctuation + " "
_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def matching_example(pattern: str, least: int, most: int | None) -> str | None:
    """A match with a length between these bounds, or None if none is found."""
    with suppress(re.error, OverflowError):
        parsed = import_module("re._parser").parse(pattern)  # Python has no public parser.
        for repeats in (1, 0, *range(2, min(least, 64)), least):
            text = _written(parsed, repeats)
            for each in (text, text.ljust(least, ".")):
                if least <= len(each) <= (most or len(each)) and matcher(pattern)(each):
                    return each
    return None


def _written(parts: Any, repeats: int) -> str:
    text = ""
    for operator, argument in parts:
        match str(operator):
            case "LITERAL":
                text += chr(argument)
            case "ANY" | "NOT_LITERAL":
                text += "b" if argument == ord("a") else "a"
            case "IN":
                text += _member(argument)
            case "BRANCH":
                text += _written(argument[1][0], repeats)
            case "SUBPATTERN":
                text += _written(argument[-1], repeats)
            case "MAX_REPEAT" | "MIN_REPEAT":
                low, high, inner = argument
                once, times = _written(inner, repeats), min(max(low, repeats), high)
                if len(once) * times > _LONGEST:
                    raise OverflowError
                text += once * times
    return text


def _member(items: Any) -> str:
    """A character of a set such as `[^a-z]`."""
    is_negated = str(items[0][0]) == "NEGATE"
    ranges = [(a, a) if str(kind) == "LITERAL" else a for kind, a in items if not _is_class(kind)]
    classes = [str(name) for kind, name in items if str(kind) == "CATEGORY"]
    for char in (*_CANDIDATES, *(chr(low) for low, _ in ranges)):
        is_listed = any(low <= ord(char) <= high for low, high in ranges) or any(
            bool(re.match(_CLASSES[name.rpartition("_")[2]], char)) != ("_NOT_" in name)
            for name in classes
        )
        if is_listed != is_negated:
            return char
    return ""


def _is_class(kind: Any) -> bool:
    return str(kind) not in ("LITERAL", "RANGE")
