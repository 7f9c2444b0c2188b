"""`FunctionTool`: a Python function that a model can call."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from contextvars import ContextVar
from copy import copy, deepcopy
from functools import cached_property, partial, update_wrapper
from types import CodeType, MethodType
from typing import Any, Generic, ParamSpec, Self, TypedDict, TypeVar

from rabbet.blocking import refuse_in_workflow
from rabbet.models.model import ToolSpec, portable_name
from rabbet.tools.approval import CallValues, NeedsApproval, Predicate
from rabbet.tools.iterators import gathered, read_out
from rabbet.tools.pickling import address_of, tool_at
from rabbet.tools.refusals import is_defined_later, why_incomplete, why_unusable
from rabbet.tools.signature import AnnotationScope, FunctionSchema
from rabbet.tools.threads import off_loop
from rabbet.tools.tool import Context, OutcomeUnknown, Tool, ToolError
from rabbet.tools.wrappers import VARIADIC, function_name, open_signature
from rabbet.values import Mismatch, ValueType
from rabbet.values.schemas import property_types

P = ParamSpec("P")
R = TypeVar("R")

in_unapproved_step = ContextVar("rabbet_unapproved_step", default=False)
"""Set while a workflow's step runs that asked nobody, so that it cannot get round an approval."""

_SETTABLE = ("idempotent", "needs_approval", "timeout", "exclusive")


