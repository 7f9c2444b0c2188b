"""The one agent loop: ask the model, run its calls, and go round until the turn is over.

It keeps no state but the `Turn`, and changes that only by noting facts, so a turn read back from
a journal goes on at the very call that was cut off.
"""

import itertools
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from msgspec import Struct

from rabbet.agent.asking import Asker
from rabbet.agent.checks import check_output
from rabbet.agent.facts import Prompted
from rabbet.agent.handoffs import Transfer
from rabbet.agent.listener import Listener
from rabbet.agent.middleware import TryAgain
from rabbet.agent.report import Reporter
from rabbet.agent.result import AgentError, Progress, ToolCallChunk, ToolResultChunk
from rabbet.agent.role import Role
from rabbet.agent.running import RunningTurn
from rabbet.agent.turn import MAX_REFUSALS, Exchange, shown_arguments
from rabbet.agent.wrapped_model import own_reply
from rabbet.agent.wrapped_tools import WrappedTools
from rabbet.durable.call_results import explain
from rabbet.durable.calls import CUT_OFF, Call, perform_calls
from rabbet.durable.facts import ToolEnded
from rabbet.durable.keys import VisitKey
from rabbet.durable.wrapped_calls import perform_wrapped
from rabbet.events import FailureKind
from rabbet.models import ModelError, Reset, Text, UserMessage
from rabbet.tools import ToolError
from rabbet.tools.submit import read_arguments

_NO_OUTPUT: Any = object()


def retry_prompt(kind: str, message: str, answer_tool: str | None) -> str:
    how = f" Answer by calling the `{answer_tool}` tool." if answer_tool else ""
    return f"Your last attempt failed ({kind}): {message}\n\nTry again.{how}"


