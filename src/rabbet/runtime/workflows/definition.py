"""`WorkflowDefinition`: a workflow's function, and the way from a stored input to a walk of it."""

from collections.abc import Callable, Sequence
from typing import Any

from rabbet.durable.journal import Fact
from rabbet.runtime.workflows import codec
from rabbet.runtime.workflows.calls import running_walk
from rabbet.runtime.workflows.functions import Function
from rabbet.runtime.workflows.replay import replay
from rabbet.runtime.workflows.walk import FunctionWalk
from rabbet.store.facts import Launched

NO_INPUT: Any = object()
"""For callers who always pass one input, such as the command line."""


class WorkflowDefinition:
    """The base of `Workflow`. A run's input is its one argument, or its arguments by name."""

    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        self._function = function
        self._read = Function(function)
        self.name = name or self._read.name
        self.made_in = function.__module__

    @property
    def function(self) -> Function:
        if self._read.returns is Any or Any in self._read.hints.values():
            self._read = Function(self._function, self._read)  # A name may be defined by now.
        return self._read

    def input_from(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The input to store. Raises `TypeError` or `ValueError` if the arguments do not fit.

        Args:
            args: The function's positional arguments, or one dict that has them by name.
            kwargs: Its keyword arguments.
        """
        function, names = self.function, list(self.function.hints)
        if len(args) == 1 and (args[0] is NO_INPUT or (args[0] is None and not names)):
            args = ()
        elif len(names) != 1 and not kwargs and _is_by_name(args, names):
            kwargs, args = args[0], ()
        data = {}
        for name, value in function.bind(args, kwargs).items():
            with function.naming(name):
                data[name] = codec.encode(value, function.hints[name])
        if len(names) == 1 and data == {names[0]: None}:
            return codec.EXPLICIT_NONE  # Plain None stands for an argument that is left out.
        return data.get(names[0]) if len(names) == 1 else data or None

    def call_on(self, input: Any) -> Any:
        """The function's coroutine. Raises `ValueError` if the input no longer fits.

        Args:
            input: What `input_from` gave.
        """
        function = self.function
        return function.call_with(function.decoded(self._arguments(input)))()

    def walk(self, run: str, facts: Sequence[Fact]) -> FunctionWalk:
        """The walk as it stands after some facts. Raises `Diverged`.

        Args:
            run: The run's id.
            facts: The workflow's facts in order, of which the first is its `Launched`.
        """
        launched = facts[0]
        assert isinstance(launched, Launched) and launched.workflow is not None

        async def main() -> Any:
            function, walk = self.function, running_walk("a workflow")
            code = getattr(self._function, "__code__", None)
            line = f"{code.co_filename}:{code.co_firstlineno}" if code else ""
            try:
                work = self.call_on(launched.input)
            except ValueError as error:
                walk.abort("schema", f"the run's input no longer fits: {error}", line)
            output = await work
            try:
                return codec.encode_plainly(output, function.returns)
            except ValueError as error:
                walk.abort("schema", f"{self.name} returned what cannot be stored: {error}", line)

        return replay(
            FunctionWalk(self._function, main, run, launched.workflow, launched.key), facts
        )

    def _arguments(self, input: Any) -> dict[str, Any]:
        parameters = list(self.function.signature.parameters.values())
        if len(parameters) != 1:
            return dict(input or {})
        is_left_out = input is None and parameters[0].default is not parameters[0].empty
        return {} if is_left_out else {parameters[0].name: input}


def _is_by_name(args: tuple[Any, ...], names: list[str]) -> bool:
    return len(args) == 1 and isinstance(args[0], dict) and args[0].keys() <= set(names)
