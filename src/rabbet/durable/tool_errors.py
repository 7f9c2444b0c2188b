"""What an exception from a tool means: a known failure, an unknown outcome, or a halt."""

import asyncio
from collections.abc import Iterator

from rabbet.durable.halts import Halt
from rabbet.durable.scope import Scope
from rabbet.errors import RunFailure, StoreError
from rabbet.tools import OutcomeUnknown, Tool


def halt_in(error: BaseException, scope: Scope) -> BaseException | None:
    """The part of an error that ends the caller's turn too, and leaves the call open."""
    for part in _parts(error):
        is_budget = isinstance(part, RunFailure) and part.kind == "budget"
        if is_budget and scope.meter and scope.meter.exhausted():
            return part
        if isinstance(part, Halt | StoreError | KeyboardInterrupt | GeneratorExit):
            return part
    return None


def unknown_in(error: BaseException) -> OutcomeUnknown | None:
    """Why the call may have taken effect after all, if the error says so."""
    if isinstance(error, asyncio.CancelledError):
        return OutcomeUnknown("Something that the tool waited for was cancelled.")
    return next((part for part in _parts(error) if isinstance(part, OutcomeUnknown)), None)


def stays_open(is_agents: bool, tool: Tool, scope: Scope) -> bool:
    """Whether a call with an unknown outcome is left without a result, and so in doubt.

    A model that was told of the failure could make the call again, under a new key.
    """
    return not is_agents or not (scope.durable is None or tool.idempotent)


def _parts(error: BaseException) -> Iterator[BaseException]:
    """A `TaskGroup` puts an error in a group, and a retry library raises its own from it."""
    parts = [error]
    for part in parts:
        yield part
        inner = part.exceptions if isinstance(part, BaseExceptionGroup) else (part.__cause__,)
        parts += (each for each in inner if each and not any(each is old for old in parts))
