"""Recognising callables that would fail at every call, so that they are refused at once."""

import contextlib
import dis
import inspect
import sys
from inspect import Parameter
from types import FrameType, FunctionType
from typing import Any

from rabbet.tools.wrappers import VARIADIC, callables_held_by, layers_of, open_signature
from rabbet.values import shape_of

_CONTEXT_MANAGERS = ("contextmanager.<locals>.helper", "asynccontextmanager.<locals>.helper")


def why_unusable(function: Any) -> str | None:
    layers = layers_of(function)
    for code in (each.__code__ for each in layers if isinstance(each, FunctionType)):
        if code.co_qualname in _CONTEXT_MANAGERS and code.co_filename == contextlib.__file__:
            return "it makes a context manager. Write a function that enters it"
    if inspect.isclass(layers[-1]) and len(layers) == 1 and not _is_data(layers[-1]):
        return (
            "it is a class whose instances have no JSON form. Give an instance that can be "
            "called, or one of its methods"
        )
    return None


def _is_data(cls: type) -> bool:
    marks = ("__dataclass_fields__", "__pydantic_fields__", "__attrs_attrs__", "__struct_fields__")
    if any(hasattr(cls, mark) for mark in (*marks, "__iter__", "__await__", "tolist")):
        return True
    try:
        shape_of(cls)
    except TypeError:
        return issubclass(cls, int | float)
    return True


def why_incomplete(function: Any) -> str | None:
    """What is wrong with it as it stands, although a binding or a decorator could still mend it."""
    inner = layers_of(function)[-1]
    parameters = list(open_signature(function).signature.parameters.values())
    owner = getattr(inner, "__qualname__", "").rpartition(".")[0]
    is_method = inspect.isroutine(inner) and owner and not owner.endswith("<locals>")
    if is_method and parameters and parameters[0].name in ("self", "cls"):
        first = parameters[0].annotation
        if first is Parameter.empty or "Self" in str(first):
            return f"it is a method with no instance. Take it from one: {owner}(…).{inner.__name__}"
    if isinstance(inner, FunctionType) and [each.kind for each in parameters] == [*VARIADIC]:
        for held in callables_held_by(inner, stop_at=FunctionType):
            if isinstance(held, FunctionType) and _needs_arguments(held):
                return (
                    f"it hides the parameters of {held.__name__}. Use functools.wraps in the "
                    "decorator"
                )
    return None


def _needs_arguments(function: FunctionType) -> bool:
    parameters = open_signature(function).signature.parameters.values()
    return any(each.default is Parameter.empty and each.kind not in VARIADIC for each in parameters)


def is_defined_later(name: str | None, namespace: dict[str, Any]) -> bool:
    """Whether the module with these globals is being run, and has yet to assign the name."""
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_globals is namespace and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    return frame is not None and any(
        each.offset > frame.f_lasti and each.opname.startswith("STORE_") and each.argval == name
        for each in dis.get_instructions(frame.f_code)
    )
