"""Looking through decorators, partials and bound methods to the function inside them.

`inspect.signature` is not enough for a tool. It lists the keywords that a partial has bound, which
a model could then override, and it does not say what the bound values are.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter
from itertools import pairwise
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from rabbet.tools.supplied import without_supplied

VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_LIBRARIES = ("builtins", "abc", "typing", "pydantic", "msgspec")
"""A class does not inherit a description from these."""


def layers_of(function: Any) -> list[Any]:
    """The function, what it wraps, what that wraps, and so on inwards."""
    layers = [function]
    while (inner := _inside(layers[-1])) is not None and not any(inner is each for each in layers):
        layers.append(inner)
    return layers


def _inside(layer: Any) -> Any:
    if isinstance(layer, MethodType):
        return layer.__func__
    if isinstance(layer, partial) and _binds_arguments(layer):
        return layer.func
    return None if inspect.isclass(layer) else getattr(layer, "__wrapped__", None)


def _binds_arguments(layer: partial[Any]) -> bool:
    """False for a partial used as a decorator, as in `wraps(f)(partial(run_with_retries, f))`."""
    wrapped = getattr(layer, "__wrapped__", None)
    return wrapped is None or not any(e is wrapped for e in (*layer.args, *layer.keywords.values()))


def function_name(function: Any) -> str:
    """The innermost function's name, unless a wrapper was deliberately given another."""
    layers = layers_of(function)
    for outer, inner in pairwise(layers):
        name = getattr(outer, "__name__", None)
        written = outer.__code__.co_name if isinstance(outer, FunctionType) else None
        if isinstance(name, str) and name not in (written, getattr(inner, "__name__", None)):
            return name
    return getattr(layers[-1], "__name__", type(layers[-1]).__name__)


def docstring_of(function: Any) -> str:
    """The innermost function's docstring, unless a wrapper was deliberately given another."""
    layers = layers_of(function)
    for outer, inner in pairwise(layers):
        if outer.__doc__ not in (None, inner.__doc__, type(outer).__doc__):
            return inspect.cleandoc(outer.__doc__)
    # A bound method knows its class, and so can inherit a docstring.
    core = layers[-2] if len(layers) > 1 and isinstance(layers[-2], MethodType) else layers[-1]
    if isinstance(core, MethodType) and inspect.isclass(core.__self__):
        return inspect.cleandoc(core.__doc__ or "")  # Looking in its class would make it anew.
    if inspect.isroutine(core):
        return inspect.getdoc(core) or ""
    # A class or a callable object may be documented on the class, on the method, or on both.
    cls, method = (core, "__init__") if inspect.isclass(core) else (type(core), "__call__")
    own = [each for each in cls.__mro__ if each.__module__.partition(".")[0] not in _LIBRARIES]
    of_class = core.__doc__ or next((each.__doc__ for each in own if each.__doc__), None)
    of_method = next((vars(each)[method].__doc__ for each in own if method in vars(each)), None)
    return "\n\n".join(inspect.cleandoc(each) for each in (of_class, of_method) if each)


class OpenSignature(NamedTuple):
    """The parameters that a caller may still give, and the values of those already bound."""

    signature: inspect.Signature
    bound: dict[str, Any]
    """What partials have bound."""
    receivers: dict[str, Any]
    """The `self` or `cls` of a bound method."""
    supplied: list[str]
    """The parameters that decorators fill in."""


def open_signature(function: Any) -> OpenSignature:
    """Raises `ValueError` if the function has no signature, or a partial does not fit it."""
    layers = layers_of(function)
    signature = _signature(layers[-1])
    bound: dict[str, Any] = {}
    receivers: dict[str, Any] = {}
    supplied: list[str] = []
    for outer, inner in reversed(list(pairwise(layers))):
        if isinstance(outer, MethodType):
            receivers |= _by_name(signature, [outer.__self__])
            signature = _signature(MethodType(_stub(signature), outer.__self__))
        elif isinstance(outer, partial):
            if inner is outer.func:
                bound |= _by_name(signature, outer.args)
                signature = _signature(partial(_stub(signature), *outer.args, **outer.keywords))
            bound |= outer.keywords
        elif own := _own_signature(outer, inner):
            signature = own
        else:
            whole, signature = signature, without_supplied(outer, inner, signature)
            supplied += whole.parameters.keys() - signature.parameters.keys()
    still_open = [each for each in signature.parameters.values() if not _is_bound(each, bound)]
    return OpenSignature(signature.replace(parameters=still_open), bound, receivers, supplied)


def _is_bound(parameter: Parameter, bound: dict[str, Any]) -> bool:
    # A parameter that is bound by position is gone already, unless a placeholder keeps it open.
    return parameter.name in bound and parameter.kind is not Parameter.POSITIONAL_ONLY


def _own_signature(wrapper: Any, inner: Any) -> inspect.Signature | None:
    """A wrapper's signature, if it declares one and does not just pass on `*args, **kwargs`."""
    declared = getattr(wrapper, "__signature__", None)
    if isinstance(declared, inspect.Signature):  # `wraps` may only have copied it.
        return None if declared is getattr(inner, "__signature__", None) else declared
    if not isinstance(wrapper, FunctionType):
        return None
    own = _signature(wrapper, follow_wrapped=False)
    return None if any(each.kind in VARIADIC for each in own.parameters.values()) else own


def _by_name(signature: inspect.Signature, values: Any) -> dict[str, Any]:
    kinds = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    names = [each.name for each in signature.parameters.values() if each.kind in kinds]
    return dict(zip(names, values, strict=False))


def _stub(signature: inspect.Signature) -> Callable[..., None]:
    """A function with this signature, so that `inspect` can work out what binding leaves of it."""

    def stub() -> None: ...

    stub.__signature__ = signature  # type: ignore[attr-defined]
    return stub


def _signature(function: Any, **options: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # Annotations there may name undefined things without quotes.
        from annotationlib import Format

        options["annotation_format"] = Format.FORWARDREF
    return inspect.signature(function, **options)


def callables_held_by(function: Any, stop_at: type) -> Iterator[Any]:
    """Every callable that a function keeps in its closure, defaults or attributes, at any depth.

    This finds what a decorator wraps even if it does not use `functools.wraps`. An instance of
    `stop_at` is yielded but not searched.
    """
    seen, waiting = {id(function)}, [function]
    while waiting:
        for each in _references(waiting.pop()):
            if callable(each) and id(each) not in seen and not isinstance(each, type):
                seen.add(id(each))
                yield each
                if not issubclass(type(each), stop_at):
                    waiting.append(each)


def _references(holder: Any) -> Iterator[Any]:
    if isinstance(holder, MethodType):
        yield holder.__func__
    elif isinstance(holder, partial):
        yield from (holder.func, *holder.args, *holder.keywords.values())
    elif isinstance(holder, FunctionType):
        yield getattr(holder, "__wrapped__", None)
        yield from (*(holder.__defaults__ or ()), *(holder.__kwdefaults__ or {}).values())
        for cell in holder.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                yield cell.cell_contents
    elif not getattr(type(holder), "asks_for_its_own_approvals", False):
        yield inspect.getattr_static(holder, "__call__", None)
        yield from list(getattr(holder, "__dict__", {}).values())
        yield from (getattr(holder, each, None) for each in getattr(type(holder), "__slots__", ()))
