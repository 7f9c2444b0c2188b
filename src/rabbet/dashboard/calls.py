"""What became of a tool call, in one word."""

from rabbet.agent.facts import Replied, ToolEnded
from rabbet.events import Step
from rabbet.store import TurnTrace
from rabbet.store.journal.usage import ANSWER_TOOLS


def call_status(turn: TurnTrace, step: Step, index: int) -> str:
    """`done`, `failed`, `refused` (an answer that was sent back), or `pending`."""
    call = step.tool_calls[index]
    if step is turn.steps[-1] and _has_no_end(turn, index):
        return "pending"
    if not call.is_error:
        return "done"
    return "refused" if call.name in ANSWER_TOOLS else "failed"


def _has_no_end(turn: TurnTrace, index: int) -> bool:
    """A step makes up an error for a call that has not ended, so only the facts can tell."""
    for entry in reversed(turn.entries):
        if isinstance(entry.fact, ToolEnded) and entry.fact.call == index:
            return False
        if isinstance(entry.fact, Replied):
            return True
    return False
