"""Running one turn of an agent: all that is set up around the loop, and how the turn is closed."""

import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext, suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.conversations import Conversations, hold, saved_part
from rabbet.agent.definition import AgentDefinition
from rabbet.agent.facts import ConversationJoined, Prompted, spend_of
from rabbet.agent.history import Window
from rabbet.agent.loop import Loop, note
from rabbet.agent.recording import turn_recorder
from rabbet.agent.report import Reporter, cause_of, output_text
from rabbet.agent.result import AgentError, Progress, Result, ResultChunk
from rabbet.agent.turn import Turn
from rabbet.durable.budget import Meter
from rabbet.durable.facts import Ended, Status
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.scope import Scope
from rabbet.errors import StoreError
from rabbet.events import Failure, FailureKind, Observer, new_run_id, observers
from rabbet.models import (
    Message,
    Model,
    ModelUnavailable,
    UserMessage,
    cost_of,
    default_model_name,
    name_of,
    resolve_model,
)
from rabbet.tools import SubmitTool, Tool, ToolError


class Job(Struct, kw_only=True):
    """What one turn is asked to do."""

    message: UserMessage
    outer: Scope
    model: str | Model | None
    collector: SubmitTool | None
    earlier: Sequence[Message] = ()
    conversation: str | None = None
    conversations: Conversations | None = None
    """Where the conversation is kept, if not where the agent keeps its own."""
    streaming: bool = False
    run_id: str | None = None
    observer: Observer | None = None
    known: Sequence[Fact] | None = None
    """The turn's facts so far, if the caller has read them."""


