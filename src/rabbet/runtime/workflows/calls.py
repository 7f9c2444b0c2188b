"""What a workflow's code calls: `step`, `ask`, the clock and ids."""

import asyncio
import enum
import uuid
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

from msgspec.structs import replace

from rabbet.arguments import check_type
from rabbet.durable.inside import current_workflow
from rabbet.durable.questions import Option, Question
from rabbet.durable.walk import Failed
from rabbet.errors import Refused
from rabbet.runtime.workflows import codec
from rabbet.runtime.workflows.exceptions import StepError, rebuild
from rabbet.runtime.workflows.functions import digest
from rabbet.runtime.workflows.guard import user_line
from rabbet.runtime.workflows.identity import fingerprint
from rabbet.runtime.workflows.visits import AskRequest, StepRequest, TimerRequest
from rabbet.runtime.workflows.walk import FAILED_AT, FunctionWalk
from rabbet.tools import Context
from rabbet.values import as_json
from rabbet.values.display import as_text

if TYPE_CHECKING:
    from typing_extensions import TypeForm

P = ParamSpec("P")
R = TypeVar("R")
Member = TypeVar("Member", bound=enum.Enum)
Text = TypeVar("Text", bound=str)
Whole = TypeVar("Whole", bound=int)
"""`bool`, or a `Literal` of numbers."""
Timeout = float | timedelta | None

_NO_DEFAULT: Any = object()


def running_walk(caller: str) -> FunctionWalk:
    walk = current_workflow.get()
    if not (isinstance(walk, FunctionWalk) and walk.is_running()):
        raise Refused(
            f"{caller} works only in the code of a `@workflow` that is being run. "
            "Inside a step or a tool, call the function directly"
        )
    return walk


def failed_at(path: str, error: Exception) -> Exception:
    """Mark the exception, so that the run can say which visit failed if nothing catches it."""
    vars(error)[FAILED_AT] = path
    return error


def error_of(outcome: Failed) -> Exception:
    if raised := outcome.data.get("raised"):
        return rebuild(raised)
    return (
        TimeoutError(outcome.message) if outcome.kind == "timeout" else StepError(outcome.message)
    )


