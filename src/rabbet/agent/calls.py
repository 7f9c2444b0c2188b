"""Running the tool calls of one reply. Whatever goes wrong in a call goes back to the model."""

import asyncio
import itertools
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rabbet.agent.facts import Decided, ToolEnded, ToolStarted, TurnFact
from rabbet.agent.result import AgentError
from rabbet.agent.turn import Exchange, Turn, result_text
from rabbet.durable.approvals import PendingCall, Suspended, call_back
from rabbet.durable.scope import Scope, current_scope
from rabbet.errors import StoreError
from rabbet.models import redact
from rabbet.tools import Context, SubmitTool, Tool, ToolError
from rabbet.values import as_json, load_json

CUT_OFF = "The call was cut off by a crash and was not repeated. It may have taken effect."
NO_APPROVER = "Nobody is there to approve it."

_as_path = lru_cache(maxsize=1)(Path)  # Making one costs as much as the rest of a tool call.


def explain(error: BaseException) -> str:
    """An exception in words that are safe to show and to store."""
    text = str(error)
    if not isinstance(error, ToolError | AgentError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return redact(text.encode(errors="replace").decode())


def storable(tool: str, returned: Any) -> Any:
    try:
        value = as_json(returned)
    except ValueError as error:
        raise ToolError(f"{tool} returned something that cannot be serialised: {error}") from None
    text = result_text(value)
    redacted = redact(text)
    if redacted == text:
        return value
    return redacted if isinstance(value, str) else load_json(redacted)


def halts(error: BaseException, scope: Scope) -> bool:
    """Whether an error from inside a tool ends the caller's turn too, leaving the call open."""
    if isinstance(error, AgentError) and error.kind == "budget":
        return bool(scope.meter and scope.meter.exhausted())
    if isinstance(error, asyncio.CancelledError):  # It may come from a task that the tool awaited.
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return isinstance(error, Suspended | StoreError | KeyboardInterrupt | GeneratorExit)


class Calls:
    def __init__(
        self,
        agent: str,
        tools: Mapping[str, Tool],
        collector: SubmitTool | None,
        turn: Turn,
        scope: Scope,
        note: Callable[..., Awaitable[None]],
    ) -> None:
        self._agent = agent
        self._tools = tools
        self._collector = collector
        self._turn = turn
        self._scope = scope
        self._note = note

    async def run_next(self, exchange: Exchange) -> list[int]:
        """End the next calls that may run together, and say which they were."""
        waiting = [index for index in range(len(exchange.calls)) if index not in exchange.ended]
        if self._turn.is_settled:
            await self._note(*map(exchange.ending, waiting))
            return waiting
        together = list(itertools.takewhile(lambda i: not self._alone(exchange, i), waiting))
        batch = together or waiting[:1]

        # People are asked first and in order, so that nothing is half done while they think.
        admitted: dict[int, dict[str, Any]] = {}
        refused: list[TurnFact] = []
        for index in batch:
            try:
                admitted[index] = await self._admit(exchange, index)
            except ToolError as refusal:
                refused.append(self._ended(exchange, index, explain(refusal), is_error=True))
        starts = (ToolStarted(self._scope.key, index, time.time()) for index in admitted)
        await self._note(*refused, *starts)
        await _all_finish([self._run(exchange, index, args) for index, args in admitted.items()])
        return batch

    def _alone(self, exchange: Exchange, index: int) -> bool:
        tool = self._tools.get(exchange.calls[index].name)
        return tool is not None and tool.exclusive

    def _place(self, index: int) -> str:
        return f"{self._scope.key}>{len(self._turn.exchanges)}.{index + 1}"

    def _idempotency_key(self, index: int) -> str:
        return f"{self._scope.runs[0]}:{self._place(index)}"

    async def _admit(self, exchange: Exchange, index: int) -> dict[str, Any]:
        """The call's arguments, once it is clear that it may run."""
        call = exchange.calls[index]
        tool = self._tools.get(call.name)
        if tool is None:
            known = ", ".join(self._tools) or "none"
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {known}.")
        args = _arguments(call.arguments)
        in_doubt = index in exchange.started and not tool.idempotent
        if not (tool.needs_approval or in_doubt):
            return args

        pending = PendingCall(tool.name, args, self._agent, self._idempotency_key(index))
        log = self._scope.log
        if in_doubt and not (log and await log.may_repeat(pending, len(exchange.started[index]))):
            raise ToolError(CUT_OFF)
        if tool.needs_approval and index not in exchange.decided:
            tool.check(args)
            await self._note(Decided(self._scope.key, index, *await approval(pending, self._scope)))
        if tool.needs_approval and not (decided := exchange.decided[index]).approved:
            raise ToolError(f"{tool.name} was not approved and did not run. {decided.reason}")
        return args

    async def _run(self, exchange: Exchange, index: int, args: dict[str, Any]) -> None:
        tool, scope = self._tools[exchange.calls[index].name], self._scope
        tree = scope.tree or _as_path(os.getcwd())  # noqa: PTH109
        context = Context(scope.deps, scope.runs[-1], self._idempotency_key(index), tree)
        started, is_error = time.time(), False
        outer = current_scope.set(replace(scope, key=self._place(index), started=itertools.count()))
        try:
            result = storable(tool.name, await tool.call(args, context))
        except BaseException as error:
            if halts(error, scope):
                raise
            result, is_error = explain(error), True
        finally:
            current_scope.reset(outer)
        await self._note(self._ended(exchange, index, result, is_error, started))

    def _ended(
        self, exchange: Exchange, index: int, result: Any, is_error: bool, started: float = 0.0
    ) -> ToolEnded:
        tool = self._tools.get(exchange.calls[index].name)
        return ToolEnded(
            self._scope.key,
            index,
            result,
            is_error,
            needs_approval=tool is not None and tool.needs_approval,
            started=started,
            duration=(time.time() - started) * 1000 if started else 0.0,
            answers=self._collector is not None and tool is self._collector.tool,
        )


async def approval(call: PendingCall, scope: Scope) -> tuple[bool, str]:
    """Whether the call may run, and if not, why."""
    if scope.approver is None:
        return False, NO_APPROVER
    try:
        answer = await call_back(scope.approver, call)
    except Exception as error:
        if halts(error, scope):
            raise
        return False, f"The approver failed: {explain(error)}"
    if answer is True:
        return True, ""
    return False, answer if isinstance(answer, str) and answer else "The user said no."


def _arguments(text: str) -> dict[str, Any]:
    try:
        args = load_json(text)
    except ValueError as error:
        raise ToolError(
            f"The arguments are not valid JSON, or were cut short: {error}. "
            "Call again with one whole JSON object."
        ) from None
    if not isinstance(args, dict):
        raise ToolError(f"The arguments must be a JSON object, and these are not: {text:.200}")
    return args


async def _all_finish(calls: Sequence[Awaitable[None]]) -> None:
    """Let every call end before one's error is raised, so that none is left in doubt."""
    if len(calls) == 1:
        return await calls[0]
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if outcome is not None:
            raise outcome
    return None