class Loop(Struct, kw_only=True):
    """One agent's part of a turn: all of it, or up to a hand-off."""

    role: Role
    run: RunningTurn
    report: Reporter
    partial: bool = False
    listener: Listener | None = None
    """Set if the turn's reader wants to hear from inside its tool calls."""
    output: Any = _NO_OUTPUT

    async def go(self) -> AsyncGenerator[Progress, None]:
        role, turn, asker = self.role, self.run.turn, Asker(self.role, self.run, self.partial)
        while True:
            exchange = turn.latest
            if exchange and turn.has_open_calls:
                async with aclosing(self._finish_calls(exchange)) as chunks:
                    async for chunk in chunks:
                        yield chunk
                self.report.step()
            elif exchange and exchange.ends_turn is not None:
                reply = own_reply(exchange.ends_turn, role.collector)
                if reply.message.text and (shown := asker.show(Text(reply.message.text))):
                    yield shown
                await asker.note_reply(reply, time.time())
            elif self.has_handed_off:
                return
            elif not self._is_over():
                try:
                    async with aclosing(asker.ask()) as chunks:
                        async for chunk in chunks:
                            yield chunk
                    if not turn.has_open_calls:
                        self.report.step()
                except (ModelError, TryAgain) as error:
                    await self._try_again("provider", error)
                    yield Reset(str(error))
            elif role.collector and not turn.accepted:
                await self._try_again("schema", self._why_unanswered(role.collector.tool.name))
            elif role.agent._must_call_tool and self._has_answered_without_tools():
                why = f"{role.agent.name} must call one of its tools before it answers, and did not"
                await self._try_again("no-tool", why)
            else:
                for chunk in await self._conclude():
                    yield chunk
                if self.output is not _NO_OUTPUT:
                    return

    @property
    def has_handed_off(self) -> bool:
        latest = self.run.turn.latest
        if not (self.role.agent.handoffs and latest):
            return False
        calls = zip(latest.calls, latest.states, strict=True)
        done = (call.name for call, state in calls if state.ended and not state.ended.is_error)
        return any(isinstance(self.role.tools.get(name), Transfer) for name in done)

    @property
    def finish_reason(self) -> str:
        turn = self.run.turn
        assert turn.latest is not None
        if turn.accepted:
            return "stop"
        reason = "max_steps" if turn.latest.calls else turn.latest.replied.finish_reason
        return "stop" if reason == "tool_calls" else reason

    def _is_over(self) -> bool:
        turn = self.run.turn
        if turn.latest is None:
            return False
        is_at_limit = turn.steps_taken >= self.role.agent.max_steps
        return turn.is_settled or not turn.latest.calls or is_at_limit

    def _has_answered_without_tools(self) -> bool:
        """To answer or to hand off is not to use a tool. A reply that was cut is no answer."""
        tools = {
            name
            for name, tool in self.role.tools.items()
            if not (self._is_answer(name) or isinstance(tool, Transfer))
        }
        return self.finish_reason == "stop" and not self.run.turn.has_called(tools)

    async def _finish_calls(self, exchange: Exchange) -> AsyncGenerator[Progress, None]:
        def is_shown(name: str) -> bool:
            return not (self.role.holds_stream and self._is_answer(name))

        for call in exchange.calls:
            if is_shown(call.name):
                yield ToolCallChunk(call.id, call.name, shown_arguments(call))
        while self.run.turn.has_open_calls:
            calling = self.call_tools(exchange, batch := self._next_batch(exchange))
            if self.listener:
                async with aclosing(self.listener.during(calling)) as chunks:
                    async for chunk in chunks:
                        yield chunk
            else:
                await calling
            for index in batch:
                call, ended = exchange.calls[index], exchange.states[index].ended
                if ended and is_shown(call.name):
                    yield ToolResultChunk(call.id, call.name, ended.result, ended.is_error)

    def _next_batch(self, exchange: Exchange) -> list[int]:
        """The next calls that may run together. Hand-offs come last, when this agent is done."""
        tools = {
            index: self.role.tools.get(exchange.calls[index].name) for index in exchange.unended
        }
        order = sorted(tools, key=lambda index: isinstance(tools[index], Transfer))
        sharing = itertools.takewhile(lambda at: not ((t := tools[at]) and t.exclusive), order)
        return list(sharing) or order[:1]

    async def call_tools(self, exchange: Exchange, batch: Sequence[int]) -> None:
        """A call whose outcome is unknown stays open, and is in doubt when the loop comes back."""
        role, run = self.role, self.run
        if run.turn.is_settled or exchange.ends_turn is not None:
            return await run.note(*map(exchange.ending, batch))
        calls = []
        for index in batch:
            try:
                calls.append(self._call(exchange, index))
            except ToolError as refusal:
                answers = self._is_answer(exchange.calls[index].name)
                ended = ToolEnded(run.scope.key, index, explain(refusal), True, answers=answers)
                await run.note(ended)
        try:
            if role.tool_wrappers and calls and not calls[0].answers:
                wrap = WrappedTools(role.tool_wrappers, role.collector, run)
                return await perform_wrapped(calls, run.scope, run.note, wrap)
            return await perform_calls(calls, run.scope, run.note)
        except AgentError as error:  # A delegate has spent this run's budget.
            raise run.failure(error.kind, error.message) from None

    def _call(self, exchange: Exchange, index: int) -> Call:
        role, scope = self.role, self.run.scope
        asked, state = exchange.calls[index], exchange.states[index]
        hidden = exchange.replied.hidden_tools
        if (tool := role.tools.get(asked.name)) is None or asked.name in hidden:
            known = ", ".join(name for name in role.tools if name not in hidden) or "none"
            if state.is_open:  # The tool has been removed since.
                raise ToolError(CUT_OFF)
            raise ToolError(f"There is no tool named {asked.name!r}. The tools are: {known}.")
        is_transfer = isinstance(tool, Transfer)
        if is_transfer and self.has_handed_off:
            raise ToolError("Not done: an earlier call has handed the conversation over.")
        if is_transfer and not role.may_hand_off:
            why = f"the turn was handed off {role.route[0].max_handoffs} times, the most allowed"
            raise self.run.failure(
                "too-many", f"{why}: say who handles what, or raise max_handoffs"
            )
        args = {} if is_transfer else read_arguments(asked.arguments, tool)
        inside = VisitKey.parse(scope.key).in_call(len(self.run.turn.exchanges), index + 1)
        return Call(
            tool=tool,
            args=args if state.proposed is None else state.proposed,
            state=state,
            key=scope.key,
            index=index,
            id=f"{scope.durable.run if scope.durable else scope.runs[0]}:{inside}",
            shown_id=asked.id,
            inside=inside,
            agent=role.agent.name,
            answers=self._is_answer(tool.name),
        )

    def _is_answer(self, tool: str) -> bool:
        return self.role.collector is not None and tool == self.role.collector.tool.name

    async def _conclude(self) -> list[Progress]:
        """Set `output`, unless a check sends it back. Gives what the turn's reader is to see."""
        role, run, turn = self.role, self.run, self.run.turn
        output: Any = turn.text
        if role.collector and turn.accepted:
            try:
                output = await role.collector.answer(turn.accepted.arguments)
            except ToolError as refusal:
                raise run.failure("schema", refusal) from None
        if not role.output_checks or turn.checked:
            self.output = output
            return []
        shown = "" if role.holds_stream else turn.text
        try:
            self.output = await check_output(role.output_checks, output, role.collector, run)
        except TryAgain as refusal:
            await self._try_again("schema", refusal)
            return [] if role.holds_stream else [Reset(str(refusal))]
        if role.collector or turn.text == shown:
            return []
        reset = [Reset("a check changed the reply")] if shown else []
        return [*reset, Text(turn.text)]

    def _why_unanswered(self, tool: str) -> str:
        turn = self.run.turn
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

    async def _try_again(self, kind: FailureKind, why: str | Exception) -> None:
        """Tell the model what went wrong, or fail. A `TryAgain` uses none of `retry`."""
        role, run, is_sent_back = self.role, self.run, isinstance(why, TryAgain)
        if is_sent_back and run.turn.sent_back + 1 >= MAX_REFUSALS:
            raise run.failure("schema", f"a check refused {MAX_REFUSALS} answers. The last: {why}")
        if not is_sent_back and run.turn.attempts > role.agent.retry:
            raise run.failure(kind, why)
        answer_tool = role.collector.tool.name if role.collector else None
        told = UserMessage(retry_prompt("refused" if is_sent_back else kind, str(why), answer_tool))
        name, model = role.agent.name, role.model.name
        await run.note(Prompted(run.scope.key, name, model, told, sent_back=is_sent_back))
