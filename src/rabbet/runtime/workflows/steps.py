"""Performing a step: the function becomes a tool, and is called as every tool is."""

import copy
import dataclasses
import inspect
from typing import Any

from msgspec.structs import replace

from rabbet.durable.calls import CountedAsFailed, TimedOut, call_alone, not_approved
from rabbet.durable.scope import Scope
from rabbet.durable.walk import Failed, Ok
from rabbet.runtime.workflows import codec
from rabbet.runtime.workflows.exceptions import NotApproved, describe
from rabbet.runtime.workflows.visits import StepRequest
from rabbet.tools import Context, OutcomeUnknown, Tool, ToolError, as_tool
from rabbet.tools.decorator import held_tools, wrapped_tool
from rabbet.tools.function import in_unapproved_step
from rabbet.tools.threads import off_loop


class BadResult(OutcomeUnknown):
    """The step ran, and its result cannot be stored. A resume asks what to do about it."""


class StepTool(Tool):
    def __init__(self, request: StepRequest) -> None:
        self._request = request
        self._function = function = request.function.function
        options = wrapped_tool(function)
        self.idempotent = bool(options and options.idempotent)
        self.timeout = options.timeout if options else None
        held = (each.needs_approval for each in held_tools(function) if each is not options)
        self.needs_approval = any(held) or (options.needs_approval if options else False)

    @property
    def name(self) -> str:
        return self._request.name

    def check(self, args: dict[str, Any]) -> None:
        self._arguments(args)

    async def requires_approval(self, args: dict[str, Any], context: Context[Any]) -> bool:
        if not callable(self.needs_approval):
            return bool(self.needs_approval)
        try:
            return await as_tool(self._function).requires_approval(args, context)
        except ToolError:  # The predicate cannot be shown these arguments, so a person is.
            return True

    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        request = self._request
        if request.idempotency_key:
            context = dataclasses.replace(context, idempotency_key=request.idempotency_key)
        call = request.function.call_with(self._arguments(args), context)
        for variable, value in request.variables.items():  # This task is the call's own.
            variable.set(value)
        in_unapproved_step.set(not self.needs_approval)
        is_async = inspect.iscoroutinefunction(self._function)
        result = call() if is_async else await off_loop(call)
        if inspect.isawaitable(result):
            result = await result
        try:
            return codec.encode(result, request.function.returns)
        except ValueError as error:
            raise BadResult(
                f"{request.line}: {request.name} returned what cannot be stored: {error}. Return "
                "plain data that fits its annotation"
            ) from None

    def _arguments(self, args: dict[str, Any]) -> dict[str, Any]:
        if args == self._request.args:
            return copy.deepcopy(self._request.arguments)  # Each attempt gets them afresh.
        try:
            return self._request.function.decoded(args)  # An approver has changed them.
        except ValueError as error:
            raise ToolError(f"Bad arguments for {self.name}: {error}") from None


async def perform_step(request: StepRequest, scope: Scope) -> Ok | Failed:
    tool = StepTool(request)
    call = await call_alone(tool, request.args, request.continues, scope, tool.timeout, describe)
    decided, ended = call.state.decided, call.state.ended
    if decided and not decided.approved:
        return _raising(NotApproved(not_approved(tool.name, decided.reason)), final=True)
    if ended and not ended.is_error:
        return Ok(ended.result)
    if ended:
        failed = Failed("raised", ended.result["summary"], data={"raised": ended.result})
    else:
        assert call.unknown is not None
        failed = _unfinished(tool, call.unknown)
    return replace(failed, data=failed.data | {"key": request.idempotency_key or call.id})


def _unfinished(tool: Tool, unknown: OutcomeUnknown) -> Failed:
    if isinstance(unknown, BadResult):
        return Failed("schema", str(unknown), unfinished=True, data={"is_fatal": True})
    if isinstance(unknown, TimedOut):
        return Failed("timeout", str(unknown), unfinished=True)
    if isinstance(unknown, CountedAsFailed):
        return _raising(OutcomeUnknown(f"{tool.name}: {unknown}"), final=True, unfinished=True)
    return _raising(unknown, unfinished=True)


def _raising(error: Exception, *, final: bool = False, unfinished: bool = False) -> Failed:
    raised = describe(error)
    return Failed("raised", raised["summary"], final, unfinished, {"raised": raised})
