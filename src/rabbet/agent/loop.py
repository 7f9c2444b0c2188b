"""The one agent loop: ask the model, run its calls, and go round until the turn is over.

It keeps no state but the `Turn`, and changes that only by noting facts, so a turn read back from
a journal goes on at the very call that was cut off.
"""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from rabbet.agent.calls import Calls
from rabbet.agent.facts import AttemptLost, Prompted, Replied, TurnFact
from rabbet.agent.history import Window, size
from rabbet.agent.report import Reporter
from rabbet.agent.result import AgentError, Progress, ToolCallChunk, ToolResultChunk
from rabbet.agent.turn import MAX_REFUSALS, Turn, shown_arguments
from rabbet.durable.budget import Meter
from rabbet.durable.scope import Scope
from rabbet.events import FailureKind
from rabbet.models import (
    Message,
    Model,
    ModelError,
    Reply,
    Request,
    Reset,
    Text,
    Usage,
    UserMessage,
    cost_of,
)
from rabbet.tools import Context, SubmitTool, Tool, ToolError
from rabbet.values import load_json

if TYPE_CHECKING:
    from rabbet.agent.agent import Agent


def retry_prompt(kind: str, message: str, answer_tool: str | None) -> str:
    how = f" Answer by calling the `{answer_tool}` tool." if answer_tool else ""
    return f"Your last attempt failed ({kind}): {message}\n\nTry again.{how}"


