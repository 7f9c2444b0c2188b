"""The one agent loop: ask the model, run its calls, and go round until the turn is over.

It keeps no state but the `Turn`, and changes that only by noting facts, so a turn read back from
a journal goes on at the very call that was cut off.
"""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.definition import AgentDefinition
from rabbet.agent.facts import AttemptLost, Prompted, Replied, TurnFact
from rabbet.agent.history import Window, size
from rabbet.agent.report import Reporter
from rabbet.agent.result import AgentError, Progress, ToolCallChunk, ToolResultChunk
from rabbet.agent.turn import MAX_REFUSALS, Exchange, Turn, shown_arguments
from rabbet.durable.budget import Meter
from rabbet.durable.calls import CUT_OFF, Call, explain, perform_calls
from rabbet.durable.facts import ToolEnded
from rabbet.durable.keys import VisitKey
from rabbet.durable.scope import Scope
from rabbet.errors import StoreError
from rabbet.events import FailureKind
from rabbet.models import Call as ModelCall
from rabbet.models import (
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
from rabbet.models.model import refusal_error
from rabbet.tools import Context, SubmitTool, Tool, ToolError
from rabbet.values.numbers import load_exactly


def retry_prompt(kind: str, message: str, answer_tool: str | None) -> str:
    how = f" Answer by calling the `{answer_tool}` tool." if answer_tool else ""
    return f"Your last attempt failed ({kind}): {message}\n\nTry again.{how}"


class Loop(Struct, kw_only=True):
    agent: AgentDefinition
    model: Model
    instructions: str
    tools: dict[str, Tool]
    collector: SubmitTool | None
    window: Window
    turn: Turn
    scope: Scope
    meter: Meter
    report: Reporter

    async def run(self) -> AsyncGenerator[Progress, None]:
        turn = self.turn
        while True:
            if (exchange := turn.latest) and turn.has_open_calls:
                for call in exchange.calls:
                    yield ToolCallChunk(call.id, call.name, shown_arguments(call))
                while turn.has_open_calls:
                    await self.call_tools(exchange, batch := self._next_batch(exchange))
                    for index in batch:
                        if ended := exchange.states[index].ended:
                            call = exchange.calls[index]
                            yield ToolResultChunk(call.id, call.name, ended.result, ended.is_error)
                self.report.step()
            elif not self._is_over():
                try:
                    async with aclosing(self._ask()) as deltas:
                        async for delta in deltas:
                            yield delta
                except ModelError as error:
                    await self._retry("provider", str(error))
                    yield Reset(str(error))
            elif self.collector and not turn.accepted:
                await self._retry("schema", self._why_unanswered(self.collector.tool.name))
            else:
                return

    def _next_batch(self, exchange: Exchange) -> list[int]:
        """The next calls that may run together."""

        def may_share(index: int) -> bool:
            tool = self.tools.get(exchange.calls[index].name)
            return tool is None or not tool.exclusive

        unended = exchange.unended
        return list(itertools.takewhile(may_share, unended)) or unended[:1]

    async def call_tools(self, exchange: Exchange, batch: Sequence[int]) -> None:
        """A call whose outcome is unknown stays open, and is in doubt when the loop comes back."""
        if self.turn.is_settled:
            return await self._note(*map(exchange.ending, batch))
        calls = []
        for index in batch:
            try:
                calls.append(self._call(exchange, index))
            except ToolError as refusal:
                answers = self._is_answer(exchange.calls[index].name)
                ended = ToolEnded(self.scope.key, index, explain(refusal), True, answers=answers)
                await self._note(ended)
        try:
            return await perform_calls(calls, self.scope, self._note)
        except AgentError as error:  # A delegate has spent this run's budget.
            raise self._failure(error.kind, error.message) from None

    def _call(self, exchange: Exchange, index: int) -> Call:
        asked, scope = exchange.calls[index], self.scope
        if (tool := self.tools.get(asked.name)) is None:
            known = ", ".join(self.tools) or "none"
            if exchange.states[index].is_open:  # The tool has been removed since.
                raise ToolError(CUT_OFF)
            raise ToolError(f"There is no tool named {asked.name!r}. The tools are: {known}.")
        inside = VisitKey.parse(scope.key).in_call(len(self.turn.exchanges), index + 1)
        return Call(
            tool=tool,
            args=_arguments(asked.arguments, tool),
            state=exchange.states[index],
            key=scope.key,
            index=index,
            id=f"{scope.durable.run if scope.durable else scope.runs[0]}:{inside}",
            inside=inside,
            agent=self.agent.name,
            answers=self._is_answer(tool.name),
        )

    def _is_answer(self, tool: str) -> bool:
        return self.collector is not None and tool == self.collector.tool.name

    async def answer(self) -> tuple[Any, str]:
        """The output and the finish reason of a turn that has run to its end."""
        turn = self.turn
        assert turn.latest is not None
        if not (self.collector and turn.accepted):
            reason = "max_steps" if turn.latest.calls else turn.latest.replied.finish_reason
            return turn.text, "stop" if reason == "tool_calls" else reason
        try:
            return await submitted(self.collector, turn.accepted), "stop"
        except ToolError as refusal:
            raise self._failure("schema", str(refusal)) from None

    def _is_over(self) -> bool:
        turn = self.turn
        if turn.latest is None:
            return False
        return turn.is_settled or not turn.latest.calls or turn.steps_taken >= self.agent.max_steps

    async def _ask(self) -> AsyncGenerator[Progress, None]:
        """One step's model call, made again if it overflows and the user's hook can trim it."""
        scope, specs = self.scope, [tool.spec for tool in self.tools.values()]
        messages = await self.window.over(self.turn.messages)
        must_call, settings = self.collector is not None, self.agent.settings
        while True:
            self._check_may_ask()
            request = Request(self.instructions, messages, specs, must_call, settings)
            started, is_open, has_replied = time.time(), True, False
            try:
                async with aclosing(self.model.stream(request)) as deltas:
                    async for delta in deltas:
                        if isinstance(delta, Text):
                            is_open = True
                            if scope.durable:
                                scope.durable.show_text(scope.key, delta.text)
                            yield delta
                        elif isinstance(delta, Reply):
                            is_open, has_replied = False, True
                            await self._note_reply(delta, started)
                        else:
                            is_open = False
                            await self._note_lost(delta.reason, delta.usage, delta.failover)
                            self._check_may_ask()
                            yield delta
                if not has_replied:
                    raise ModelError(f"{self.model.name} ended its stream without a reply")
            except (asyncio.CancelledError, GeneratorExit):
                if is_open:
                    await self._note_cut_off()
                raise
            except ModelError as error:
                await self._note_lost(str(error), error.usage)
                if error.trouble != "overflow":
                    raise
                shorter = await self.window.over(self.turn.messages, overflowed=True)
                if size(shorter) >= size(messages):
                    raise
                messages = shorter
                yield Reset(str(error))
            else:
                return

    async def _note_reply(self, reply: Reply, started: float) -> None:
        if reply.finish_reason == "filtered":
            if self.collector:
                raise refusal_error(f"{reply.usage.provider}/{reply.usage.model}", reply)
            reply = replace(reply, message=replace(reply.message, calls=()))
        duration, cost = (time.time() - started) * 1000, self._charge(reply.usage)
        key, reason = self.scope.key, reply.finish_reason
        await self._note(Replied(key, reply.message, reply.usage, reason, started, duration, cost))
        if not reply.message.calls:
            self.report.step()

    async def _note_lost(self, reason: str, usage: Usage | None, failover: bool = False) -> None:
        usage = usage if usage and usage.counted else None
        cost = self._charge(usage) if usage else None
        await self._note(AttemptLost(self.scope.key, reason, failover, usage, cost))

    async def _note_cut_off(self) -> None:
        """A provider bills a request that is given up, and does not say for how much."""
        provider, _, model = self.model.name.partition("/")
        if provider != "local":
            self.meter.charge_unknown()
            usage = Usage(provider, model, counted=False)
            with suppress(StoreError):
                await self._note(
                    AttemptLost(self.scope.key, "the request was cut off", usage=usage)
                )

    def _charge(self, usage: Usage) -> float | None:
        """Count the usage. A journal keeps the price of the day; other runs price on demand."""
        if self.scope.log is None:
            self.meter.charge(usage)
            return None
        cost = cost_of(usage)
        self.meter.charge_priced(usage, cost)
        return cost

    def _check_may_ask(self) -> None:
        self.scope.check()
        if why := self.meter.exhausted():
            raise self._failure("budget", why)

    def _why_unanswered(self, tool: str) -> str:
        turn = self.turn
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
        if len(self.turn.prompts) > self.agent.retry:
            raise self._failure(kind, message)
        answer_tool = self.collector.tool.name if self.collector else None
        message = retry_prompt(kind, message, answer_tool)
        await self._note(
            Prompted(self.scope.key, self.agent.name, self.model.name, UserMessage(message))
        )

    async def _note(self, *facts: TurnFact) -> None:
        await note(self.turn, self.scope, *facts)

    def _failure(self, kind: FailureKind, message: str) -> AgentError:
        return AgentError(kind, message, self.scope.runs[-1], self.turn, self.meter)


async def submitted(collector: SubmitTool, accepted: ModelCall) -> Any:
    """The typed answer. If an earlier process accepted it, it is made again from the call."""
    if (submission := collector.take()) is None:
        args = _arguments(accepted.arguments, collector.tool)
        await collector.tool.call(args, Context(None, "", ""))
        submission = collector.take()
    assert submission is not None
    return submission.value


async def note(turn: Turn, scope: Scope, *facts: TurnFact) -> None:
    """The one way that a turn changes: the facts are applied to it, and written to its log."""
    for fact in facts:
        turn.apply(fact)
    if scope.log:
        await scope.log.write(facts)


def _arguments(text: str, tool: Tool) -> dict[str, Any]:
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
