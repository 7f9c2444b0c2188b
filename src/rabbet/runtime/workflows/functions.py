"""What a workflow knows of a function: its parameters and their annotations."""

import copy
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from inspect import Parameter
from typing import Any

import msgspec

from rabbet.runtime.workflows import codec
from rabbet.tools.signature import AnnotationScope
from rabbet.tools.wrappers import function_name, open_signature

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
