"""The one way that a tool is called, for agents, `tool` nodes and steps.

A call's arguments are checked, it is approved, its start is journalled, it is made, and its result
is journalled. So a call with a start and no result may have taken effect, and is in doubt.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import nullcontext, suppress
from copy import deepcopy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.durable.approvals import (
    NO_APPROVER,
    Approve,
    Approver,
    Deny,
    PendingCall,
    as_decision,
    call_back,
)
from rabbet.durable.call_results import explain, result_text, storable
from rabbet.durable.clock import Clock
from rabbet.durable.facts import CallFact, Decided, ToolEnded, ToolPaused, ToolProposed, ToolStarted
from rabbet.durable.halts import Stopped, Waiting
from rabbet.durable.keys import VisitKey
from rabbet.durable.live import ProgressChunk
from rabbet.durable.scope import RunningCall, Scope, current_scope
from rabbet.durable.tool_errors import halt_in, stays_open, unknown_in
from rabbet.errors import StoreError
from rabbet.models import redact
from rabbet.tools import Context, OutcomeUnknown, Tool, ToolError
from rabbet.tools.client import ClientTool
from rabbet.tools.function import in_unapproved_step
from rabbet.tools.media import set_media_aside

NODE_CALLER = "the flow"
CUT_OFF = "The call was cut off and was not repeated. It may have taken effect."
RESULT_LOST = "The call took effect, but its result was lost."

Note = Callable[..., Awaitable[None]]
"""Applies the facts that it is given to their calls' `CallState`, and journals them."""

_as_path = lru_cache(maxsize=1)(Path)  # Making one costs as much as the rest of a tool call.


class CallState:
    """What has become of one call: a fold over its facts."""

    __slots__ = ("decided", "ended", "is_open", "proposed", "starts")

    def __init__(self) -> None:
        self.proposed: dict[str, Any] | None = None
        self.decided: Decided | None = None
        self.starts: list[float] = []
        self.is_open = False
        """It has started, and nothing is known of its outcome."""
        self.ended: ToolEnded | None = None

    def apply(self, fact: CallFact) -> None:
        if isinstance(fact, ToolProposed):
            self.proposed = fact.args
            return
        if isinstance(fact, Decided):
            self.decided = fact
            return
        self.is_open = isinstance(fact, ToolStarted)
        if isinstance(fact, ToolStarted):
            self.starts.append(fact.started)
        elif isinstance(fact, ToolEnded):
            self.ended = fact


class Call(Struct, kw_only=True):
    """A call to be made, or to be finished after an earlier process began it."""

    tool: Tool
    args: dict[str, Any]
    state: CallState
    key: str
    """The key of the turn or visit under which its facts are written."""
    index: int = 0
    id: str
    """Its idempotency key."""
    shown_id: str = ""
    """The id that the model gave it."""
    inside: str
    """The key for the turns of any agents that the tool runs."""
    agent: str | None = None
    """None for a `tool` node or a step."""
    answers: bool = False
    """Whether it offers the turn's typed answer."""
    timeout: float | None = None
    describe_error: Callable[[BaseException], Any] | None = None
    """Gives the result of a call that raised, if that is to be more than the error's words."""
    unknown: OutcomeUnknown | None = None
    """Why `perform_calls` left it without a result, if it did."""
    has_returned: bool = False
    """The tool returned, even if its result was then refused. So it did take effect."""
    returned: Any = None
    error: BaseException | None = None
    ends_turn: str | None = None
    edit_progress: Callable[[str], str] = str

    def ended(self, result: Any, *, is_error: bool, started: float = 0.0) -> ToolEnded:
        duration = (time.time() - started) * 1000 if started else 0.0
        asked = self.state.decided is not None or self.tool.needs_approval is True
        return ToolEnded(
            self.key, self.index, result, is_error, asked, started, duration, self.answers
        )

    def succeeded(self, returned: Any, started: float) -> ToolEnded:
        # The result of a node or a step is data for the program, so it is kept whole.
        returned, media = set_media_aside(returned) if self.agent else (returned, ())
        ended = self.ended(storable(self.tool.name, returned), is_error=False, started=started)
        is_plain = not media and self.ends_turn is None
        return ended if is_plain else replace(ended, media=media, ends_turn=self.ends_turn)

    def failed(self, error: BaseException, started: float = 0.0) -> ToolEnded:
        self.error = error
        return self.ended((self.describe_error or explain)(error), is_error=True, started=started)


class TimedOut(OutcomeUnknown):
    """The call outlasted its `Call.timeout`."""


class CountedAsFailed(OutcomeUnknown):
    """A person said not to repeat the call."""


async def perform_calls(calls: Sequence[Call], scope: Scope, note: Note) -> None:
    """Make calls that may run together. Each gets a `ToolEnded`, or has `unknown` set.

    Whatever goes wrong in a tool becomes its result. Only what `halts` the run is raised.
    """
    # People are asked first and in order, so that nothing is half done while they think.
    admitted: list[Call] = []
    try:
        for call in calls:
            if await admit(call, scope, note):
                admitted.append(call)
    except Waiting:
        # The next answer may take days or never come, and a yes that was given must not lapse.
        if any(call.state.decided for call in admitted):
            await _make_all(admitted, scope, note)
        raise
    await _make_all(admitted, scope, note)


