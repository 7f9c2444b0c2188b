"""Getting plain JSON data that is safe to store, from JSON text or from Python objects."""

import math
import os
from collections import deque
from collections.abc import Callable, Mapping, Set, ValuesView
from decimal import Decimal
from enum import Enum
from numbers import Rational
from types import SimpleNamespace
from typing import Any

import msgspec

from rabbet.values import tables
from rabbet.values.wording import ValuePath, quoted, with_path

Prepare = Callable[[Any], Any]
"""Is given each part of a result that is not plain data, and returns it or what stands for it."""

MAX_DEPTH = 64
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_MOST_BITS = 14_000  # Python neither reads nor writes an integer of over 4,300 digits.


def load_json(text: str | bytes) -> Any:
    """Parse strict JSON, or raise a `ValueError` that says what is wrong with it.

    Args:
        text: The JSON text, or its UTF-8 bytes.
    """
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        raise ValueError(f"the JSON is {_TOO_DEEP}") from None
    except UnicodeError:
        raise ValueError("the text is not valid Unicode") from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error) if text.strip() else "the text is empty") from None
    if len(text) > 2 * MAX_DEPTH and _is_too_deep(value):
        raise ValueError(f"the JSON is {_TOO_DEEP}")
    return value


def _is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            item
            for outer in level
            for item in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(item, dict | list)
        ]
        if not level:
            return False
    return True


def as_json(value: Any) -> Any:
    """Convert a value to plain JSON data, or raise a `ValueError` that names the part at fault.

    Args:
        value: Any Python value, such as a dataclass, a pydantic model, a date or a set.
    """
    return _plain(value, (), None)


def result_as_json(value: Any, prepare: Prepare = lambda part: part) -> Any:
    """`as_json` for a tool's result, which is read and never turned back into the value.

    So NaN is null, an infinity is a word, and a named tuple is an object.
    """
    return _plain(value, (), prepare)


def _plain(value: Any, path: ValuePath, for_result: Prepare | None) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else _without_lone_surrogates(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        if value.bit_length() > _MOST_BITS:
            raise ValueError(with_path(path, "the integer is too large for JSON"))
        return value
    if kind is float:
        if math.isfinite(value):
            return value
        if for_result:
            return None if math.isnan(value) else quoted(value)
        raise ValueError(with_path(path, f"{quoted(value)} is not a JSON number"))
    if kind is not dict and kind is not list:
        return _plain(_simpler(value, path, for_result), path, for_result)
    if len(path) >= MAX_DEPTH:
        raise ValueError(f"the value contains itself, or is {_TOO_DEEP}")
    if kind is list:
        return [_plain(item, (*path, index), for_result) for index, item in enumerate(value)]
    fields = {
        _key(key, path, for_result): _plain(item, (*path, key), for_result)
        for key, item in value.items()
    }
    if len(fields) < len(value):
        raise ValueError(with_path(path, "two keys are the same once written as strings"))
    return fields


def _without_lone_surrogates(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _key(key: Any, path: ValuePath, for_result: Prepare | None) -> str:
    plain = _plain(key, path, for_result)
    if isinstance(plain, list | dict) and not for_result:
        raise ValueError(with_path(path, f"a {type(key).__name__} cannot be a JSON key"))
    return plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()


def _simpler(value: Any, path: ValuePath, for_result: Prepare | None) -> Any:
    try:
        if for_result and (other := for_result(tables.without_noise(value))) is not value:
            return other
        if for_result and isinstance(value, tuple) and hasattr(value, "_fields"):
            return tables.labelled(value._fields, value)
        if for_result and isinstance(value, Decimal) and value.is_nan():
            return None
        return _unwrapped(value, lambda part: _plain(part, (*path, "…"), for_result))
    except Exception as error:  # A model's own serialisers may raise anything.
        problem = f"a value of type {type(value).__name__} has no JSON form"
        detail = "" if isinstance(error, TypeError) else f" ({error!s:.200})"
        raise ValueError(with_path(path, problem + detail)) from error


def _unwrapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert the outermost level of `value` to a simpler type. Its items are converted later.

    A class that a library serialises whole has `convert` for the parts that are strange to it.
    """
    match value:
        case Enum():
            return value.value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case bytes() | bytearray():
            return value.decode()
        case Mapping():
            return dict(value)
        case list() | tuple() | deque() | range() | ValuesView():
            return list(value)
        case Set():  # Sorted, so that a run gives the same result each time.
            are_numbers = all(isinstance(item, int | float) for item in value)
            return sorted(value, key=None if are_numbers else str)
        case os.PathLike():
            return os.fspath(value)
        case SimpleNamespace():
            return vars(value)
    kind = type(value)
    if serializer := getattr(kind, "__pydantic_serializer__", None):
        return serializer.to_python(value, mode="json", by_alias=True, fallback=convert)
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    if tables.is_gap(value):
        return None
    if (table := tables.simplified(value)) is not NotImplemented:
        return table
    if hasattr(kind, "tolist"):  # Other libraries' arrays.
        return value.tolist()
    if isinstance(value, Rational):
        return str(value)
    has_fields = isinstance(value, msgspec.Struct) or hasattr(kind, "__attrs_attrs__")
    return msgspec.to_builtins(value, enc_hook=convert if has_fields else _by_pydantic)


def _by_pydantic(value: Any) -> Any:
    """Convert what pydantic knows and msgspec does not, such as URLs, IP addresses and patterns."""
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    if hasattr(value, "__next__"):  # Reading an iterator would use it up, and might never end.
        raise TypeError
    try:
        return to_jsonable_python(value, by_alias=True)
    except PydanticSerializationError:
        raise TypeError from None
