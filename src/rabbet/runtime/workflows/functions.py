"""What a workflow knows of a function: its annotations, and what tells one call from another."""

import copy
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from inspect import Parameter
from pathlib import Path
from types import CodeType
from typing import Any

import msgspec

from rabbet.runtime.workflows import codec
from rabbet.runtime.workflows.guard import workflow_frames
from rabbet.runtime.workflows.objects import Objects, data_or_none
from rabbet.tools.signature import AnnotationScope
from rabbet.tools.wrappers import function_name, layers_of, open_signature

_ANYTHING = inspect.Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)


class Function:
    """A step's or a workflow's function. An annotation that cannot be resolved counts as `Any`."""

    def __init__(self, function: Callable[..., Any], earlier: "Function | None" = None) -> None:
        self.function = function
        self.name = function_name(function).strip("<>")
        self._scope: AnnotationScope = earlier._scope if earlier else AnnotationScope(function)
        try:
            signature = open_signature(function).signature
        except (ValueError, TypeError):  # Some built-ins have none.
            signature = _ANYTHING
        self._whole = signature
        self._contexts = [name for name, p in signature.parameters.items() if self._is_context(p)]
        given = [p for name, p in signature.parameters.items() if name not in self._contexts]
        self.signature = signature.replace(parameters=given)
        self.hints = {each.name: self._hint(each) for each in given}
        is_class = inspect.isclass(function)
        self.returns = function if is_class else self._resolve(signature.return_annotation)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name. Raises `TypeError`, as calling the function would."""
        try:
            return dict(self.signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None

    def checked(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Copies of the arguments, and their JSON form. Raises `ValueError`.

        A step gets copies, since a change that it made to the workflow's own would not be replayed.
        """
        values, data = {}, {}
        for name, value in arguments.items():
            with self.naming(name):
                data[name] = codec.as_data(value)
                values[name], _ = codec.check(copy.deepcopy(value), self.hints[name])
        return values, data

    def decoded(self, data: dict[str, Any]) -> dict[str, Any]:
        """The arguments from their JSON form. Raises `ValueError`."""
        try:
            self.signature.bind(**{n: v for n, v in data.items() if self._is_named(n)})
        except (TypeError, KeyError) as error:
            raise ValueError(f"the arguments do not fit {self.name}: {error}") from None
        values = {}
        for name, value in data.items():
            with self.naming(name):
                values[name] = codec.decode(value, self.hints[name])
        return values

    @contextmanager
    def naming(self, argument: str) -> Iterator[None]:
        """Say which argument an error in the block is about."""
        try:
            yield
        except (ValueError, TypeError) as error:
            raise ValueError(f"the argument `{argument}` of {self.name}: {error}") from None

    def call_with(self, arguments: dict[str, Any], context: object = None) -> Callable[[], Any]:
        bound = self._whole.bind_partial()
        bound.arguments.update(arguments | dict.fromkeys(self._contexts, context))
        return partial(self.function, *bound.args, **bound.kwargs)

    def identity(self, objects: Objects) -> object:
        """What, apart from its arguments, makes a call of it differ from a call of another."""
        layers = layers_of(self.function)
        inner, code = layers[-1], getattr(layers[-1], "__code__", None)
        named = inner if hasattr(inner, "__qualname__") else type(inner)
        bound = [(each.args, each.keywords) for each in layers if isinstance(each, partial)]
        parts: list[object] = [_module_of(named), self.name, named.__qualname__.split(">.")[-1]]
        if code and code.co_name == "<lambda>":
            parts.append(list(_words_in(code)))
        held = [*_flat(bound), *_captured(inner)]
        parts.append([_data_of(each, objects) for each in held])
        owners = [getattr(each, "__self__", None) for each in layers]
        owners += [] if hasattr(inner, "__qualname__") else [inner]  # It is a callable object.
        return [*parts, *(told for told in map(objects.describe, owners) if told is not None)]

    def _is_named(self, name: str) -> bool:
        return self.signature.parameters[name].kind is not Parameter.VAR_POSITIONAL

    def _resolve(self, annotation: Any) -> Any:
        with suppress(NameError, TypeError):
            return self._scope.resolve(annotation)
        return Any

    def _hint(self, parameter: Parameter) -> Any:
        hint = self._resolve(parameter.annotation)
        if parameter.kind is Parameter.VAR_POSITIONAL:
            return Any if hint is Any else tuple[hint, ...]  # type: ignore[valid-type]
        if parameter.kind is Parameter.VAR_KEYWORD:
            return Any if hint is Any else dict[str, hint]  # type: ignore[valid-type]
        return hint

    def _is_context(self, parameter: Parameter) -> bool:
        with suppress(NameError, TypeError):
            return self._scope.is_context(parameter.annotation)
        return False


def digest(*parts: object) -> str:
    """Of JSON data, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()


def _module_of(named: Any) -> str:
    """The name of its file, which is the same whether that file is run as a script or imported."""
    module = str(getattr(named, "__module__", None) or "")
    file = getattr(sys.modules.get(module), "__file__", None)
    file = getattr(getattr(named, "__code__", None), "co_filename", file)
    return Path(file).stem if file and Path(file).stem != "__init__" else module


def _words_in(code: CodeType) -> Iterator[str]:
    """A lambda has no name, so the names and the constants in it stand for one."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str | int | float):
            yield repr(constant)


def _captured(function: Any) -> Iterator[object]:
    """The workflow's variables that a function defined inside it uses. They are arguments too."""
    code = getattr(function, "__code__", None)
    if not code or not (code.co_freevars or function.__defaults__):
        return
    for frame in workflow_frames():
        if any(constant is code for constant in frame.f_code.co_consts):
            yield from function.__defaults__ or ()
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                if name in frame.f_code.co_cellvars:
                    with suppress(ValueError):  # It has no value yet.
                        yield cell.cell_contents
            return


def _flat(bound: list[tuple[tuple[Any, ...], dict[str, Any]]]) -> list[object]:
    return [value for args, named in bound for value in (*args, *named.items())]


def _data_of(value: object, objects: Objects) -> object:
    data = data_or_none(value)
    return objects.describe(value) if data is None and not callable(value) else data
