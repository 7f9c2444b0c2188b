"""Making a tool's description and JSON Schema from a function's signature and docstring."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter
from types import FrameType, SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from rabbet.tools.context import Context
from rabbet.tools.wrappers import VARIADIC, docstring_of, layers_of, open_signature
from rabbet.values import Shape, ValueType, as_json, value_type_of
from rabbet.values.shapes import shape_of_fields


class AnnotationScope:
    """The names that a function's annotations can refer to, when they are written as strings."""

    def __init__(self, function: Any) -> None:
        function = layers_of(function)[-1]
        if not inspect.isroutine(function):
            function = function.__init__ if inspect.isclass(function) else function.__call__
        self._globals = getattr(inspect.unwrap(function), "__globals__", {})
        self._locals = _locals_around(function)

    def resolve(self, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return get_type_hints(holder, self._globals, self._locals, include_extras=True)["it"]

    def is_context(self, annotation: Any) -> bool:
        # The X of Context[X] is often imported for type checkers only.
        if get_origin(annotation) is Context:
            return True
        if isinstance(annotation, str) and "Context[" in annotation:
            with suppress(NameError, SyntaxError):
                if self.resolve(annotation.partition("[")[0]) is Context:
                    return True
        hint = self.resolve(annotation)
        if get_origin(hint) in (Annotated, Union, UnionType):
            return any((get_origin(each) or each) is Context for each in get_args(hint))
        return (get_origin(hint) or hint) is Context


def _locals_around(function: Any) -> dict[str, Any]:
    """The local names of the function that defined this one, if that function is still running."""
    outer, nested, _ = getattr(function, "__qualname__", "").rpartition(".<locals>.")
    frame: FrameType | None = sys._getframe() if nested else None
    while frame and frame.f_code.co_qualname != outer:
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


class FunctionSchema:
    """A function's description and JSON Schema, and how to call it with checked arguments.

    Making one raises `NameError` while an annotation names something that is not defined yet.
    """

    def __init__(self, function: Callable[..., Any], scope: AnnotationScope) -> None:
        signature, self._bound, self.receivers = open_signature(function)
        parameters = [each for each in signature.parameters.values() if each.kind not in VARIADIC]
        self._scope = scope
        self._returns = signature.return_annotation
        self._defaults = {p.name: p.default for p in parameters if p.default is not Parameter.empty}
        self._positional = [each for each in parameters if each.kind is Parameter.POSITIONAL_ONLY]
        self.contexts = [each.name for each in parameters if scope.is_context(each.annotation)]
        self.description, notes = _read_docstring(docstring_of(function))
        self.shape = self._shape([p for p in parameters if p.name not in self.contexts], notes)

    def _shape(self, parameters: list[Parameter], notes: dict[str, str]) -> Shape:
        hints, required = {}, []
        for parameter in parameters:
            hint, default = self._scope.resolve(parameter.annotation), parameter.default
            texts = [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, str)]
            if texts:
                notes[parameter.name] = texts[0]
            hints[parameter.name] = Annotated[hint, default] if _is_field(default) else hint
            if default is Parameter.empty or (_is_field(default) and default.is_required()):
                required.append(parameter.name)
        shape = shape_of_fields(hints, required)
        for parameter in parameters:
            schema = shape.schema["properties"].get(parameter.name, {})
            if parameter.name in notes:
                schema["description"] = notes[parameter.name]
            if isinstance(parameter.default, str | int | float):
                with suppress(ValueError):
                    schema["default"] = as_json(parameter.default)
        return shape

    def returns(self) -> ValueType | None:
        try:
            return value_type_of(self._scope.resolve(self._returns))
        except NameError:
            return None

    def with_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        """The checked values, with the defaults and the bound arguments that the function gets."""
        everything = self._bound | self._defaults | values
        return {name: value for name, value in everything.items() if name not in self.contexts}

    def bind(self, values: dict[str, Any], context: Any) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments of a call. This changes `values`."""
        for name in self.contexts:
            values[name] = context
        return [values.pop(each.name, each.default) for each in self._positional], values


def _is_field(default: Any) -> bool:
    """Whether a default is pydantic's `Field(...)`."""
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(default, fields.FieldInfo)


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description of the function, and of each parameter."""
    if "\n" not in text:
        return text.strip(), {}
    from docstring_parser import parse

    parsed = parse(text)
    notes = {each.arg_name: each.description for each in parsed.params if each.description}
    if not notes:
        return text, {}
    description = (parsed.description or "").strip()
    if parsed.returns and parsed.returns.description:
        description += f"\n\nReturns: {parsed.returns.description}"
    return description.strip(), notes
