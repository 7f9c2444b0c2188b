"""Works out what a page shows of a tool call: its status, and what a person said to it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from rabbet.agent.facts import Replied, ToolEnded
from rabbet.agent.turn import shown_arguments
from rabbet.events import Step
from rabbet.store import OpenWait, TurnTrace
from rabbet.store.journal.usage import ANSWER_TOOLS


class Approval(Struct, frozen=True):
    asked: Any
    """The arguments that the model sent."""
    word: str = ""
    """`waiting`, `approved`, `edited` or `denied`, if a person was asked."""
    reason: str = ""
    approved: Any = None
    """The arguments that were approved, if not those that the model sent."""


def approval_of(turn: TurnTrace, step: Step, index: int, waits: Iterable[OpenWait]) -> Approval:
    if not turn.exchanges:  # A recording of format 1 has no decisions.
        return Approval(step.tool_calls[index].args)
    exchange = turn.exchanges[step.iteration - 1]
    call, state = exchange.calls[index], exchange.states[index]
    asked = shown_arguments(call)
    shown = (asked or {}) if state.proposed is None else state.proposed
    if not (decided := state.decided):
        own = (each.wait for each in waits if f"{turn.key}>".startswith(f"{each.key}>"))
        wanted = ("approval", call.name, shown)
        is_open = not (state.ended or state.starts) and step is turn.steps[-1]
        is_asked = is_open and any((each.kind, each.tool, each.args) == wanted for each in own)
        return Approval(asked, "waiting" if is_asked else "")
    if not decided.approved:
        return Approval(asked, "denied", decided.reason)
    if decided.args is None or decided.args == shown:
        return Approval(asked, "approved", approved=state.proposed)
    return Approval(asked, "edited", approved=decided.args)


def call_status(turn: TurnTrace, step: Step, index: int) -> str:
    """Return `done`, `failed`, `pending`, or `refused` for an answer that was sent back."""
    call = step.tool_calls[index]
    if step is turn.steps[-1] and _has_no_end(turn, index):
        return "pending"
    if not call.is_error:
        return "done"
    return "refused" if call.name in ANSWER_TOOLS else "failed"


def _has_no_end(turn: TurnTrace, index: int) -> bool:
    """Whether a call in the last step is still unfinished.

    A `Step` shows such a call as an error, so only the turn's facts can tell the two apart.
    """
    for entry in reversed(turn.entries):
        if isinstance(entry.fact, ToolEnded) and entry.fact.call == index:
            return False
        if isinstance(entry.fact, Replied):
            return True
    return False
