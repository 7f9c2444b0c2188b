"""The `submit` tool, through which a model gives a typed answer.

An answer is always a tool call whose arguments match the type. JSON in the model's text is ignored.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from rabbet.models.model import ToolSpec
from rabbet.tools.tool import Context, Tool, ToolError
from rabbet.values import Mismatch, Shape, as_json, shape_of
from rabbet.values.numbers import load_exactly
from rabbet.values.tags import with_tags

SUBMIT_TOOL = "submit"

_DESCRIPTION = (
    "Give your final answer. This call is the answer: text beside it is not read. "
    "An accepted call ends your turn; if it is refused, correct it and call again."
)
_WRAPPER = "value"

Check = Callable[[Any], str | None]


class Submission(Struct, frozen=True):
    """The outcome of a call of `submit`.

    Attributes:
        ok: Whether the value was accepted.
        value: The accepted value, as an instance of the answer's type.
        message: Why the value was refused, if it was.
    """

    ok: bool
    value: Any = None
    message: str = ""


class SubmitTool:
    """Holds a `submit` tool, in `.tool`, and collects what is submitted through it.

    Make one with `submit_tool`.

    Args:
        spec: The name, description and schema that the model is shown.
        shape: Validates a call's arguments and makes the answer from them.
        check: Is given each valid answer, and may return a reason to refuse it.
        type: The answer's type.
    """

    def __init__(self, spec: ToolSpec, shape: Shape, check: Check | None, type: Any = None) -> None:
        self.type = type
        self._submitted: Submission | None = None
        self._shape = shape
        self._check = check
        self.tool = _Submit(spec, self._receive)

    def take(self) -> Submission | None:
        """Return and forget the last accepted value, or else the last refusal, or else None."""
        submitted, self._submitted = self._submitted, None
        return submitted

    async def answer(self, arguments: str, *, is_new: bool = False) -> Any:
        """The answer that a call gives. It is made again if another process accepted the call.

        Args:
            arguments: The call's arguments, as JSON.
            is_new: Whether they are other than those that were last accepted.
        """
        if (submitted := self.take()) is None or is_new:
            self._receive(read_arguments(arguments, self.tool))
            submitted = self.take()
        assert submitted is not None
        return submitted.value

    def unwrapped(self, args: dict[str, Any]) -> Any:
        """The answer in a call's arguments, as JSON data that has not been checked.

        Args:
            args: The arguments, which may be incomplete.
        """
        return args if _is_object(shape_of(self.type)) else args.get(_WRAPPER)

    def _receive(self, args: dict[str, Any]) -> None:
        try:
            value = self._shape.accept(args)
            if self._check and (problem := self._check(value)):
                raise Mismatch(problem)
        except Mismatch as refusal:
            if self._submitted is None or not self._submitted.ok:
                self._submitted = Submission(ok=False, message=str(refusal))
            raise ToolError(str(refusal)) from None
        self._submitted = Submission(ok=True, value=value)


class _Submit(Tool):
    idempotent = True
    exclusive = True

    def __init__(self, spec: ToolSpec, receive: Callable[[dict[str, Any]], None]) -> None:
        self.spec = spec
        self._receive = receive

    async def call(self, args: dict[str, Any], context: Context[Any] | None = None) -> str:
        self._receive(args)
        return "Accepted."


def submit_tool(
    type: Any,
    *,
    name: str = SUBMIT_TOOL,
    description: str = _DESCRIPTION,
    check: Check | None = None,
) -> SubmitTool:
    """Make a `submit` tool for answers of one type.

    Args:
        type: A flow type, a type in the notation of flow files, or a Python type.
        name: What the model calls the tool.
        description: What the model is told about the tool.
        check: Is given each value that matches the type, and may return a reason to refuse it.
    """
    return SubmitTool(*_spec_and_shape(shape_of(type), name, description), check, type)


@lru_cache(1024)
def _spec_and_shape(shape: Shape, name: str, description: str) -> tuple[ToolSpec, Shape]:
    """This is cached because a spec holds its own encoded JSON, which later runs can reuse."""
    arguments = shape if _is_object(shape) else shape.under(_WRAPPER)
    return ToolSpec(name, description, arguments.schema), arguments


def submission(value: Any, type: Any) -> Any:
    """The arguments with which a model would call `submit` to give this answer.

    Args:
        value: The answer.
        type: The answer's type, in any form that `submit_tool` takes.
    """
    data = with_tags(as_json(value), value, shape_of(type).schema)
    return data if _is_object(shape_of(type)) else {_WRAPPER: data}


def read_arguments(text: str, tool: Tool) -> dict[str, Any]:
    """The arguments of a model's call as data. Raises `ToolError` if they are no JSON object."""
    try:
        args = load_exactly(text, tool.spec.parameters)
    except ValueError as error:
        raise ToolError(
            f"The arguments are not valid JSON, or were cut short: {error}. "
            "Call again with one whole JSON object."
        ) from None
    if not isinstance(args, dict):
        raise ToolError(f"The arguments must be a JSON object, and these are not: {text:.200}")
    return args


def _is_object(shape: Shape) -> bool:
    return shape.schema.get("type") == "object"
