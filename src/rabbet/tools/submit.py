"""The `submit` tool: a typed answer is a call that matches its type, never a reading of prose."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from rabbet.models.model import ToolSpec
from rabbet.tools.tool import Context, Tool, ToolError
from rabbet.values import Mismatch, Shape, as_json, shape_of

SUBMIT_TOOL = "submit"

_DESCRIPTION = (
    "Give your final answer. This call is the answer: text beside it is not read. "
    "An accepted call ends your turn; if it is refused, correct it and call again."
)
_WRAPPER = "value"

Check = Callable[[Any], str | None]


class Submission(Struct, frozen=True):
    """The value that was accepted, or why the last call was refused."""

    ok: bool
    value: Any = None
    message: str = ""


class SubmitTool:
    """A tool, and what has been submitted through it since the last `take()`."""

    def __init__(self, spec: ToolSpec, shape: Shape, check: Check | None) -> None:
        self._submitted: Submission | None = None
        self._shape = shape
        self._check = check
        self.tool = _Submit(spec, self._receive)

    def take(self) -> Submission | None:
        """The last value accepted, else the last refusal, else None; and forget them."""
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
    """A collector for values of a flow type, a written schema or a Python type.

    `check` is given each value that matches, and may return a reason to refuse it all the same.
    """
    return SubmitTool(*_published(shape_of(type), name, description), check)


@lru_cache(1024)
def _published(shape: Shape, name: str, description: str) -> tuple[ToolSpec, Shape]:
    """One spec for each type, since a wire keeps its encoding of a tool on the spec."""
    arguments = shape if _is_object(shape) else shape.under(_WRAPPER)
    return ToolSpec(name, description, arguments.schema), arguments


def submission(value: Any, type: Any) -> Any:
    """The arguments of the call that submits `value`."""
    data = as_json(value)
    return data if _is_object(shape_of(type)) else {_WRAPPER: data}


def _is_object(shape: Shape) -> bool:
    return shape.schema.get("type") == "object"
