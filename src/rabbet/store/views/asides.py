"""What happened in a turn besides its steps: hand-offs, compaction, and the work of middleware."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from rabbet.agent.facts import Compacted, Consulted, HandedOff, OutputChecked, Replied
from rabbet.agent.turn import WITHHELD, Turn
from rabbet.durable.journal import Fact
from rabbet.events import Spend
from rabbet.models.model import TRANSFER_PREFIX

AsideKind = Literal["handoff", "summary", "cleared", "middleware", "changed"]


class Aside(Struct):
    kind: AsideKind
    after: int
    """How many steps came before it."""
    agent: str
    """The one that had the turn; for a hand-off, the one that took it over."""
    model: str = ""
    text: str = ""
    """A summary, a changed answer, or the instructions of a Python agent that took over."""
    spend: Spend | None = None


def asides_of(agent: str, facts: Iterable[Fact]) -> list[Aside]:
    asides, steps, previous = list[Aside](), 0, None
    for fact in facts:
        match fact:
            case Replied():
                steps += 1
            case HandedOff():
                agent = fact.agent
                asides.append(Aside("handoff", steps, agent, fact.model, fact.instructions))
            case Consulted(usage=usage):
                model, spend = f"{usage.provider}/{usage.model}", Spend.of(usage.tokens, fact.cost)
                if isinstance(previous, Compacted) and previous.compaction.summary:
                    asides[-1].model, asides[-1].spend = model, spend
                else:
                    asides.append(Aside(fact.purpose, steps, agent, model, spend=spend))
            case Compacted(compaction=done) if not done.summary:
                asides.append(Aside("cleared", steps, agent))
            case Compacted(compaction=done):
                asides.append(Aside("summary", steps, agent, text=done.summary))
            case OutputChecked(changed=str() as changed):
                asides.append(Aside("changed", steps, agent, text=changed))
        previous = fact
    return asides


def blocked_part(turn: Turn) -> str:
    """What a middleware blocked, in a turn that is known to have failed so."""
    if not turn.prompts or turn.prompts[0].message.text == WITHHELD:
        return "input"
    if turn.has_open_calls:
        return "tool call"
    if not (latest := turn.latest):
        return "model call"
    if latest.replied.awaits_check and not turn.checked and (turn.accepted or not latest.calls):
        return "output"
    # The agent that is handed off to checks the input before it takes over.
    is_offered = any(
        call.name.startswith(TRANSFER_PREFIX) and not latest.ending(index).is_error
        for index, call in enumerate(latest.calls)
    )
    return "input" if is_offered and latest.agent == turn.agent else "model call"
