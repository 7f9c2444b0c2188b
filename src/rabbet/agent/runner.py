"""Running one turn of an agent: all that is set up around the loop, and how the turn is closed."""

import itertools
import zlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing, nullcontext
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.checks import CheckedInput, check_input, checked_text, scope_under
from rabbet.agent.conversations import Conversations
from rabbet.agent.definition import AgentDefinition
from rabbet.agent.facts import HandedOff, Prompted, spend_of
from rabbet.agent.handoffs import check_handoffs, holders_of, middleware_of, route_of, transfers_in
from rabbet.agent.joining import join
from rabbet.agent.listener import Listener
from rabbet.agent.loop import Loop
from rabbet.agent.middleware import concealed
from rabbet.agent.recording import turn_recorder
from rabbet.agent.report import Reporter, cause_of, output_text
from rabbet.agent.result import AgentError, HandoffChunk, Progress, Result, ResultChunk
from rabbet.agent.role import Role, open_tools
from rabbet.agent.running import RunningTurn
from rabbet.agent.turn import Turn
from rabbet.durable.budget import Meter
from rabbet.durable.facts import Ended, Status
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.scope import Scope
from rabbet.errors import Blocked, Refused
from rabbet.events import Failure, Observer, new_run_id, observers
from rabbet.models import (
    Message,
    Model,
    ModelUnavailable,
    ToolSpec,
    UserMessage,
    cost_of,
    default_model_name,
    name_of,
    resolve_model,
)
from rabbet.models.own_settings import settings_digest
from rabbet.tools import SubmitTool, ToolError, submit_tool
from rabbet.tools.client import ClientTool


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
    checked: CheckedInput | None = None
    """The message as its checks left it, if the caller has made them."""
    overrides_model: bool = False
    """Whether `model` was asked for, so that it is also that of any agent that takes over."""
    overrides_approver: bool = False
    partial: bool = False
    delegates: bool = False
    client_tools: Sequence[ToolSpec] = ()


