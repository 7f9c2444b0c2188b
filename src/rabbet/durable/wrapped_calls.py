"""Tool calls with a user's code around them, which comes before the approval and the journal.

The user's code stands between the run and the call. It may catch what the call raises, make the
call again or give up on it, and none of that may lose a halt or repeat an effect.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from rabbet.durable.calls import RESULT_LOST, Call, Note, admit, perform_calls
from rabbet.durable.facts import CallFact, ToolEnded, ToolPaused, ToolProposed
from rabbet.durable.scope import Scope
from rabbet.durable.tool_errors import halt_in, stays_open
from rabbet.errors import Blocked, StoreError
from rabbet.tools import OutcomeUnknown, ToolError

Proceed = Callable[[dict[str, Any]], Awaitable[Any]]
Wrap = Callable[[Call, Proceed], Awaitable[Any]]
"""Gives the call's result. It may get that from `Proceed`, which takes the arguments to use."""


async def perform_wrapped(calls: Sequence[Call], scope: Scope, note: Note, wrap: Wrap) -> None:
    """`perform_calls`, with `wrap` around each call."""
    wrapped = [_WrappedCall(call, scope, note) for call in calls]
    if len(calls) == 1 or any(call.tool.needs_approval or call.state.starts for call in calls):
        for each in wrapped:  # People are asked one thing at a time, and in order.
            await each.perform(wrap)
        return
    making = (each.perform(wrap) for each in wrapped)
    for halt in filter(None, await asyncio.gather(*making, return_exceptions=True)):
        raise halt


class _WrappedCall:
    def __init__(self, call: Call, scope: Scope, note: Note) -> None:
        self._call = call
        self._scope = scope
        self._note = note
        self._ended: ToolEnded | None = None
        """The outcome, which is journalled only once the user's code has had its say."""
        self._halt: BaseException | None = None
        self._making: asyncio.Task[Any] | None = None
        self._is_over = False

    async def perform(self, wrap: Wrap) -> None:
        call, task = self._call, asyncio.current_task()
        assert task is not None
        # A call in doubt is settled first, or an answer from the user's code would hide it.
        is_in_doubt = call.state.is_open and not call.tool.idempotent
        if is_in_doubt and not await admit(call, self._scope, self._note):
            return
        starts, cancellations, result, error = len(call.state.starts), task.cancelling(), None, None
        try:
            result = await wrap(call, self._proceed)
        except BaseException as raised:
            error = raised
        self._is_over = True
        if self._making:  # It was started in a task of its own, and left.
            self._making.cancel()
            await asyncio.wait([self._making])
        if task.cancelling() > cancellations:
            self._halt = asyncio.CancelledError()
        elif error is not None and error is not call.error and not self._halt:
            self._halt = error if isinstance(error, Blocked) else halt_in(error, self._scope)
        if self._halt:
            await self._note_withheld()
            raise self._halt
        was_given_up = len(call.state.starts) > starts and self._ended is None
        if was_given_up and call.state.is_open and stays_open(True, call.tool, self._scope):
            call.unknown = call.unknown or OutcomeUnknown("A middleware gave up on the call.")
        else:
            await self._note(self._outcome(result, error))

    def _outcome(self, result: Any, error: BaseException | None) -> ToolEnded:
        call, started = self._call, self._ended.started if self._ended else 0.0
        if error is None:
            try:
                return call.succeeded(result, started)
            except ToolError as unstorable:
                error = unstorable
        failed = call.failed(error, started)
        if self._ended and not self._ended.is_error:  # The model must not make the call again.
            return replace(failed, result=f"{RESULT_LOST} {failed.result}")
        return failed

    async def _note_withheld(self) -> None:
        """What the user's code has not passed is not stored, but the call is not in doubt."""
        if (ended := self._ended) and ended.started:
            result = "The call failed." if ended.is_error else RESULT_LOST
            with suppress(StoreError):
                await self._note(replace(ended, result=result, media=()))

    async def _proceed(self, args: dict[str, Any]) -> Any:
        call, state = self._call, self._call.state
        if self._halt:
            raise self._halt
        is_unknown = state.is_open and call.unknown is not None
        may_have_acted = call.has_returned or is_unknown or isinstance(call.error, OutcomeUnknown)
        if self._making or self._is_over or (may_have_acted and not call.tool.idempotent):
            raise ToolError(f"{call.tool.name} has been called already, and is not called again.")
        self._making = asyncio.current_task()
        try:
            await self._make(args)
        except asyncio.CancelledError:
            if state.is_open and self._ended is None:
                call.unknown = OutcomeUnknown("A middleware gave up on the call.")
            raise
        except BaseException as halt:
            self._halt = halt
            raise
        finally:
            self._making = None
        if self._ended is None:
            raise call.unknown or OutcomeUnknown(RESULT_LOST)
        if self._ended.is_error:
            raise call.error or ToolError(self._ended.result)
        return call.returned if call.has_returned else self._ended.result

    async def _make(self, args: dict[str, Any]) -> None:
        call, state, durable = self._call, self._call.state, self._scope.durable
        if self._ended and state.is_open:  # It failed in a known way, and is tried again.
            await self._note(ToolPaused(call.key, call.index))
        self._ended = call.error = call.unknown = None
        # A yes is for the arguments that were shown, whatever the user's code makes of them now.
        was_shown = state.decided or (durable and durable.was_asked(call.id))
        if not was_shown:
            if call.tool.needs_approval and (args != call.args or state.proposed is not None):
                await self._note(ToolProposed(call.key, call.index, args))
            call.args = args
        await perform_calls([call], self._scope, self._hold_back_outcome)

    async def _hold_back_outcome(self, *facts: CallFact) -> None:
        if isinstance(facts[0], ToolEnded):
            self._ended = facts[0]
        else:
            await self._note(*facts)
