"""Python values as the JSON that a journal holds, checked against their annotations."""

import dataclasses
import sys
from collections import Counter, OrderedDict, defaultdict
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import msgspec

from rabbet.runtime.workflows.extras import extras_of, with_extras
from rabbet.values import as_json
from rabbet.values.python_types import PydanticAdapter

_TYPE, _EXTRAS, _WHOLE = "$type", "$extras", "$value"
EXPLICIT_NONE = {_TYPE: "", "value": None}
_SCALARS = (str, int, float, bool, type(None))
_SIMPLE = (*_SCALARS, bytes)
_COLLECTIONS = (tuple, set, frozenset)
_MAPPINGS = (dict, defaultdict, OrderedDict, Counter)


def encode(value: Any, annotation: Any) -> Any:
    """JSON data from which `decode` gives the value back. Raises `ValueError` if there is none."""
    data = encode_plainly(value, annotation)
    if type(value) in _SCALARS or not (extras := extras_of(_typed(value, annotation))):
        return data
    return (data if isinstance(data, dict) else {_WHOLE: data}) | {_EXTRAS: extras}


def encode_plainly(value: Any, annotation: Any) -> Any:
    """The same without its extras, for a run's output, which other programs read."""
    try:
        if annotation in (Any, object):
            return _tagged(value)
        if annotation is type(value) is SimpleNamespace:  # It says nothing of its fields.
            return {_TYPE: "", "value": _tagged(value)}
        checked, data = check(value, annotation)
        if _is_same(decode(data, annotation), checked):
            return data
        # The annotation does not say all, as with `dict[str, Any]` or a base class.
        return {_TYPE: "", "value": _tagged(checked)}
    except RecursionError:
        raise ValueError("the value contains itself") from None


def _typed(value: Any, annotation: Any) -> Any:
    return value if annotation in (Any, object) else check(value, annotation)[0]


def _exactly(value: Any) -> Any:
    """Its data, by its own class."""
    checked, data = check(value, type(value))
    if not _is_same(back := decode(data, type(value)), checked):
        fields = getattr(checked, "__dict__", {}).items()
        changed = [name for name, each in fields if not _is_same(getattr(back, name, None), each)]
        what = f"the field `{changed[0]}` of " if changed else ""
        raise ValueError(
            f"{what}{type(value).__name__} does not come back the same from JSON, as a secret, an "
            "excluded field, one that a validator changes, or one with a vague annotation does not"
        )
    return data


def check(value: Any, annotation: Any) -> tuple[Any, Any]:
    """The value as its annotated type, and as JSON data. Raises `ValueError` if it is neither."""
    if annotation in (Any, object) or (
        annotation in (*_SIMPLE, SimpleNamespace) and type(value) is annotation
    ):
        return value, as_data(value)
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
    if isinstance(data, dict) and _EXTRAS in data:
        rest = {key: item for key, item in data.items() if key != _EXTRAS}
        return with_extras(decode(rest.get(_WHOLE, rest), annotation), data[_EXTRAS])
    if annotation in (Any, object):
        return _untagged(data)
    if isinstance(data, dict) and data.get(_TYPE) == "" and data.keys() == {_TYPE, "value"}:
        return _untagged(data["value"])
    try:
        adapter = _adapter(annotation)
        return msgspec.convert(data, annotation) if adapter is None else adapter.load(data)
    except (TypeError, msgspec.ValidationError) as error:
        raise ValueError(str(error)) from None


def as_data(value: Any) -> Any:
    """The value as people and approvers see it. Bytes need not be text, so they are base64."""
    return msgspec.to_builtins(value) if type(value) is bytes else as_json(value)


def fields_of(value: Any) -> dict[str, Any]:
    """Those of a dataclass, a pydantic model or a msgspec `Struct`."""
    names = getattr(value, "__struct_fields__", ())
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    elif hasattr(type(value), "__pydantic_fields_set__"):
        return dict(value)
    return {name: getattr(value, name, None) for name in names}


def attributes_of(value: object) -> dict[str, Any]:
    slots = (name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ()))
    own = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return own | getattr(value, "__dict__", {})


def _tagged(value: Any) -> Any:
    """With no annotation to go by, each part that is not JSON's own is stored with its class."""
    kind = type(value)
    if kind in _SCALARS:
        return as_json(value)
    if kind is list:
        return list(map(_tagged, value))
    if (
        kind is dict
        and _TYPE not in value
        and _EXTRAS not in value
        and all(type(key) is str for key in value)
    ):
        return {as_json(key): _tagged(item) for key, item in value.items()}
    if kind in _MAPPINGS:
        data = [[_tagged(key), _tagged(item)] for key, item in value.items()]
    elif kind in _COLLECTIONS:
        data = list(map(_tagged, value))
    elif kind is SimpleNamespace:
        data = _tagged(vars(value))
    else:
        data = as_json(value) if kind is object else _exactly(value)
    return {_TYPE: name_of_class(kind), "value": data}


def _untagged(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_untagged, data))
    if not isinstance(data, dict):
        return data
    if data.keys() != {_TYPE, "value"}:
        return {key: _untagged(item) for key, item in data.items()}
    if (found := class_named(data[_TYPE], object)) is None:
        raise ValueError(f"the class {data[_TYPE]} is not imported: annotate the result with it")
    if found in _MAPPINGS:
        items = dict(_untagged(data["value"]))
        return items if found is defaultdict else found(items)
    if found in _COLLECTIONS:
        return found(_untagged(data["value"]))
    if found is SimpleNamespace:
        return found(**_untagged(data["value"]))
    return decode(data["value"], found)


def _adapter(annotation: Any) -> PydanticAdapter | None:
    """None for a type that pydantic does not know, such as a msgspec `Struct`."""
    if annotation is bytes:
        return None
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


def _is_same(one: Any, other: Any) -> bool:
    """Text may have been mended, which does not count."""
    if type(one) is not type(other):
        return {type(one), type(other)} == {int, float} and one == other
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if type(one) is str:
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
