"""Making a tool's description and JSON Schema from a function's signature and docstring."""

import inspect
import sys
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import InitVar
from functools import cached_property
from inspect import Parameter
from keyword import iskeyword
from types import FrameType, FunctionType, GenericAlias, SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    ParamSpecArgs,
    ParamSpecKwargs,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from rabbet.tools.context import Context
from rabbet.tools.docstrings import read_docstring
from rabbet.tools.wrappers import VARIADIC, docstring_of, layers_of, open_signature
from rabbet.values import Mismatch, Shape, ValueType, as_json, shape_of, value_type_of
from rabbet.values.classes import exact_type
from rabbet.values.nones import marked_like
from rabbet.values.schemas import from_schema
from rabbet.values.shapes import shape_of_fields, with_other_keys, written_schema


class AnnotationScope:
    """The names that a function's annotations can refer to, when they are written as strings."""

    def __init__(self, function: Any) -> None:
        function = layers_of(function)[-1]
        module, given = sys.modules.get(getattr(function, "__module__", None) or ""), function
        if not inspect.isroutine(function):
            function = function.__init__ if inspect.isclass(function) else function.__call__
        self.globals = getattr(inspect.unwrap(function), "__globals__", {})
        if inspect.isclass(given) and module and not self.globals:  # As for a named tuple.
            self.globals = vars(module)
        self._locals = _locals_around(given if inspect.isclass(given) else function)

    def resolve(self, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return get_type_hints(holder, self.globals, self._locals, include_extras=True)["it"]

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
        signature, self._bound, self.receivers, supplied = open_signature(function)
        everything = list(signature.parameters.values())
        parameters = [each for each in everything if each.kind not in VARIADIC]
        inner = layers_of(function)[-1]
        self._scope = scope
        self._wants_positions = any(map(_wants_positions, layers_of(function)))
        self._returns = signature.return_annotation
        self._fields = getattr(inner, "__pydantic_fields__", {}) if inspect.isclass(inner) else {}
        self._defaults = {p.name: p.default for p in parameters if p.default is not Parameter.empty}
        self._by_position = [each for each in parameters if each.kind is not Parameter.KEYWORD_ONLY]
        self.contexts = [each.name for each in parameters if scope.is_context(each.annotation)]
        offered = [each for each in parameters if each.name not in self.contexts]
        self._args = self._kwargs = ""
        for each in everything:
            if each.kind in VARIADIC:
                offered += self._variadic(each, is_alone=len(everything) == 1 + len(self.contexts))
        self._hidden = {*self._bound, *self.receivers, *self.contexts, *supplied}
        names = {each.name for each in offered} - {self._kwargs}
        self.description, notes = read_docstring(docstring_of(function), names, self._hidden)
        self.shape = self._shape(offered, notes)
        if self._kwargs:
            self.shape = with_other_keys(self.shape, self._kwargs)

    def _variadic(self, parameter: Parameter, is_alone: bool) -> list[Parameter]:
        """What a model is offered for `*args` or `**kwargs`.

        One with no type, beside other parameters, is there to pass things on, and is not offered.
        """
        try:
            hint = self._scope.resolve(parameter.annotation)
        except NameError:  # The function can be called without it.
            return []
        is_args = parameter.kind is Parameter.VAR_POSITIONAL
        if _is_unpack(hint) and not is_args:
            keys = get_args(hint)[0]
            return [
                Parameter(name, Parameter.KEYWORD_ONLY, annotation=each, default=default)
                for name, each in get_type_hints(keys, include_extras=True).items()
                for default in [Parameter.empty if _is_required(keys, name, each) else None]
                if name not in self._bound and name.isidentifier() and not iskeyword(name)
            ]
        if (hint in (Any, object) and not is_alone) or not _is_fillable(hint):
            return []
        if is_args:
            self._args, annotation = parameter.name, GenericAlias(list, hint)
        else:
            self._kwargs, annotation = parameter.name, GenericAlias(dict, (str, hint))
        kind = Parameter.KEYWORD_ONLY
        return [Parameter(parameter.name, kind, annotation=annotation, default=None)]

    def _shape(self, parameters: list[Parameter], notes: dict[str, str]) -> Shape:
        hints, required = {}, []
        for name, field in self._fields.items():
            if field.description:
                notes[field.alias or name] = field.description
        for parameter in parameters:
            hint, default = self._scope.resolve(parameter.annotation), parameter.default
            while get_origin(hint) in (Required, NotRequired):
                hint = get_args(hint)[0]
            hint = hint.type if isinstance(hint, InitVar) else hint
            hints[parameter.name] = Annotated[hint, default] if _is_field(default) else hint
            texts = [*_texts_in(hints[parameter.name]), notes.get(parameter.name)]
            notes[parameter.name] = "\n".join(dict.fromkeys(filter(None, texts)))
            if default is Parameter.empty or (_is_field(default) and default.is_required()):
                required.append(parameter.name)
        shape = shape_of_fields(hints, required)
        for parameter in parameters:
            marks = getattr(hints[parameter.name], "__metadata__", ())
            alias = next((each.alias for each in marks if _is_field(each) and each.alias), None)
            schema = shape.schema["properties"].get(alias or parameter.name, {})
            if notes[parameter.name]:
                schema["description"] = notes[parameter.name]
            if isinstance(parameter.default, str | int | float):
                with suppress(ValueError):
                    schema["default"] = as_json(parameter.default)
        return shape

    def _return_hint(self) -> Any:
        try:
            hint = self._scope.resolve(self._returns)
        except NameError:
            return Any
        if get_origin(hint) in (Iterator, AsyncIterator, AsyncIterable, AsyncGenerator):
            return GenericAlias(list, get_args(hint)[:1] or Any)
        return hint

    @cached_property
    def result(self) -> tuple[dict[str, Any], bool]:
        """The JSON Schema of the result as it is written, and whether that is certain."""
        return written_schema(self._return_hint())

    def returns(self) -> ValueType | None:
        # A type that flows cannot give to a tool, such as `Decimal`, reaches them as text.
        plain = value_type_of(self._return_hint()) and from_schema(self.result[0])
        return plain and marked_like(plain, self.exact_returns())

    def exact_returns(self) -> ValueType | None:
        if (hint := self._return_hint()) in (str, int, bool, Any, list[str]):
            return None  # These need no more than `returns`, nor pydantic.
        try:
            return exact_type(hint)
        except TypeError:
            return None

    def accept(self, args: dict[str, Any]) -> dict[str, Any]:
        """The checked values. Raises `Mismatch`."""
        values: dict[str, Any] = self.shape.accept(args)
        others: dict[str, Any] = values.pop(self._kwargs, {})
        if taken := sorted(others.keys() & {*self._hidden, self._args}):
            raise Mismatch(f"{taken[0]}: unexpected field")
        return values | others

    def with_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        """The checked values, with the defaults and the bound arguments that the function gets."""
        everything = self._bound | self._defaults | values
        return {name: value for name, value in everything.items() if name not in self.contexts}

    def bind(self, values: dict[str, Any], context: Any) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments of a call. This changes `values`."""
        for name in self.contexts:
            values[name] = context
        more = values.pop(self._args, ()) if self._args else ()
        is_by_position = more or self._wants_positions
        first = [p for p in self._by_position if is_by_position or p.kind is p.POSITIONAL_ONLY]
        return [*(values.pop(each.name, each.default) for each in first), *more], values


def _wants_positions(layer: Any) -> bool:
    """Whether it is `functools.singledispatch`, or a wrapper with `*args` and no `**kwargs`."""
    if not (isinstance(layer, FunctionType) and hasattr(layer, "__wrapped__")):
        return False
    variadic = layer.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return hasattr(layer, "dispatch") or variadic == inspect.CO_VARARGS


def _is_unpack(hint: Any) -> bool:
    """Before Python 3.12, `typing_extensions` has an `Unpack` of its own."""
    return getattr(get_origin(hint), "_name", None) == "Unpack"


def _is_required(typed_dict: Any, name: str, hint: Any) -> bool:
    """`__required_keys__` is wrong where `NotRequired` is written in a string."""
    if get_origin(hint) in (Required, NotRequired):
        return get_origin(hint) is Required
    return name in typed_dict.__required_keys__


def _is_fillable(hint: Any) -> bool:
    if hint is Any:
        return True
    try:
        shape_of(GenericAlias(list, hint))
    except TypeError:
        return False
    return not isinstance(hint, ParamSpecArgs | ParamSpecKwargs)


def _texts_in(hint: Any) -> Iterator[str | None]:
    """The descriptions in an `Annotated`: strings, `Doc(…)` and `Field(description=…)`."""
    if get_origin(hint) in (Union, UnionType):  # As in `Annotated[int, "…"] | None`.
        for each in get_args(hint):
            yield from _texts_in(each)
    for each in getattr(hint, "__metadata__", ()):
        text = each.description if _is_field(each) else getattr(each, "documentation", each)
        yield text if isinstance(text, str) else None


def _is_field(default: Any) -> bool:
    """Whether a default is pydantic's `Field(...)`."""
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(default, fields.FieldInfo)
