"""`@workflow`: an async function as a durable program."""

import inspect
import itertools
import zlib
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from msgspec.structs import replace

from rabbet.agent import AgentError
from rabbet.blocking import block_on
from rabbet.durable.call_results import result_text
from rabbet.durable.facts import Options
from rabbet.durable.inside import is_in_workflow
from rabbet.durable.keys import VisitKey
from rabbet.durable.nested import drive_nested
from rabbet.durable.options import RunOptions
from rabbet.durable.result import Run
from rabbet.durable.scope import Scope, current_scope
from rabbet.errors import Refused
from rabbet.events import new_run_id
from rabbet.models import portable_name
from rabbet.runtime.dry.run import DryRun
from rabbet.runtime.launch import launch
from rabbet.runtime.programs.workflow import first_fact
from rabbet.runtime.workflows import codec
from rabbet.runtime.workflows.definition import WorkflowDefinition
from rabbet.runtime.workflows.dry import dry_run
from rabbet.runtime.workflows.performer import WorkflowPerformer
from rabbet.runtime.workflows.replay import Diverged
from rabbet.store.facts import Launched
from rabbet.tools import FunctionTool, OutcomeUnknown
from rabbet.values import example, value_type_of
from rabbet.values.types import Field, ObjectType, ValueType

Output = TypeVar("Output")
Params = ParamSpec("Params")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")