async def _make_all(admitted: Sequence[Call], scope: Scope, note: Note) -> None:
    if not admitted:
        return
    scope.check()
    now = time.time()
    try:
        await note(*(ToolStarted(c.key, c.index, now, bool(c.tool.idempotent)) for c in admitted))
        scope.check()  # That write is also how a stop is first heard.
    except (Stopped, asyncio.CancelledError):  # No call has begun, so none is to be left in doubt.
        with suppress(StoreError):  # The holder's last write tries it again.
            await note(*(ToolPaused(call.key, call.index) for call in admitted))
        raise
    if len(admitted) == 1:
        await _make(admitted[0], scope, note)
        return
    # Every call ends before one's halt is raised, so that none is left in doubt.
    making = (_make(call, scope, note) for call in admitted)
    for halt in filter(None, await asyncio.gather(*making, return_exceptions=True)):
        raise halt


async def call_alone(
    tool: Tool,
    args: dict[str, Any],
    continues: str | None,
    scope: Scope,
    timeout: float | None,
    describe_error: Callable[[BaseException], Any] | None = None,
) -> Call:
    """Make the one call of a `tool` node or a step, or finish that of the attempt `continues`."""
    assert scope.durable is not None and scope.log is not None
    # A crash loses nothing of a call that is safe to repeat and needs no yes, so its start and
    # its result are not written.
    key, state = continues or scope.key, CallState()
    asks = tool.needs_approval or scope.durable.was_asked(f"{scope.durable.run}:{key}")
    log = scope.log if asks or not tool.idempotent else None
    # In journals of format 1, each attempt has a call of its own.
    for candidate in dict.fromkeys([scope.key, key]) if log else ():
        known = await scope.durable.recall(candidate)
        if facts := [fact for fact in known if isinstance(fact, CallFact)]:
            key = candidate
            for fact in facts:
                state.apply(fact)
            break
    if asks or tool.idempotent or state.is_open:  # The question, or the call, comes before a write.
        await scope.durable.flush()

    async def note(*facts: CallFact) -> None:
        for fact in facts:
            state.apply(fact)
        if log:
            await log.write(facts)

    call = Call(
        tool=tool,
        args=args,
        state=state,
        key=key,
        id=f"{scope.durable.run}:{key}",
        inside=VisitKey.parse(key).in_call(1),
        timeout=timeout,
        describe_error=describe_error,
    )
    if not state.ended:
        await perform_calls([call], scope, note)
    return call


async def admit(call: Call, scope: Scope, note: Note) -> bool:
    """Whether the call is to be made now. If not, it has been given its outcome."""
    tool, state = call.tool, call.state
    try:
        if tool.needs_approval or state.decided or _was_asked(call, scope):
            await _get_approval(call, scope, note)
        if isinstance(tool, ClientTool) and scope.durable:
            tool.check(call.args)
            given = await scope.durable.result_of(_pending(call))
            if given.value == "fail":
                raise ToolError(result_text(given.result or "The call failed."))
            await note(call.ended(given.result, is_error=False))
            return False
    except ToolError as refusal:
        await note(call.failed(refusal))
        return False
    if not state.is_open or tool.idempotent:
        return True
    assert scope.durable is not None
    answer = await scope.durable.settle(_pending(call), call.key, call.index, len(state.starts))
    if answer.value == "done":
        result = RESULT_LOST if answer.result is None and call.agent else answer.result
        await note(call.ended(result, is_error=False))
    elif answer.value == "fail" and call.agent is None:
        call.unknown = CountedAsFailed(CUT_OFF)  # It stays in doubt for the node's next attempt.
    elif answer.value == "fail":
        await note(call.ended(CUT_OFF, is_error=True))
    return answer.value == "retry"


async def _get_approval(call: Call, scope: Scope, note: Note) -> None:
    """Raises `ToolError` unless the call may run. Its `args` are then the approved ones."""
    tool, state = call.tool, call.state
    if not (state.decided or state.starts):
        tool.check(call.args)
        if _was_asked(call, scope) or await tool.requires_approval(
            call.args, context_of(scope, call)
        ):
            with scope.off_the_clock():
                decision = await ask_approver(scope.approver, shown := _pending(call))
            if isinstance(decision, Approve):
                # It may have changed them in place.
                if decision.args is None and shown.args != _pending(call).args:
                    decision = Approve(shown.args)
                await note(Decided(call.key, call.index, True, args=decision.args))
            else:
                reason = decision.reason or "The user said no."
                await note(Decided(call.key, call.index, False, reason))
    if state.decided and not state.decided.approved:
        raise ToolError(not_approved(tool.name, state.decided.reason))
    if state.decided and state.decided.args is not None:
        call.args = state.decided.args


