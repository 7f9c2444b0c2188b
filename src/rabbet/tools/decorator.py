"""The `@tool` decorator, which keeps the options of any tool that a function wraps."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, Unpack, cast, overload

from rabbet.tools.function import FunctionTool, P, R, _Options
from rabbet.tools.tool import Tool
from rabbet.tools.wrappers import (
    VARIADIC,
    callables_held_by,
    function_name,
    layers_of,
    open_signature,
)


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


class _ClassTool:
    """`@tool` above `@classmethod`: a tool that is bound to the class it is taken from."""

    def __init__(self, unbound: FunctionTool[..., Any]) -> None:
        self._unbound = unbound

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> FunctionTool[..., Any]:
        return self._unbound.__get__(owner, type(owner))._made_by(getattr, owner, self._name)


@overload
def tool(function: Callable[P, R], /, **options: Unpack[_Options]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[_Options]) -> _Decorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """Make a function a tool, with a schema from its signature and its docstring.

    If the function is a tool already, or wraps one, that tool's options are the defaults.

    Args:
        function: The function, sync or async. Leave it out to get a decorator with these options.
        name: What the model calls it; the function's name by default.
        description: What the model is told; the docstring by default.
        idempotent: Whether it is safe to run again a call that a crash cut off.
        needs_approval: Whether a person must allow each call. It may be a function, sync or async,
            that takes the tool's parameters by name (`lambda cents: cents > 100`) or in one dict
            (`lambda args: args["cents"] > 100`), and the `context` if it asks for it.
        timeout: The seconds after which a call raises `OutcomeUnknown`.
    """
    if function is None:
        return partial(tool, **options)
    if isinstance(function, classmethod):
        return _ClassTool(tool(function.__func__, **options))
    return _tool(function, options)._made_by(partial(tool, **options), function)


def _tool(function: Callable[..., Any], options: _Options) -> FunctionTool[..., Any]:
    inner = wrapped_tool(function)
    if inner is function:
        return inner._remade(inner.function, options)
    if "needs_approval" not in options and _hides_approval(function, inner):
        options = options | {"needs_approval": True}
    return inner._remade(function, options) if inner else FunctionTool(function, **options)


def as_tool(given: Tool | Callable[..., Any]) -> Tool:
    """Return a tool as it is, and make a function into one.

    Args:
        given: A tool, a function, or a wrapper around a `@tool` function.
    """
    if given is None:
        raise TypeError("a tool is a function or a Tool, and None is neither")
    made = cast(Tool, given) if _is_really(given, Tool) else tool(cast(Callable[..., Any], given))
    if isinstance(made, FunctionTool):
        made._check_complete()
    return made


def wrapped_tool(function: Any) -> FunctionTool[..., Any] | None:
    """The outermost tool among the function and what it wraps, if there is one."""
    return next((each for each in layers_of(function) if _is_really(each, FunctionTool)), None)


def tool_name(function: Any) -> str:
    """The name that `tool(function)` would have."""
    inner = wrapped_tool(function)
    return (inner and inner._given_name) or function_name(function)


def held_tools(function: Any) -> list[FunctionTool[..., Any]]:
    """The tools that a function holds on to, as a decorator's wrapper does."""
    held = callables_held_by(function, stop_at=FunctionTool)
    return [each for each in held if _is_really(each, FunctionTool)]


def _is_really(value: Any, kind: type) -> bool:
    """Like `isinstance`, but false for a proxy, so that a decorator's proxy is not bypassed."""
    return issubclass(type(value), kind)


def _hides_approval(function: Any, inner: FunctionTool[..., Any] | None) -> bool:
    """Whether the function holds a tool that needs approval, other than the one it openly wraps.

    Raises `TypeError` if it also hides that tool's parameters, since no call could then work.
    """
    guarded = [each for each in held_tools(function) if each.needs_approval and each is not inner]
    if guarded and not inner:
        kinds = {each.kind for each in open_signature(function).signature.parameters.values()}
        if kinds and kinds <= {*VARIADIC}:
            raise TypeError(
                f"{function_name(function)} hides the tool {guarded[0].name}, which needs "
                "approval. Use functools.wraps in the decorator, or put @tool above the decorator"
            )
    return bool(guarded)
