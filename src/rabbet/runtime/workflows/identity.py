"""What tells one call from another: its function, the objects that it holds, and its arguments.

All of it must be the same on a replay, in any process. That is hard for an object that steps
change, since a replay does not run them. So an object from outside the workflow counts by its
name, and one that the workflow made by its state when a call first got it.

These digests are part of the stored format.
"""

import dis
import inspect
import sys
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import msgspec

from rabbet.runtime.user_files import importable_name
from rabbet.runtime.workflows import codec
from rabbet.runtime.workflows.outside import outside_names
from rabbet.tools.wrappers import function_name, layers_of

_SCALARS = (str, int, float, bool, type(None))
_DEEPEST = 4
"""How far to look into objects that have no JSON form."""


class Identities:
    """One walk's. `main` is the workflow's function."""

    def __init__(self, main: object) -> None:
        self._main = main
        self._first_seen: dict[int, tuple[object, object]] = {}

    @cached_property
    def _outside(self) -> dict[int, tuple[object, str]]:
        return outside_names(self._main)

    def name_of(self, value: object) -> str | None:
        """The name of an object that was there before the workflow ran, such as `shop.ledger`."""
        return self._outside.get(id(value), (None, None))[1]

    def of_function(self, function: Any, depth: int = _DEEPEST) -> object:
        layers = layers_of(function)
        inner = layers[-1]
        named = inner if hasattr(inner, "__qualname__") else type(inner)
        parts = [_module_of(named), function_name(function), named.__qualname__.split(">.")[-1]]
        bound = [[*each.args, each.keywords] for each in layers if isinstance(each, partial)]
        owners = [getattr(each, "__self__", None) for each in layers]
        owners += [] if named is inner else [inner]  # It is a callable object.
        return [
            parts,
            [[self._of_variable(each, depth) for each in values] for values in bound],
            [self.of_object(each, depth) for each in owners if each is not None],
            list(self._of_closure(inner, depth)) if isinstance(inner, FunctionType) else [],
        ]

    def of_object(self, value: object, depth: int = _DEEPEST) -> object:
        """A value that cannot change, such as a `Path`, counts as its data."""
        if _is_value(value) and (data := _fingerprint_or_none(value)) is not None:
            return data
        if value is None or isinstance(value, ModuleType | type):
            return value.__name__ if isinstance(value, type) else None
        if name := self.name_of(value):
            return name
        if id(value) not in self._first_seen and depth:
            self._first_seen[id(value)] = value, self._state_of(value, depth - 1)
        return self._first_seen.get(id(value), (None, None))[1]

    def _state_of(self, value: object, depth: int) -> object:
        """Private attributes count only if there are no others, since they often hold caches."""
        if inspect.isroutine(value) or isinstance(value, partial):
            return self.of_function(value, depth)
        if (data := _fingerprint_or_none(value)) is not None:
            return data
        if isinstance(value, list | tuple):
            return [self.of_object(each, depth) for each in value]
        attributes = dict(value) if isinstance(value, dict) else codec.attributes_of(value)
        public = {name: each for name, each in attributes.items() if str(name)[:1] != "_"}
        names = (name for name in public or attributes if isinstance(name, str))
        return {name: self.of_object(attributes[name], depth) for name in names}

    def _of_closure(self, function: FunctionType, depth: int) -> Iterator[object]:
        """The variables that a lambda or an inner function uses are as good as arguments."""
        code = function.__code__
        if code.co_name == "<lambda>":
            yield list(_words_in(code))
        if "<" not in function.__qualname__:
            return
        if name := self.name_of(function):
            yield name
            return
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        yield from (self._of_variable(each, depth) for each in defaults)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It has no value yet.
                yield self.name_of(cell) or self._of_variable(cell.cell_contents, depth)

    def _of_variable(self, value: object, depth: int) -> object:
        """The workflow may have changed its own list or dict since an earlier call."""
        if isinstance(value, dict) and not self.name_of(value) and depth:
            return {str(key): self._of_variable(each, depth - 1) for key, each in value.items()}
        data = None if self.name_of(value) else _fingerprint_or_none(value)
        return self.of_object(value, depth) if data is None else data


def fingerprint(value: Any) -> object:
    """Its JSON form and what that leaves out: classes, secrets and fields that are not written."""
    if type(value) in _SCALARS:
        return codec.as_data(value)
    name = type(value).__name__
    if type(value) in (list, tuple):
        return list(map(fingerprint, value))
    if isinstance(value, Set):
        return sorted(map(fingerprint, value), key=repr)
    if isinstance(value, Mapping):
        return {str(codec.as_data(key)): fingerprint(item) for key, item in value.items()}
    if hasattr(value, "get_secret_value"):
        return [name, fingerprint(value.get_secret_value())]
    data = codec.as_data(value)
    if fields := codec.fields_of(value):
        return [name, {field: _fingerprint_or_none(item) for field, item in fields.items()}]
    return [name, data, str(getattr(getattr(value, "tzinfo", None), "key", ""))]


def _fingerprint_or_none(value: object) -> object:
    with suppress(ValueError, RecursionError):
        return fingerprint(value)
    return None


def _is_value(value: object) -> bool:
    return type(value).__hash__ not in (None, object.__hash__) and not callable(value)


def _module_of(named: Any) -> str:
    """The same whether its file is run as a script or imported."""
    name = str(getattr(named, "__module__", None) or "")
    module = sys.modules.get(name)
    is_script = name == "__main__" or name.startswith("_rabbet_")
    return importable_name(module) if is_script and module else name


def _words_in(code: CodeType) -> Iterator[str]:
    """A lambda has no name, so its names, constants and operators stand for one."""
    yield from code.co_names
    for each in dis.get_instructions(code):
        if isinstance(each.argval, CodeType):
            yield from _words_in(each.argval)
        elif each.opname in ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST", "COMPARE_OP"):
            if isinstance(each.argval, str | int | float):
                yield msgspec.json.encode(each.argval).decode()
        elif each.opname == "BINARY_OP" and each.argrepr != "[]":
            yield each.argrepr