def _was_asked(call: Call, scope: Scope) -> bool:
    """A person's answer binds, even if by now the tool or its predicate would not ask."""
    return scope.durable is not None and scope.durable.was_asked(call.id)


async def ask_approver(approver: Approver | None, call: PendingCall) -> Approve | Deny:
    """An approver that raises an error has said no."""
    if approver is None:
        return NO_APPROVER
    try:
        return as_decision(await call_back(approver, call))
    except StoreError:
        raise
    except Exception as error:
        return Deny(f"The approver failed: {explain(error)}")


def not_approved(tool: str, reason: str) -> str:
    return f"{tool} was not approved and did not run. {reason}"


async def _make(call: Call, scope: Scope, note: Note) -> None:
    running, started = RunningCall(scope.caller), time.time()
    task = asyncio.current_task()
    assert task is not None
    cancellations, attempt = task.cancelling(), _attempt(call, scope, running, started)
    # In a task of its own, the tool can neither hide that it was cancelled, nor seem to be.
    outcome = await (_in_own_task(attempt, running, note) if scope.durable else attempt)
    is_cancelled = task.cancelling() > cancellations
    if is_cancelled and (scope.durable or isinstance(outcome, asyncio.CancelledError)):
        running.abandoned = True
        if scope.caller and not call.tool.idempotent:
            scope.caller.note_cut_off(call.tool.name)
        raise outcome if isinstance(outcome, asyncio.CancelledError) else asyncio.CancelledError
    error = None if isinstance(outcome, ToolEnded) else outcome
    unknown = None if error is None else unknown_in(error)
    running.abandoned = unknown is not None
    if running.halt and not isinstance(error, OutcomeUnknown):  # The tool may have caught it.
        if isinstance(running.halt, Waiting):
            await note(ToolPaused(call.key, call.index))
        raise running.halt
    if isinstance(outcome, ToolEnded):
        await note(outcome)
    elif halt := halt_in(outcome, scope):
        raise halt
    elif unknown and stays_open(call.agent is not None, call.tool, scope):
        call.unknown = unknown
    elif running.cut_off and scope.durable:
        call.unknown = OutcomeUnknown(f"Its call of {running.cut_off} was cut off.")
    else:
        await note(call.failed(outcome, started))


async def _in_own_task(
    attempt: Coroutine[Any, Any, ToolEnded | BaseException], running: RunningCall, note: Note
) -> ToolEnded | BaseException:
    task = asyncio.create_task(attempt)
    try:
        return await task
    except asyncio.CancelledError:
        # If the tool had returned before the cancellation came, its outcome is not in doubt.
        is_untouched = not (task.cancelling() or task.cancelled() or running.halt)
        if is_untouched and isinstance(ended := task.result(), ToolEnded):
            with suppress(StoreError):  # The holder's last write tries it again.
                await note(ended)
        raise


async def _attempt(
    call: Call, scope: Scope, running: RunningCall, started: float
) -> ToolEnded | BaseException:
    """Run the tool, and give its result or whatever it raised."""
    tool, clock = call.tool, None if call.timeout is None else Clock(call.timeout)
    inner = replace(scope, key=call.inside, caller=running, clock=clock or scope.clock)
    outer = current_scope.set(inner)
    if scope.durable:  # This call has been through its own approval, and has a task of its own.
        in_unapproved_step.set(False)
    try:
        async with clock.timer if clock else nullcontext():
            call.returned = await tool.call(call.args, context_of(scope, call))
        call.has_returned = True
        return call.succeeded(call.returned, started)
    except BaseException as error:
        if clock and clock.timer.expired() and not halt_in(error, scope):
            return TimedOut(f"{tool.name} {clock.too_long}")
        return error
    finally:
        current_scope.reset(outer)


def _pending(call: Call) -> PendingCall:
    # A copy, so that a change by the approver counts only with its yes, and is journalled.
    return PendingCall(call.tool.name, deepcopy(call.args), call.agent or NODE_CALLER, call.id)


def context_of(scope: Scope, call: Call | None = None) -> Context[Any]:
    """The context of a call; without one, that of the turn's middleware."""
    run = scope.durable.run if scope.durable else scope.runs[-1]
    tree = scope.tree or _as_path(os.getcwd())  # noqa: PTH109
    if call is None:
        return Context(scope.deps, run, f"{run}:{scope.key}", tree, scope.tags, scope.sandbox)
    on_progress = partial(_show_progress, scope, call) if scope.listener or scope.durable else None
    return Context(scope.deps, run, call.id, tree, scope.tags, scope.sandbox, on_progress)


def _show_progress(scope: Scope, call: Call, message: str) -> None:
    chunk = ProgressChunk(
        call.shown_id or call.id, call.tool.name, redact(call.edit_progress(message))
    )
    if scope.listener:
        scope.listener.progress(chunk)
    if scope.durable and call.state.is_open:
        scope.durable.show(call.key, chunk)
