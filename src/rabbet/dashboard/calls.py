"""Works out the status that a page shows for a tool call."""

from rabbet.agent.facts import Replied, ToolEnded
from rabbet.events import Step
from rabbet.store import TurnTrace
from rabbet.store.journal.usage import ANSWER_TOOLS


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
