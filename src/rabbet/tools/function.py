"""Python functions as tools."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial, update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from rabbet.models.model import ToolSpec, portable_name
from rabbet.tools.signature import Names, Signature, underlying
from rabbet.tools.threads import off_loop
from rabbet.tools.tool import Context, Tool, ToolError
from rabbet.values import Mismatch, ValueType
from rabbet.values.schemas import property_types

P = ParamSpec("P")
R = TypeVar("R")


class FunctionTool(Tool, Generic[P, R]):
    """A function that a model can call, and that Python can still call as before."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        idempotent: bool = False,
        needs_approval: bool = False,
        timeout: float | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a tool is a function or a Tool, and {function!r} is neither")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"a tool's timeout is a number of seconds above 0, not {timeout!r}")
        update_wrapper(self, function, updated=())
        self.function = function
        self.idempotent = idempotent
        self.needs_approval = needs_approval
        self.timeout = timeout
        self._name = _portable(_name_of(function) if name is None else name)
        self._description = description
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self._names = Names(function)
        with suppress(NameError):  # An annotation may name a class from further down its file.
            _ = self.spec

    @property
    def name(self) -> str:
        return self._name

    @cached_property
    def _signature(self) -> Signature:
        try:
            return Signature(self.function, self._names)
        except NameError as error:
            cure = "import or define it at the top level of the tool's module"
            raise NameError(f"in the annotations of tool {self.name}, {error}; {cure}") from None
        except TypeError as error:
            raise TypeError(f"{self.name} cannot be a tool: {error}") from error

    @cached_property
    def spec(self) -> ToolSpec:  # type: ignore[override]
        description = self._description or self._signature.description
        return ToolSpec(self.name, description, self._signature.shape.schema)

    @cached_property
    def parameters(self) -> dict[str, tuple[ValueType | None, bool]]:
        """Each parameter's flow type, if one expresses it, and whether it is required."""
        return property_types(self.spec.parameters)

    @cached_property
    def returns(self) -> ValueType | None:
        """The flow type of the return annotation, if one expresses it."""
        return self._signature.returns()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """On a method, `@tool` gives each instance a tool of its own."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        return self._remade(MethodType(self.function, instance), {})

    def _remade(self, function: Callable[..., R], changes: "_Options") -> "FunctionTool[..., R]":
        options = _Options(
            name=self.name,
            description=self._description,
            idempotent=self.idempotent,
            needs_approval=self.needs_approval,
            timeout=self.timeout,
        )
        return FunctionTool(function, **(options | changes))

    def check(self, args: dict[str, Any]) -> None:
        self._accept(args)

    def _accept(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            values: dict[str, Any] = self._signature.shape.accept(args)
        except Mismatch as refusal:
            raise ToolError(f"Bad arguments for {self.name}: {refusal}") from None
        return values

    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        positional, named = self._signature.bind(self._accept(args), context)
        if self.timeout is None:
            return await self._run(positional, named)
        try:
            async with asyncio.timeout(self.timeout) as limit:
                return await self._run(positional, named)
        except TimeoutError:
            if not limit.expired():  # The function's own.
                raise
            problem = f"{self.name} timed out after {self.timeout:g} s. It may have taken effect."
            raise ToolError(problem) from None

    async def _run(self, positional: list[Any], named: dict[str, Any]) -> Any:
        function: Callable[..., Any] = self.function
        if self._is_async:
            return await function(*positional, **named)
        result = await off_loop(partial(function, *positional, **named))
        # A plain decorator can hide an async function.
        return await result if inspect.isawaitable(result) else result


def _name_of(function: Any) -> str:
    named = underlying(function)
    return getattr(named, "__name__", type(named).__name__)


def _portable(name: str) -> str:
    if portable_name(name) != name:
        raise ValueError(
            f"{name!r} cannot name a tool: providers take up to 64 ASCII letters, digits, _ and -, "
            'starting with a letter or _. Give it a name with tool(function, name="…")'
        )
    return name


class _Options(TypedDict, total=False):
    name: str | None
    description: str | None
    idempotent: bool
    needs_approval: bool
    timeout: float | None


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[_Options]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[_Options]) -> _Decorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[_Options]) -> Any:
    """Make a function a tool, with a schema from its signature and its docstring.

    Args:
        name: What the model calls it; the function's name by default.
        description: What the model is told; the docstring by default.
        idempotent: It is safe to run again a call that a crash cut off.
        needs_approval: A person must allow each call.
        timeout: The seconds after which the model is told that the call failed.
    """
    if function is None:
        return partial(tool, **options)
    inner = underlying(function)
    if isinstance(inner, FunctionTool):  # Wrapping a tool must not shed its need for approval.
        return inner._remade(inner.function if inner is function else function, options)
    return FunctionTool(function, **options)


def as_tool(given: Tool | Callable[..., Any]) -> Tool:
    if given is None:
        raise TypeError("a tool is a function or a Tool, and None is neither")
    return given if isinstance(given, Tool) else tool(given)