class Loop:
    def __init__(
        self,
        agent: Agent[Any],
        *,
        model: Model,
        instructions: str,
        tools: dict[str, Tool],
        collector: SubmitTool | None,
        earlier: Sequence[Message],
        turn: Turn,
        scope: Scope,
        meter: Meter,
        report: Reporter,
    ) -> None:
        self._agent = agent
        self._model = model
        self._instructions = instructions
        self._tools = tools
        self._specs = [tool.spec for tool in tools.values()]
        self._collector = collector
        self._window = Window(earlier, agent.trim)
        self._turn = turn
        self._scope = scope
        self._meter = meter
        self._report = report

    async def run(self, message: UserMessage) -> AsyncGenerator[Progress, None]:
        turn, agent = self._turn, self._agent
        calls = Calls(agent.name, self._tools, self._collector, turn, self._scope, self._note)
        if not turn.prompts:
            await self._prompt(message)
        while True:
            if (exchange := turn.latest) and turn.has_open_calls:
                for call in exchange.calls:
                    yield ToolCallChunk(call.id, call.name, shown_arguments(call))
                while turn.has_open_calls:
                    try:
                        batch = await calls.run_next(exchange)
                    except AgentError as error:  # A delegate has spent this run's budget.
                        raise self._failure(error.kind, error.message) from None
                    for index in batch:
                        call, ended = exchange.calls[index], exchange.ended[index]
                        yield ToolResultChunk(call.id, call.name, ended.result, ended.is_error)
                self._report.step()
            elif not self._is_over():
                try:
                    async with aclosing(self._ask()) as deltas:
                        async for delta in deltas:
                            yield delta
                except ModelError as error:
                    await self._retry("provider", str(error))
                    yield Reset(str(error))
            elif self._collector and not turn.accepted:
                await self._retry("schema", self._why_unanswered(self._collector.tool.name))
            else:
                return

    async def answer(self) -> tuple[Any, str]:
        """The output and the finish reason of a turn that has run to its end."""
        turn = self._turn
        assert turn.latest is not None
        if not (self._collector and turn.accepted):
            reason = "max_steps" if turn.latest.calls else turn.latest.replied.finish_reason
            return turn.text, "stop" if reason == "tool_calls" else reason
        if (submitted := self._collector.take()) is None:
            # It was accepted in an earlier process, so the value is made again from the call.
            try:
                context = Context(None, self._scope.runs[-1], "")
                await self._collector.tool.call(load_json(turn.accepted.arguments), context)
            except ToolError as refusal:
                raise self._failure("schema", str(refusal)) from None
            submitted = self._collector.take()
        assert submitted is not None
        return submitted.value, "stop"

    def _is_over(self) -> bool:
        turn = self._turn
        if turn.latest is None:
            return False
        return turn.is_settled or not turn.latest.calls or turn.steps_taken >= self._agent.max_steps

    async def _ask(self) -> AsyncGenerator[Progress, None]:
        """One step's model call, made again if it overflows and the user's hook can trim it."""
        messages = await self._window.over(self._turn.messages)
        must_call, settings = self._collector is not None, self._agent.settings
        while True:
            self._check_budget()
            request = Request(self._instructions, messages, self._specs, must_call, settings)
            started, reply = time.time(), None
            try:
                async with aclosing(self._model.stream(request)) as deltas:
                    async for delta in deltas:
                        if type(delta) is Text:
                            yield delta
                        elif isinstance(delta, Reply):
                            reply = delta
                        elif not isinstance(delta, Text):
                            await self._lose(delta.reason, delta.usage, failover=delta.failover)
                            self._check_budget()
                            yield delta
            except ModelError as error:
                await self._lose(str(error), error.usage)
                if error.trouble != "overflow":
                    raise
                shorter = await self._window.over(self._turn.messages, overflowed=True)
                if size(shorter) >= size(messages):
                    raise
                messages = shorter
                yield Reset(str(error))
            else:
                await self._hear(reply, started)
                return

    async def _hear(self, reply: Reply | None, started: float) -> None:
        if reply is None:
            raise ModelError(f"{self._model.name} ended its stream without a reply")
        duration, cost = (time.time() - started) * 1000, self._charge(reply.usage)
        key, reason = self._scope.key, reply.finish_reason
        await self._note(Replied(key, reply.message, reply.usage, reason, started, duration, cost))
        if not reply.message.calls:
            self._report.step()

    async def _lose(self, reason: str, usage: Usage | None, *, failover: bool = False) -> None:
        usage = usage if usage and usage.counted else None
        cost = self._charge(usage) if usage else None
        await self._note(AttemptLost(self._scope.key, reason, failover, usage, cost))

    def _charge(self, usage: Usage) -> float | None:
        """Count the usage. A journal keeps the price of the day; other runs price on demand."""
        self._meter.charge(usage)
        return cost_of(usage) if self._scope.log else None

    def _check_budget(self) -> None:
        if why := self._meter.exhausted():
            raise self._failure("budget", why)

    def _why_unanswered(self, tool: str) -> str:
        turn = self._turn
        assert turn.latest is not None
        if turn.is_settled:
            why = f"`{tool}` was refused {MAX_REFUSALS} times"
        elif turn.latest.calls:
            why = f"no `{tool}` call was accepted in {turn.steps_taken} steps, the most allowed"
        elif turn.latest.replied.finish_reason == "length":
            why = f"the reply reached the output limit with no accepted `{tool}` call"
        else:
            why = f"the turn ended in text, with no accepted `{tool}` call"
        return f"{why}. The last refusal: {turn.refusals[-1]}" if turn.refusals else why

    async def _retry(self, kind: FailureKind, message: str) -> None:
        if len(self._turn.prompts) > self._agent.retry:
            raise self._failure(kind, message)
        answer_tool = self._collector.tool.name if self._collector else None
        await self._prompt(UserMessage(retry_prompt(kind, message, answer_tool)))

    async def _prompt(self, message: UserMessage) -> None:
        key, name = self._scope.key, self._agent.name
        await self._note(Prompted(key, name, self._model.name, message))

    async def _note(self, *facts: TurnFact) -> None:
        for fact in facts:
            self._turn.apply(fact)
        if self._scope.log:
            await self._scope.log.write(facts)

    def _failure(self, kind: FailureKind, message: str) -> AgentError:
        return AgentError(kind, message, self._scope.runs[-1], self._turn, self._meter)