class Workflow(WorkflowDefinition, Generic[Output, Params]):
    """An async function whose calls are journalled. Make one with `@workflow`.

    Args:
        function: The function. It does its I/O in `step`s, agents and flows.
        name: What runs and events call it. By default, the function's name.
    """

    asks_for_its_own_approvals = True
    """So as a tool it needs none on behalf of the tools that it holds."""

    def __init__(
        self, function: Callable[Params, Coroutine[Any, Any, Output]], name: str | None = None
    ) -> None:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"a workflow is an `async def`, and {function!r} is not")
        super().__init__(function, name)
        if [*self.function.hints][:1] == ["self"]:
            raise TypeError(
                f"{self.name} is a method, and `self` cannot be stored with a run: make it a "
                "function, and give the object as `deps`"
            )
        update_wrapper(self, function, updated=())
        self.description = (inspect.getdoc(function) or "").partition("\n\n")[0]
        # This makes it a tool too, for an agent or for a flow's `tool` node. Its own calls are
        # journalled, so calling it again goes on from where it was cut off.
        with suppress(TypeError):
            self.__wrapped__ = FunctionTool(
                function, name=portable_name(self.name), idempotent=True
            )

    def __reduce__(self) -> str:
        """Like a function, it is pickled by its name, and a copy of it is itself."""
        return str(vars(self)["__qualname__"])

    @property
    def input(self) -> ValueType | None:
        """The flow type of its input, if one expresses it."""
        function = self.function
        types = {name: value_type_of(hint) for name, hint in function.hints.items()}
        if len(types) == 1:
            return next(iter(types.values()))
        fields = {
            name: Field(type, optional=parameter.default is not parameter.empty)
            for name, parameter in function.signature.parameters.items()
            if (type := types[name])
        }
        return ObjectType(fields) if len(fields) == len(types) else None

    @property
    def output(self) -> ValueType | None:
        """The flow type of its output, if one expresses it."""
        return value_type_of(self.function.returns)

    # A ParamSpec cannot be followed by keywords such as `deps`, and a TypeVarTuple forgets which
    # parameters have defaults. So `run` has an overload for each number of arguments, up to three.

    @overload
    async def run(
        self: Callable[[], object], *, deps: Any = None, **options: Unpack[RunOptions]
    ) -> Run[Output]: ...

    @overload
    async def run(
        self: Callable[[A], object], a: A, /, *, deps: Any = None, **options: Unpack[RunOptions]
    ) -> Run[Output]: ...

    @overload
    async def run(
        self: Callable[[A, B], object],
        a: A,
        b: B,
        /,
        *,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> Run[Output]: ...

    @overload
    async def run(
        self: "Callable[Concatenate[A, B, C, ...], object]",
        a: A,
        b: B,
        c: C,
        /,
        *more: Any,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> Run[Output]: ...

    @overload
    async def run(
        self, by_name: dict[str, Any], /, *, deps: Any = None, **options: Unpack[RunOptions]
    ) -> Run[Output]: ...

    async def run(self, *args: Any, deps: Any = None, **options: Unpack[RunOptions]) -> Run[Output]:
        """Run the workflow as far as it can go. A failure is a value: see `Run.ok` and `Run.error`.

        Args:
            *args: The function's arguments. Several can also be given as one dict, by name.
            deps: Whatever its steps and tools need, as `context.deps`.
            **options: As for `Flow.run`: `ask="park"`, `tags`, `run_id`, `store` and the others.
        """
        session = await launch(self, self.input_from(args, {}), {**options, "deps": deps})
        return await session.run()

    @overload
    def run_sync(
        self: Callable[[], object], *, deps: Any = None, **options: Unpack[RunOptions]
    ) -> Run[Output]: ...

    @overload
    def run_sync(
        self: Callable[[A], object], a: A, /, *, deps: Any = None, **options: Unpack[RunOptions]
    ) -> Run[Output]: ...

    @overload
    def run_sync(
        self: Callable[[A, B], object],
        a: A,
        b: B,
        /,
        *,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> Run[Output]: ...

    @overload
    def run_sync(
        self: "Callable[Concatenate[A, B, C, ...], object]",
        a: A,
        b: B,
        c: C,
        /,
        *more: Any,
        deps: Any = None,
        **options: Unpack[RunOptions],
    ) -> Run[Output]: ...

    @overload
    def run_sync(
        self, by_name: dict[str, Any], /, *, deps: Any = None, **options: Unpack[RunOptions]
    ) -> Run[Output]: ...

    def run_sync(self, *args: Any, deps: Any = None, **options: Unpack[RunOptions]) -> Run[Output]:
        """`run`, for code that is not async.

        Args:
            *args: The function's arguments.
            deps: Whatever its steps and tools need.
            **options: As for `run`.
        """
        return block_on(self.run(*args, deps=deps, **options))

    def dry_run(self, *args: Any, script: Mapping[str, Any] | str | Path | None = None) -> DryRun:
        """Run its code with no step, agent or flow, and store nothing. Answers can be made up.

        Args:
            *args: The function's arguments.
            script: The calls' answers by name, or the path of a YAML or JSON file that has them.
        """
        if args in ((), (None,)) and self.function.hints and self.input:
            args = (example(self.input),)
        launched = first_fact(self, self.input_from(args, {}), Options(tree="."))
        run = dry_run(self.walk(new_run_id(), [launched]), self.name, launched.input, script)
        return (
            replace(run, output=codec.decode(run.output, self.function.returns)) if run.ok else run
        )

    async def __call__(self, *args: Params.args, **kwargs: Params.kwargs) -> Output:
        """Call it as part of the run that the caller is in: another workflow, or a tool's.

        Args:
            *args: The function's arguments.
            **kwargs: Its keyword arguments.
        """
        if is_in_workflow():
            return await self._function(*args, **kwargs)  # type: ignore[no-any-return]
        scope = current_scope.get()
        if not (scope and scope.durable and scope.caller):
            raise Refused(f"{self.name} is a workflow: start it with `await {self.name}.run(…)`")
        async with scope.caller.turn():
            return await self._call_in_tool(self.input_from(args, kwargs), scope)

    async def _call_in_tool(self, input: Any, scope: Scope) -> Output:
        assert scope.durable is not None and scope.caller is not None
        context, own = scope.durable.context, object()
        # One tool call may call several workflows, and in another order when it is made again.
        first = zlib.crc32(f"{self.name}{result_text(input)}".encode()) + 2**32
        number = next(
            n for n in itertools.count(first) if scope.caller.claimed.setdefault(n, own) is own
        )

        async def first_of_all() -> Launched:
            return first_fact(self, input, context.config.saved)

        try:
            ending, _ = await drive_nested(
                context,
                scope.durable.visit_key,
                VisitKey.parse(scope.key).sibling(number),
                first_of_all,
                lambda facts: (self.walk(context.log.run, facts), WorkflowPerformer(context)),
            )
        except Diverged as diverged:
            raise OutcomeUnknown(str(diverged)) from None
        if (origin := ending.origin) is None:
            return codec.decode(ending.output, self.function.returns)  # type: ignore[no-any-return]
        if origin.halts:
            raise AgentError(origin.error.kind, origin.error.message)
        # Some of its steps have run, so the caller's next attempt must go on with this one.
        raise OutcomeUnknown(f"{self.name} failed ({origin.error.kind}): {origin.error.message}")

    def __repr__(self) -> str:
        return f"Workflow({self.name!r})"


class _Decorator(Protocol):
    def __call__(
        self, function: Callable[Params, Coroutine[Any, Any, Output]], /
    ) -> Workflow[Output, Params]: ...


@overload
def workflow(
    function: Callable[Params, Coroutine[Any, Any, Output]], /, *, name: str | None = None
) -> Workflow[Output, Params]: ...


@overload
def workflow(*, name: str | None = None) -> _Decorator: ...


def workflow(function: Any = None, /, *, name: str | None = None) -> Any:
    """Make an async function a durable program, which survives a crash and can wait for days.

    Args:
        function: The function. Leave it out to get a decorator.
        name: What runs and events call it. By default, the function's name.
    """
    return Workflow(function, name) if function else lambda function: Workflow(function, name)
