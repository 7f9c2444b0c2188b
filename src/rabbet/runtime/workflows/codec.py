"""Python values as the JSON that a journal holds, checked against their annotations."""

import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from rabbet.values import as_json, load_json
from rabbet.values.python_types import PydanticAdapter

_TYPE = "$type"
_SCALARS = (str, int, float, bool, type(None))


def encode(value: Any, annotation: Any) -> Any:
    """JSON data from which `decode` gives the value back. Raises `ValueError` if there is none."""
    if annotation in (Any, object):
        if _is_plain(value) and not isinstance(value, tuple):
            return as_json(value)
        return {_TYPE: name_of_class(type(value)), "value": encode(value, type(value))}
    checked, data = check(value, annotation)
    if not _is_same(decode(data, annotation), checked):
        raise ValueError(
            f"a {type(value).__name__} like this one does not come back the same from JSON: "
            "annotate it with its exact type, down to the items of lists and dicts"
        )
    return data


def check(value: Any, annotation: Any) -> tuple[Any, Any]:
    """The value as its annotated type, and as JSON data. Raises `ValueError` if it is neither."""
    if annotation in (Any, object) or (annotation in _SCALARS and type(value) is annotation):
        return value, as_json(value)
    try:
        if (adapter := _adapter(annotation)) is None:
            data = as_json(value)
            return msgspec.convert(data, annotation), data
        return adapter.check(value)
    except (TypeError, msgspec.ValidationError) as error:
        raise ValueError(str(error)) from None


def decode(data: Any, annotation: Any) -> Any:
    """A new value each time. Raises `ValueError` if the data does not fit the annotation."""
    if annotation in _SCALARS and type(data) is annotation:
        return data
    if annotation in (Any, object):
        if not (isinstance(data, dict) and data.keys() == {_TYPE, "value"}):
            return load_json(msgspec.json.encode(data))
        if (found := class_named(data[_TYPE], object)) is None:
            raise ValueError(
                f"the class {data[_TYPE]} is not imported: annotate the result with it"
            )
        return decode(data["value"], found)
    try:
        adapter = _adapter(annotation)
        return msgspec.convert(data, annotation) if adapter is None else adapter.load(data)
    except (TypeError, msgspec.ValidationError) as error:
        raise ValueError(str(error)) from None


def _adapter(annotation: Any) -> PydanticAdapter | None:
    """None for a type that pydantic does not know, such as a msgspec `Struct`."""
    try:
        hash(annotation)
    except TypeError:
        return _cached_adapter.__wrapped__(annotation)
    return _cached_adapter(annotation)


@lru_cache(maxsize=1024)
def _cached_adapter(annotation: Any) -> PydanticAdapter | None:
    with suppress(TypeError):
        return PydanticAdapter(annotation)
    return None


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        are_plain = (type(key) is str and _is_plain(item) for key, item in value.items())
        return _TYPE not in value and all(are_plain)
    return all(map(_is_plain, value)) if type(value) in (list, tuple) else type(value) in _SCALARS


def _is_same(one: Any, other: Any) -> bool:
    """JSON has one kind of sequence, and text may have been mended, so those do not count."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, str) and isinstance(other, str):
        return bool(one == as_json(other))
    compares_by_identity = all("__eq__" not in vars(cls) for cls in type(one).__mro__[:-1])
    return compares_by_identity or bool(one == other)


def name_of_class(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def class_named(name: str, base: type) -> Any:
    """A loaded class. Nothing is imported, since the name comes from the store."""
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, part, None)
    if isinstance(found, type) and issubclass(found, base):
        return found
    # It is local to a function, or its file has run as a script in one process and not the other.
    classes = [base]
    for cls in classes:
        classes += type.__subclasses__(cls)
    alike = [cls for cls in classes if cls.__qualname__ == qualified]
    exact = [cls for cls in alike if cls.__module__ == module]
    moved = [cls for cls in alike if "__main__" in (module, cls.__module__) or "_rabbet_" in module]
    return next(reversed(exact or moved), None)