class TurnRunner:
    def __init__(self, agent: AgentDefinition, job: Job) -> None:
        self._agent = agent
        self._job = job
        self._run_id = job.run_id or new_run_id()
        self._model = job.model or default_model_name()
        self._meter = Meter(agent.budget, job.outer.meter)
        self.turn = Turn()

    async def run(self) -> AsyncGenerator[Progress | ResultChunk[Any], None]:
        """Yield the turn's text and calls, and last its result. A failure raises `AgentError`."""
        job, caller = self._job, self._job.outer.caller
        async with caller.turn() if caller else nullcontext():
            await self._prepare()
            result: Result[Any] = Result(self._run_id, self.turn, self._meter)
            unsubscribe = job.observer and observers.subscribe(job.observer, run=self._run_id)
            try:
                async with AsyncExitStack() as stack:
                    loop = await self._open(stack)
                    loop.window = Window(await self._join(stack), self._agent.trim)
                    async with aclosing(loop.run()) as chunks:
                        async for chunk in chunks:
                            yield chunk
                    result.output, result.finish_reason = await loop.answer()
            except BaseException as error:
                await self._close(error)
                raise
            else:
                await self._close(result)
            finally:
                if unsubscribe:
                    unsubscribe()
        yield ResultChunk(result)

    async def finish_cut_off_calls(self) -> Turn:
        """Give a result to each call that the turn was cut off in. It asks no model."""
        await self._prepare()
        async with AsyncExitStack() as stack:
            loop = await self._loop(stack, "")
            while self.turn.latest and (cut_off := self.turn.cut_off_calls):
                await loop.call_tools(self.turn.latest, cut_off)
        return self.turn

    async def _prepare(self) -> None:
        """Find the turn's place in its run, and read back what an earlier process did of it."""
        job, outer = self._job, self._job.outer
        key, known = await self._place()
        if known:
            self._meter.carry_over(spend_of(known))
        log = outer.log
        if not outer.runs and (recorder := turn_recorder()):
            log = recorder.log_for(self._run_id)
        held = (*outer.conversations, job.conversation) if job.conversation else outer.conversations
        runs = (*outer.runs, self._run_id)
        self._scope = replace(
            outer, runs=runs, key=key, meter=self._meter, log=log, conversations=held
        )
        self.turn = Turn(known, price=None if log else cost_of)
        self._report = Reporter(
            self._agent.name,
            name_of(self._model),
            job.message.text,
            self._scope,
            self.turn,
            self._meter,
            streaming=job.streaming,
            conversation=job.conversation,
        )

    async def _place(self) -> tuple[str, Sequence[Fact]]:
        """One tool call may run several turns, and in another order when it is made again.

        So a turn takes the first free place that holds the same prompt, or that holds nothing.
        """
        job, outer = self._job, self._job.outer
        if outer.caller is None:
            return outer.key, job.known or ()
        claimed, inside = outer.caller.claimed, VisitKey.parse(outer.key)
        for number in itertools.filterfalse(claimed.__contains__, itertools.count()):
            key = inside.sibling(number)
            known = await outer.durable.recall(key) if outer.durable else ()
            first = known[0] if known else None
            is_other = isinstance(first, Prompted) and (
                (first.agent, first.message) != (self._agent.name, job.message)
            )
            if not is_other and claimed.setdefault(number, self) is self:
                break
        return key, known

    async def _open(self, stack: AsyncExitStack) -> Loop:
        job, agent, instructions = self._job, self._agent, ""
        try:
            instructions = await agent.instructions_for(self._scope.deps)
        finally:  # A turn that fails here is recorded too.
            if not self.turn.prompts:
                opening = Prompted(
                    self._scope.key,
                    agent.name,
                    name_of(self._model),
                    job.message,
                    instructions=instructions,
                    conversation=job.conversation,
                )
                await note(self.turn, self._scope, opening)
        self._report.started(instructions)
        return await self._loop(stack, instructions)

    async def _loop(self, stack: AsyncExitStack, instructions: str) -> Loop:
        agent = self._agent
        try:
            model = resolve_model(self._model, agent.failover)
            if self._meter.needs_prices and (names := agent.unpriced(model)):
                raise self._failure("budget", unpriced_message(names))
            tools = await _open_tools(agent, self._job.collector, stack)
        except ModelUnavailable as error:
            raise self._failure("provider", error) from None
        except ToolError as error:
            raise self._failure("unavailable", error) from None
        return Loop(
            agent=agent,
            model=model,
            instructions=instructions,
            tools=tools,
            collector=self._job.collector,
            window=Window((), None),
            turn=self.turn,
            scope=self._scope,
            meter=self._meter,
            report=self._report,
        )

    async def _join(self, stack: AsyncExitStack) -> Sequence[Message]:
        """The messages before this turn's. Its own are added when `stack` closes."""
        job = self._job
        if (id := job.conversation) is None:
            return job.earlier
        conversations = job.conversations or self._agent.conversations
        if id not in job.outer.conversations:
            with self._scope.off_the_clock():
                await stack.enter_async_context(hold(conversations, id))
        adding = self._adding_durably if self._scope.durable else self._adding
        return [*job.earlier, *await stack.enter_async_context(adding(conversations, id))]

    @asynccontextmanager
    async def _adding(self, conversations: Conversations, id: str) -> AsyncIterator[list[Message]]:
        stored, leaves_no_trace = await conversations.load(id), False
        try:
            yield stored
        except Exception:
            # A turn that no model answered can then simply be made again.
            leaves_no_trace = not self.turn.exchanges
            raise
        finally:
            if not leaves_no_trace:
                await conversations.extend(id, self.turn.messages)

    @asynccontextmanager
    async def _adding_durably(
        self, conversations: Conversations, id: str
    ) -> AsyncIterator[list[Message]]:
        """A durable turn may be run several times, and must add each of its messages once."""
        turn, scope, stored = self.turn, self._scope, await conversations.load(id)
        saved = 0 if turn.position is None else saved_part(stored, turn.position, turn.messages)
        if not saved and turn.position != len(stored):
            await note(turn, scope, ConversationJoined(scope.key, len(stored)))

        async def save() -> None:
            nonlocal saved
            if new := turn.final_messages[saved:]:
                await note(turn, scope)  # It raises if this process no longer holds the run.
                saved += len(new)
                await conversations.extend(id, new)

        await save()
        try:
            yield stored[: turn.position]
        except BaseException:
            with suppress(StoreError):  # A resume, or the conversation's next turn, adds them.
                await save()
            raise
        await save()

    async def _close(self, ending: Result[Any] | BaseException) -> None:
        """Tell observers and `record()` how the turn ended. In a durable run, its visit says."""
        scope, turn = self._scope, self.turn
        if isinstance(ending, Result):
            self._report.completed(ending.output, ending.finish_reason)
        else:
            if scope.clock and scope.clock.timer.expired():
                ending = self._failure("timeout", f"the turn {scope.clock.too_long}")
            self._report.failed(ending)
        if scope.durable:
            return
        log, facts = scope.log, list[Fact]()
        if log is None and not self._job.outer.runs and (recorder := turn_recorder()):
            # Recording began in mid-turn.
            log, facts = recorder.log_for(self._run_id), list(turn.priced_facts())
        if log and isinstance(ending, Result):
            await log.write([*facts, Ended(scope.key, "done", output_text(ending.output, turn))])
        elif log and isinstance(ending, BaseException):
            failure = Failure(*cause_of(ending))
            status: Status = "stopped" if failure.kind == "cancelled" else "failed"
            await log.write([*facts, Ended(scope.key, status, None, failure)])

    def _failure(self, kind: FailureKind, message: object) -> AgentError:
        return AgentError(kind, str(message), self._run_id, self.turn, self._meter)


def unpriced_message(models: Sequence[str]) -> str:
    return (
        f"a budget in dollars needs a price for {', '.join(models)}: give one with "
        "rabbet.models.set_price() or RABBET_PRICES, or set a budget in tokens"
    )


async def _open_tools(
    agent: AgentDefinition, collector: SubmitTool | None, stack: AsyncExitStack
) -> dict[str, Tool]:
    found = list(agent.tools)
    for toolset in agent.toolsets:
        found += await stack.enter_async_context(toolset.open())
    if collector:
        found.append(collector.tool)
    tools: dict[str, Tool] = {}
    for tool in found:
        if tools.setdefault(tool.name, tool) is not tool:
            raise ToolError(f"{agent.name} has two tools named {tool.name!r}: rename one")
    return tools