class Step:
    """The type of `step`. `step.retrying` gives another, which retries.

    Args:
        retry: How many more attempts to make after an exception.
        backoff: The seconds before the first of them. Each further wait is twice as long.
        on: The exceptions that are worth another attempt.
    """

    def __init__(
        self,
        retry: int = 0,
        backoff: float = 1.0,
        on: type[Exception] | tuple[type[Exception], ...] = Exception,
    ) -> None:
        if not (isinstance(retry, int) and retry >= 0 and backoff >= 0):
            raise ValueError("retry must be a whole number, and both it and backoff 0 or more")
        classes = on if isinstance(on, tuple) else (on,)
        are_classes = all(isinstance(each, type) for each in classes)
        check_type("on", on, are_classes, "an exception class, or a tuple of them")
        self._retry, self._backoff, self._on = retry, backoff, on

    def retrying(
        self,
        retry: int,
        *,
        backoff: float = 1.0,
        on: type[Exception] | tuple[type[Exception], ...] = Exception,
    ) -> "Step":
        """A `step` that tries again after a failure: `await step.retrying(3)(fetch, url)`.

        All attempts have one idempotency key.
        A person's no is never retried, and a call whose outcome is unknown is in doubt first.

        Args:
            retry: How many more attempts to make.
            backoff: The seconds before the first of them. Each further wait is twice as long.
            on: The exceptions that are worth another attempt.
        """
        return Step(retry, backoff, on)

    # These are `async`, since an `Any` in a written `Coroutine` makes mypy lose `gather`'s types.

    @overload
    async def __call__(
        self,
        function: Callable[Concatenate[Context[Any], P], Awaitable[R]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R: ...

    @overload
    async def __call__(
        self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...

    @overload
    async def __call__(
        self,
        function: Callable[Concatenate[Context[Any], P], R],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R: ...

    @overload
    async def __call__(
        self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function once, and journal its result, so that a resume does not call it again.

        Args:
            function: Any function, sync or async. `@tool` on it gives `idempotent`,
                `needs_approval` and `timeout`. A parameter annotated `Context` is filled in.
            *args: Its arguments, which must have a JSON form and fit its annotations.
            **kwargs: Its keyword arguments.
        """
        walk = running_walk("`step`")
        if asyncio.iscoroutine(function):
            function.close()
        check_type("a step", function, callable(function), "the function: step(fetch, url)")
        called = walk.function_of(function)
        try:
            arguments, data = called.checked(called.bind(args, kwargs))
        except ValueError as error:
            cure = "pass what fits the annotation and has a JSON form; a client belongs in `deps`"
            walk.abort("schema", f"{error}; {cure}")
        base = walk.base_context
        request = StepRequest(
            name=called.name,
            signature=digest("step", walk.identities.of_function(function), fingerprint(arguments)),
            line=user_line(),
            function=called,
            arguments=arguments,
            args=data,
            variables={var: now for var, now in copy_context().items() if base.get(var) is not now},
        )
        return self._perform(walk, request)

    async def _perform(self, walk: FunctionWalk, request: StepRequest) -> Any:
        attempt = 0
        while True:
            path, outcome = await walk.call(request)
            if not isinstance(outcome, Failed):
                try:
                    return codec.decode(outcome.value, request.function.returns)
                except ValueError as error:
                    why = f"the stored result of {request.name} does not fit its annotation"
                    walk.abort("schema", f"{why}: {error}", request.line)
            failure = error_of(outcome)
            if attempt == self._retry or outcome.final or not isinstance(failure, self._on):
                raise failed_at(path, failure)
            # A client's own timeout looks like a known failure, so a service must see one key.
            request = replace(request, idempotency_key=outcome.data.get("key"))
            if seconds := self._backoff * 2**attempt:
                # Its length is no part of its key, so that it can be tuned while runs are parked.
                signature, due = digest("backoff", request.signature), walk.now + seconds
                await walk.call(
                    TimerRequest(name="sleep", signature=signature, seconds=seconds, due=due)
                )
            attempt += 1


step = Step()
"""`await step(function, *args)` calls a function from a workflow, once. See `Step.__call__`."""


# One overload with `default: R` would widen R to fit any default, and turn a Literal into `str`.
@overload
async def ask(
    question: str, *, default: str = ..., timeout: Timeout = ..., about: Any = ...
) -> str: ...


@overload
async def ask(
    question: str, *, default: None, timeout: Timeout = ..., about: Any = ...
) -> str | None: ...


@overload
async def ask(
    question: str, type: "TypeForm[R]", *, timeout: Timeout = ..., about: Any = ...
) -> R: ...


@overload
async def ask(
    question: str, type: "TypeForm[R]", *, default: None, timeout: Timeout = ..., about: Any = ...
) -> R | None: ...


@overload
async def ask(
    question: str, type: type[Member], *, default: Member, timeout: Timeout = ..., about: Any = ...
) -> Member: ...


@overload
async def ask(
    question: str, type: "TypeForm[Text]", *, default: str, timeout: Timeout = ..., about: Any = ...
) -> Text: ...


@overload
async def ask(
    question: str,
    type: "TypeForm[Whole]",
    *,
    default: int,
    timeout: Timeout = ...,
    about: Any = ...,
) -> Whole: ...


async def ask(
    question: str,
    type: Any = str,
    *,
    default: Any = _NO_DEFAULT,
    timeout: Timeout = None,
    about: Any = None,
) -> Any:
    """Ask a person, or wait for a program to answer. With `ask="park"` the run waits for days.

    Args:
        question: The question.
        type: `str`, `bool`, a `Literal` or an `Enum`.
        default: The answer if nobody is there, or when the time is up.
        timeout: How long to wait, in seconds.
        about: What the person should read before answering: text, or data.

    Raises:
        TimeoutError: The time is up, and there is no default.
    """
    walk = running_walk("`ask`")
    check_type("a question", question, isinstance(question, str), "a string")
    choices = _choices(type)
    labels = (label for label, value in choices.items() if value == default)
    posed = Question(
        question=as_json(question),
        options=tuple(map(Option, choices)),
        confirm=type is bool,
        default=next(labels, default if isinstance(default, str | bool) else None),
        material="" if about is None else as_text(as_json(about)),
    )
    request = AskRequest(
        name="ask",
        signature=digest("ask", posed.question, list(choices), posed.confirm, posed.material),
        line=user_line(),
        question=posed,
        timeout=timeout.total_seconds() if isinstance(timeout, timedelta) else timeout,
    )
    path, outcome = await walk.call(request)
    if not isinstance(outcome, Failed):
        return choices.get(outcome.value, outcome.value)
    if outcome.kind in ("nobody", "timeout") and default is not _NO_DEFAULT:
        return default
    if outcome.kind == "nobody":
        cure = 'give it a `default`, or run the workflow with ask="park"'
        walk.abort("nobody", f"nobody is there to answer {question!r}: {cure}", request.line, path)
    raise failed_at(path, error_of(outcome))


def _choices(wanted: Any) -> dict[str, Any]:
    """Each answer by its label."""
    if get_origin(wanted) is Literal:
        return {str(value): value for value in get_args(wanted)}
    if isinstance(wanted, enum.EnumType):
        members: list[enum.Enum] = list(wanted)
        return {each.value if isinstance(each.value, str) else each.name: each for each in members}
    if wanted not in (str, bool):
        raise TypeError(f"an answer is a str, a bool, a Literal or an Enum, and not {wanted!r}")
    return {}


def now() -> datetime:
    """The time in UTC at which the workflow's latest call ended. It is the same on a resume."""
    return datetime.fromtimestamp(running_walk("`now`").now, UTC)


def new_id() -> uuid.UUID:
    """A random id that is the same on a resume, and in a rerun."""
    return running_walk("`new_id`").new_id()