class TurnRunner:
    def __init__(self, agent: AgentDefinition, job: Job) -> None:
        self._agent = agent
        self._job = job
        self._run_id = job.run_id or new_run_id()
        self._model = job.model or default_model_name()
        self._earlier = job.earlier
        self._listener: Listener | None = None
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
                    loop = await self._loop(stack, [self._agent], await self._open())
                    result._earlier = self._earlier = await self._join(stack)
                    while True:
                        if self._agent.handoffs and (next_loop := await self._next(stack, loop)):
                            loop = next_loop
                            if job.partial:
                                yield HandoffChunk(loop.role.agent.name)
                        loop.role.follow(self._earlier, loop.run)
                        async with aclosing(loop.go()) as chunks:
                            async for chunk in chunks:
                                if outer := job.outer.listener:
                                    outer.delegate(self.turn.agent, self._run.scope.key, chunk)
                                yield chunk
                        if not loop.has_handed_off:
                            break
                    result.output, result.finish_reason = loop.output, loop.finish_reason
            except BaseException as raised:
                error = self._as_failure(raised)
                await self._close(error)
                if error is raised:
                    raise
                raise error from raised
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
            loop = await self._loop(stack, self._follow_handoffs(), "")
            while self.turn.latest and (cut_off := self.turn.cut_off_calls):
                await loop.call_tools(self.turn.latest, cut_off)
        return self.turn

    async def _prepare(self) -> None:
        """Find the turn's place in its run, and read back what an earlier process did of it."""
        job, outer = self._job, self._job.outer
        key, known = await self._place()
        if not outer.runs and (recorder := turn_recorder()):
            log = recorder.log_for(self._run_id)
            outer = replace(outer, log=log, store=getattr(log, "store", None))
        if self._agent.middleware or self._agent.handoffs:
            outer = scope_under(self._agent, outer)
        self._meter = Meter(self._agent.budget, outer.meter)
        if known:
            self._meter.carry_over(spend_of(known))
        held = (*outer.conversations, job.conversation) if job.conversation else outer.conversations
        if job.partial or job.delegates:
            self._listener = Listener(wants_progress=job.partial, wants_delegates=job.delegates)
        scope = replace(
            outer,
            runs=(*outer.runs, self._run_id),
            key=key,
            meter=self._meter,
            conversations=held,
            listener=self._listener or outer.listener,
            sandbox=outer.sandbox or self._agent.sandbox,
        )
        self.turn = Turn(known, price=None if scope.log else cost_of)
        self._run = RunningTurn(self.turn, scope, self._meter)
        self._report = Reporter(
            self._agent.name,
            name_of(self._model),
            scope,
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
            first = next((fact for fact in known if isinstance(fact, Prompted)), None)
            is_other = first is not None and not self._was_asked_in(first)
            if not is_other and claimed.setdefault(number, self) is self:
                break
        return key, known

    def _was_asked_in(self, opening: Prompted) -> bool:
        asked, stored = self._job.message, opening.message
        is_same = opening.checksum == self._checksum() if opening.checksum else stored == asked
        return is_same and (opening.agent, stored.media) == (self._agent.name, asked.media)

    def _checksum(self) -> int:
        """A redacted number could be worked out from a checksum that it went into."""
        text = concealed(self._agent.middleware, self._job.message).text
        return zlib.crc32(text.encode(errors="replace")) or 1

    async def _open(self) -> str:
        """Check and note the user's message, and give the instructions."""
        job, agent, run, instructions = self._job, self._agent, self._run, ""
        checked = job.checked or CheckedInput(job.message)
        if agent.handoffs:
            check_handoffs(agent)
        if (agent.middleware or agent.handoffs) and not (job.checked or self.turn.prompts):
            kept = job.conversation and (job.conversations or agent.conversations, job.conversation)
            checked = await check_input(agent, job.message, run.scope, job.earlier, kept or None)
        if checked.error and run.scope.durable:  # With no prompt noted, a resume checks again.
            await run.note(*checked.used)
            raise checked.error
        try:
            if not checked.error:
                instructions = await agent.instructions_for(run.scope.deps)
        finally:  # A turn that fails here is recorded too.
            if not self.turn.prompts:
                await run.note(self._opening(checked, instructions), *checked.used)
        self._report.started(self.turn.prompts[0].message.text, instructions)
        if checked.error:
            raise checked.error
        return instructions

    def _opening(self, checked: CheckedInput, instructions: str) -> Prompted:
        job, scope = self._job, self._run.scope
        must_be_found = scope.durable and scope.caller and checked.message != job.message
        return Prompted(
            scope.key,
            self._agent.name,
            name_of(self._model),
            checked.message,
            instructions=instructions,
            conversation=job.conversation,
            checked_by=checked.checked_by,
            checksum=self._checksum() if must_be_found else 0,
            model_settings=settings_digest(self._model, *self._agent.failover),
            tags=job.outer.added_tags,
        )

    async def _next(self, stack: AsyncExitStack, loop: Loop) -> Loop | None:
        """The loop of the agent that the turn has been handed to, if that is not `loop`'s."""
        turn, run = self.turn, self._run
        route = self._follow_handoffs()
        agent = route[-1]
        if agent is loop.role.agent and agent.name == turn.agent:
            return None
        instructions = await agent.instructions_for(run.scope.deps)
        if agent.name != turn.agent:
            model = self._model_of(route)
            settings = settings_digest(model, *agent.failover)
            text = await self._text_for(route)
            await run.note(
                HandedOff(run.scope.key, agent.name, name_of(model), instructions, text, settings)
            )
        return await self._loop(stack, route, instructions)

    def _follow_handoffs(self) -> list[AgentDefinition]:
        """The route so far. The first sandbox on the way holds from then on.

        It holds after a hand-off back too, which would otherwise be a way out of it.
        """
        run, messages = self._run, [*self._earlier, *self.turn.final_messages]
        own = (agent.sandbox for agent in holders_of(self._agent, messages))
        if not run.scope.sandbox and (first := next(filter(None, own), None)):
            run.scope = replace(run.scope, sandbox=first)
        return route_of(self._agent, messages)

    async def _text_for(self, route: Sequence[AgentDefinition]) -> str | None:
        """The user's text, if it is changed by middleware that has not yet seen it."""
        turn, run, opening = self.turn, self._run, self.turn.prompts[0]
        names = {opening.agent, *opening.checked_by, *(each.agent for each in turn.handoffs)}
        seen = middleware_of([agent for agent in self._agent.team if agent.name in names])
        unseen = [each for each in middleware_of(route) if each not in seen]
        text = await checked_text(unseen, turn.sent_messages[0].text, run.scope, run.note)
        return None if text == opening.message.text else text

    def _model_of(self, route: Sequence[AgentDefinition]) -> str | Model:
        """An agent with no model of its own has that of the one that handed off to it."""
        own = () if self._job.overrides_model else (each.model for each in route[:0:-1])
        return next(filter(None, own), self._model)

    async def _loop(
        self, stack: AsyncExitStack, route: Sequence[AgentDefinition], instructions: str
    ) -> Loop:
        agent, run, collector = route[-1], self._run, self._job.collector
        if agent is not self._agent:
            run = self._run_as(agent)
            collector = collector if agent.output is None else submit_tool(agent.output)
        try:
            if run.scope.sandbox:
                from rabbet.workspace import require_sandbox

                require_sandbox(run.scope.sandbox, run.scope.tree or Path.cwd())
            model = resolve_model(self._model_of(route), agent.failover)
            if agent.compact and agent.compact.model:
                resolve_model(agent.compact.model)
            if run.meter.needs_prices and (names := agent.unpriced(model)):
                raise run.failure("budget", unpriced_message(names))
            tools = await open_tools(agent, collector, stack)
            for spec in self._job.client_tools:  # A client cannot replace a tool of the agent's.
                tools.setdefault(spec.name, ClientTool(spec))
        except ModelUnavailable as error:
            raise run.failure("provider", error) from None
        except (ToolError, Refused) as error:
            raise run.failure("unavailable", error) from None
        hops = len(transfers_in(self.turn.final_messages)) if agent.handoffs else 0
        role = Role(
            route=route,
            model=model,
            instructions=instructions,
            tools=tools,
            collector=collector,
            may_hand_off=hops < self._agent.max_handoffs,
        )
        partial, listener = self._job.partial, self._listener
        return Loop(role=role, run=run, report=self._report, partial=partial, listener=listener)

    def _run_as(self, agent: AgentDefinition) -> RunningTurn:
        """The turn under the budget and the approver of an agent that takes it over."""
        facts, scope, meter = self.turn.facts, self._run.scope, Meter(agent.budget, self._meter)
        taken_over = facts.index(self.turn.handoffs[-1]) if self.turn.handoffs else 0
        meter.carry_over(spend_of(facts[taken_over:]))
        approver = (not self._job.overrides_approver and agent.approver) or scope.approver
        return RunningTurn(self.turn, replace(scope, meter=meter, approver=approver), meter)

    async def _join(self, stack: AsyncExitStack) -> Sequence[Message]:
        """The messages before this turn's. Its own are added when `stack` closes."""
        job = self._job
        if (id := job.conversation) is None:
            return job.earlier
        conversations = job.conversations or self._agent.conversations
        is_held = id in job.outer.conversations
        return [*job.earlier, *await join(conversations, id, self._run, stack, is_held=is_held)]

    def _as_failure(self, error: BaseException) -> BaseException:
        """An error of a middleware, or of an agent that took over, is this turn's own."""
        if not isinstance(error, Blocked | AgentError):
            return error
        failure = AgentError(*cause_of(error), self._run_id, self.turn, self._meter)
        if isinstance(error, AgentError) and error._meter is self._meter:
            failure = error
        failure._earlier = self._earlier
        return failure

    async def _close(self, ending: Result[Any] | BaseException) -> None:
        """Tell observers and `record()` how the turn ended. In a durable run, its visit says."""
        scope, turn = self._run.scope, self.turn
        if isinstance(ending, Result):
            self._report.completed(ending.output, ending.finish_reason)
        else:
            if scope.clock and scope.clock.timer.expired():
                ending = self._run.failure("timeout", f"the turn {scope.clock.too_long}")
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


def unpriced_message(models: Sequence[str]) -> str:
    return (
        f"a budget in dollars needs a price for {', '.join(models)}: give one with "
        "rabbet.models.set_price() or RABBET_PRICES, or set a budget in tokens"
    )
