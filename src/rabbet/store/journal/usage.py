"""What one fact adds to the accounts, for summaries, traces and the overview alike."""

from msgspec import Struct

from rabbet.agent.facts import AttemptLost, Consulted, Replied, ToolEnded
from rabbet.durable.journal import Fact
from rabbet.events import Spend
from rabbet.store.facts import StepHeard

ANSWER_TOOLS = ("submit", "verdict")


class Used(Struct, frozen=True, gc=False):
    model: str | None = None
    spend: Spend = Spend()
    refused: int = 0
    failovers: int = 0


def usage_of(fact: Fact) -> Used | None:
    match fact:
        case Replied(usage=usage) | Consulted(usage=usage):
            return Used(f"{usage.provider}/{usage.model}", Spend.of(usage.tokens, fact.cost))
        case AttemptLost(usage=None):
            return Used(failovers=int(fact.failover))
        case AttemptLost(usage=lost) if lost:
            spend = Spend.of(lost.tokens, fact.cost)
            return Used(f"{lost.provider}/{lost.model}", spend, failovers=int(fact.failover))
        case ToolEnded(answers=True, is_error=True):
            return Used(refused=1)
        case StepHeard(step=step):
            refused = sum(call.is_error and call.name in ANSWER_TOOLS for call in step.tool_calls)
            spend = Spend.of(step.tokens, step.cost)
            return Used(step.model, spend, refused, step.failovers)
    return None
