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
    """

    def __init__(self, spec: ToolSpec, shape: Shape, check: Check | None) -> None:
        self._submitted: Submission | None = None
        self._shape = shape
        self._check = check
        self.tool = _Submit(spec, self._receive)

    def take(self) -> Submission | None:
        """Return and forget the last accepted value, or else the last refusal, or else None."""
        submitted, self._submitted = self._submitted, None
        return submitted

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
    return SubmitTool(*_spec_and_shape(shape_of(type), name, description), check)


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


def _is_object(shape: Shape) -> bool:
    return shape.schema.get("type") == "object"
