"""One step's request to the model: what it is sent, what readers see, and what is journalled."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.facts import AttemptLost, Replied
from rabbet.agent.history import size
from rabbet.agent.partial import PartialAnswer
from rabbet.agent.result import PartialChunk, Progress
from rabbet.agent.role import Role
from rabbet.agent.running import RunningTurn
from rabbet.agent.wrapped_model import WrappedModel
from rabbet.errors import StoreError
from rabbet.models import Message, ModelError, Reply, Request, Reset, Text, Usage
from rabbet.models.model import Arguments, Reasoning, refusal_error


class Asker(Struct):
    role: Role
    run: RunningTurn
    partial: bool
    """Whether the turn's own reader wants reasoning and the typed answer so far."""

    async def ask(self) -> AsyncGenerator[Progress, None]:
        """The request is made again if it overflows and the window can shorten it."""
        role, run = self.role, self.run
        messages = await role.window.over(run.turn.sent_messages)
        while True:
            run.check_may_ask()
            request, started, is_open, reply = self._request(messages), time.time(), True, None
            wrapped = role.model_wrappers and WrappedModel(
                role.model_wrappers, role.model, role.collector, run
            )
            answer = self._partial_answer(request)
            try:
                async with aclosing((wrapped or role.model).stream(request)) as deltas:
                    async for delta in deltas:
                        if isinstance(delta, Reply):
                            is_open, reply = False, delta
                            hidden = _hidden_tools(wrapped.sent, role) if wrapped else ()
                            await self.note_reply(delta, started, hidden)
                        elif isinstance(delta, Reset):
                            is_open, answer = False, self._partial_answer(request)
                            await self._note_lost(delta.reason, delta.usage, delta.failover)
                            run.check_may_ask()
                            yield delta
                        else:
                            is_open = True
                            if shown := self.show(delta, answer):
                                yield shown
                if reply is None:
                    raise ModelError(f"{role.model.name} ended its stream without a reply")
                if shown := self._whole_answer(reply, answer):
                    yield shown
                return
            except (asyncio.CancelledError, GeneratorExit):
                if is_open and not wrapped:
                    await self._note_cut_off()
                raise
            except ModelError as error:
                messages = await self._shorter(messages, error)
                yield Reset(str(error))
            finally:
                if wrapped:
                    await self._note_dropped(wrapped)

    def _request(self, messages: Sequence[Message]) -> Request:
        role, durable = self.role, self.run.scope.durable
        partial = not role.holds_stream and (self.partial or bool(durable and durable.is_partial))
        must_call, settings = role.collector is not None, role.agent.settings
        specs, search = [*role.specs], role.agent.web_search
        return Request(role.instructions, messages, specs, must_call, settings, partial, search)

    async def _shorter(self, messages: list[Message], error: ModelError) -> list[Message]:
        """Fewer messages to try again with. Raises `error` if there is no use in that."""
        is_refusal = error.trouble in ("refused", "overflow")
        await self._note_lost(str(error), error.usage, is_refusal=is_refusal)
        if error.trouble == "overflow":
            shorter = await self.role.window.over(self.run.turn.sent_messages, overflowed=True)
            if size(shorter) < size(messages):
                return shorter
        raise error

    def _partial_answer(self, request: Request) -> PartialAnswer | None:
        collector = self.role.collector
        return PartialAnswer(collector) if collector and request.partial else None

    def _whole_answer(self, reply: Reply, answer: PartialAnswer | None) -> PartialChunk | None:
        """The last pieces may not have been read, and some servers send a call all at once."""
        if not (answer and self.partial and self.role.collector):
            return None
        calls = (each for each in reply.message.calls if each.name == self.role.collector.tool.name)
        return next((answer.read(call.arguments) for call in calls), None)

    def show(
        self, delta: Text | Reasoning | Arguments, answer: PartialAnswer | None = None
    ) -> Progress | None:
        """Pass a piece to the readers of a durable run, and give it if it is for the turn's own."""
        scope = self.run.scope
        chunk = (answer.add(delta) if answer else None) if isinstance(delta, Arguments) else delta
        if chunk is None or self.role.holds_stream:
            return None
        if scope.durable:
            scope.durable.show(scope.key, chunk)
        return chunk if self.partial or isinstance(chunk, Text) else None

    async def note_reply(
        self, reply: Reply, started: float, hidden_tools: tuple[str, ...] = ()
    ) -> None:
        role, run, message, usage = self.role, self.run, reply.message, reply.usage
        if reply.finish_reason == "filtered":
            if role.collector:
                raise refusal_error(f"{usage.provider}/{usage.model}", reply)
            message = replace(message, calls=())
        replied = Replied(
            run.scope.key,
            role.window.counted(message, usage),
            usage,
            reply.finish_reason,
            started,
            duration=(time.time() - started) * 1000,
            cost=run.charge(usage),
            hidden_tools=hidden_tools,
            awaits_check=bool(role.output_checks),
            held=role.holds_stream,
        )
        await run.note(replied)

    async def _note_lost(
        self, reason: str, usage: Usage | None, failover: bool = False, is_refusal: bool = False
    ) -> None:
        usage = usage if usage and usage.counted else None
        cost = self.run.charge(usage) if usage else None
        await self.run.note(
            AttemptLost(self.run.scope.key, reason, failover, usage, cost, is_refusal=is_refusal)
        )

    async def _note_dropped(self, wrapped: WrappedModel) -> None:
        with suppress(StoreError):  # The holder's last write tries it again.
            for usage in wrapped.dropped:
                await self._note_lost("a middleware dropped the reply", usage)
        if wrapped.is_waiting:
            await self._note_cut_off()

    async def _note_cut_off(self) -> None:
        """A provider bills a request that is given up, and does not say for how much."""
        provider, _, model = self.role.model.name.partition("/")
        if provider != "local":
            self.run.meter.charge_unknown()
            usage = Usage(provider, model, counted=False)
            lost = AttemptLost(self.run.scope.key, "the request was cut off", usage=usage)
            with suppress(StoreError):
                await self.run.note(lost)


def _hidden_tools(sent: Request | None, role: Role) -> tuple[str, ...]:
    offered = {spec.name for spec in sent.tools} if sent else role.tools
    return tuple(spec.name for spec in role.specs if spec.name not in offered)