class FunctionTool(Tool, Generic[P, R]):
    """A function that a model can call, and that Python can still call as before.

    Make one with `tool`, which also keeps the options of a tool that the function wraps.

    Args:
        function: The function to call, sync or async.
        name: What the model calls it; the function's name by default.
        description: What the model is told; the docstring by default.
        idempotent: Whether it is safe to run again a call that a crash cut off.
        needs_approval: Whether a person must allow each call, or a function that says so.
        timeout: The seconds after which a call raises `OutcomeUnknown`.
    """

    # With these and `__code__`, `inspect.iscoroutinefunction` recognises an async tool.
    __defaults__ = __kwdefaults__ = None

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        idempotent: bool = False,
        needs_approval: NeedsApproval = False,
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
        self._given_name = name
        self._name = _portable(function_name(function) if name is None else name)
        self._description = description
        self._is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self._scope = AnnotationScope(function)
        if problem := why_unusable(function):
            raise TypeError(f"{self.name} cannot be a tool: {problem}")
        options: dict[str, Any] = {"name": name, "description": description, "timeout": timeout}
        options |= {"idempotent": idempotent, "needs_approval": needs_approval}
        self._made_by(partial(type(self), **options), function)
        with suppress(NameError):  # An annotation may name a class from further down its file.
            _ = self.spec
        if callable(needs_approval):
            Predicate(needs_approval, self.name, _parameter_names(function))  # Refuses a misfit.

    def _made_by(self, maker: Callable[..., Any], *args: Any) -> Self:
        """Note the call that made this tool, which unpickling makes again."""
        self._recipe = (maker, args)
        self._as_made = {name: getattr(self, name) for name in _SETTABLE}
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A decorated function's name means the tool, so the function itself cannot be pickled.
        if address := address_of(self):
            return tool_at, address
        changed = {n: getattr(self, n) for n in _SETTABLE if getattr(self, n) != self._as_made[n]}
        return *self._recipe, changed

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin._made_by(copy, self) if address_of(self) else twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A function is shared, as ever, and the object of a method or a partial is copied."""
        twin = memo[id(self)] = copy(self)
        if isinstance(self.function, staticmethod):  # It holds only a function.
            return twin
        if (function := deepcopy(self.function, memo)) is not self.function:
            vars(twin).update(function=function, __wrapped__=function)
            vars(twin).pop("_schema", None)
            twin._recipe = deepcopy(self._recipe, memo)
        return twin

    @property
    def __code__(self) -> CodeType:
        """Decorators such as tenacity's look at this to choose a sync or an async wrapper."""
        if not self._is_async:
            raise AttributeError("__code__")
        return _any_coroutine.__code__

    @property
    def name(self) -> str:
        return self._name

    @cached_property
    def _schema(self) -> FunctionSchema:
        try:
            return FunctionSchema(self.function, self._scope)
        except NameError as error:
            cure = "import or define it at the top level of the tool's module"
            problem = f"in the annotations of tool {self.name}, {error}; {cure}"
            raise NameError(problem, name=error.name) from None
        except ValueError as error:
            cure = "Wrap it in a function that names its parameters"
            raise ValueError(f"{self.name} cannot be a tool: {error}. {cure}") from error
        except TypeError as error:
            raise TypeError(f"{self.name} cannot be a tool: {error}") from error

    @cached_property
    def spec(self) -> ToolSpec:  # type: ignore[override]
        description = self._description or self._schema.description
        return ToolSpec(self.name, description, self._schema.shape.schema)

    @cached_property
    def parameters(self) -> dict[str, tuple[ValueType | None, bool]]:
        """Each parameter's flow type, if one expresses it, and whether it is required."""
        return property_types(self.spec.parameters)

    @cached_property
    def returns(self) -> ValueType | None:
        """The flow type of the return annotation, if one expresses it."""
        return self._schema.returns()

    @property
    def _result(self) -> tuple[dict[str, Any], bool]:
        """The JSON Schema of the result, and whether that is certain."""
        return self._schema.result

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if self.needs_approval or not self.idempotent:
            refuse_in_workflow(f"calls the tool {self.name}")
        if self.needs_approval and in_unapproved_step.get():
            raise ToolError(
                f"{self.name} needs approval, and did not run: make it a step of its own, with "
                f"`await step({self.name}, …)`"
            )
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool[..., R]":
        """On a method, `@tool` gives each instance a tool of its own."""
        bind = getattr(type(self.function), "__get__", None)
        if instance is None or bind is None or isinstance(self.function, partial | MethodType):
            return self
        bound = self._remade(bind(self.function, instance, owner), {})
        return bound._made_by(FunctionTool.__get__, self, instance, owner)

    def _remade(self, function: Callable[..., R], changes: "_Options") -> "FunctionTool[..., R]":
        """A tool that calls `function`, with this one's options apart from `changes`."""
        options = _Options(
            name=self._given_name,
            description=self._description,
            idempotent=self.idempotent,
            needs_approval=self.needs_approval,
            timeout=self.timeout,
        )
        rule = self.needs_approval
        if callable(rule) and {*_parameter_names(self.function)} - {*_parameter_names(function)}:
            # The wrapper supplies an argument itself, so the predicate cannot be shown it.
            options["needs_approval"] = True
        remade = FunctionTool(function, **(options | changes))
        remade.exclusive = self.exclusive
        return remade

    def check(self, args: dict[str, Any]) -> None:
        self._accept(args)

    def _values(self, args: dict[str, Any]) -> CallValues:
        schema = self._schema
        arguments = schema.with_defaults(self._accept(args))
        return CallValues(arguments, schema.receivers, schema.contexts)

    def _accept(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            values: dict[str, Any] = self._schema.accept(args)
        except Mismatch as refusal:
            raise ToolError(f"Bad arguments for {self.name}: {refusal}") from None
        return values

    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        positional, named = self._schema.bind(self._accept(args), context)
        if self.timeout is None:
            return await self._run(positional, named)
        try:
            async with asyncio.timeout(self.timeout) as limit:
                return await self._run(positional, named)
        except Exception:  # A clean-up that fails takes the place of the `TimeoutError`.
            if not limit.expired():
                raise
            problem = f"{self.name} timed out after {self.timeout:g} s. It may have taken effect."
            raise OutcomeUnknown(problem) from None

    async def _run(self, positional: list[Any], named: dict[str, Any]) -> Any:
        function: Callable[..., Any] = self.function
        if self._is_async:
            result = await function(*positional, **named)
        else:  # On the same thread, since a database's cursor may work on no other.
            result = await off_loop(lambda: read_out(function(*positional, **named), self.name))
            if inspect.isawaitable(result):  # A plain decorator can hide an async function.
                result = await result
        if isinstance(result, AsyncIterator):
            result = await gathered(result)
        return read_out(result, self.name)

    @cached_property
    def _why_incomplete(self) -> str | None:
        return why_incomplete(self.function)

    def _check_complete(self) -> None:
        """Refuse what a decorator or a binding might have mended, now that none will."""
        if self._why_incomplete:
            raise TypeError(f"{self.name} cannot be a tool: {self._why_incomplete}")
        try:
            _ = self.spec
        except NameError as error:
            if not is_defined_later(error.name, self._scope.globals):
                raise


async def _any_coroutine(*args: Any, **kwargs: Any) -> None: ...


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    signature, bound, receivers, _ = open_signature(function)
    still_open = (each.name for each in signature.parameters.values() if each.kind not in VARIADIC)
    return [*receivers, *bound, *still_open]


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
    needs_approval: NeedsApproval
    timeout: float | None
