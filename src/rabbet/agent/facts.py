"""What an agent's turn writes down as it goes. Its whole state is a fold over these facts.

A fact's `key` names its turn. The facts about tool calls are in `rabbet.durable.facts`, since
`tool` nodes write them too. Tags and fields are the stored format.
"""

from collections.abc import Iterable

from rabbet.durable.facts import CallFact
from rabbet.durable.facts import Decided as Decided
from rabbet.durable.facts import ToolEnded as ToolEnded
from rabbet.durable.facts import ToolStarted as ToolStarted
from rabbet.durable.journal import Fact
from rabbet.events import Spend
from rabbet.models.messages import AssistantMessage, UserMessage
from rabbet.models.model import FinishReason, Usage


class Prompted(Fact, frozen=True, tag="prompted"):
    """Starts an attempt. A further one under the same key is a retry."""

    agent: str
    model: str
    message: UserMessage
    after: str | None = None
    """In a flow, the turn before this one in the same conversation."""
    instructions: str = ""
    """A Python agent's. An agent file's are in the run's snapshot."""
    conversation: str | None = None


class ConversationJoined(Fact, frozen=True, tag="conversation-joined"):
    """The turn took its place in its conversation, after this many messages."""

    position: int


class Replied(Fact, frozen=True, tag="replied"):
    records_effect = True

    message: AssistantMessage
    usage: Usage
    finish_reason: FinishReason
    started: float
    duration: float
    cost: float | None = None


class AttemptLost(Fact, frozen=True, tag="attempt-lost"):
    """A request that gave no reply, and what it used all the same."""

    records_effect = True

    reason: str
    failover: bool = False
    usage: Usage | None = None
    cost: float | None = None


TurnFact = Prompted | ConversationJoined | Replied | AttemptLost | CallFact


def spend_of(facts: Iterable[Fact]) -> Spend:
    paid = (fact for fact in facts if isinstance(fact, Replied | AttemptLost))
    return sum((Spend.of(fact.usage.tokens, fact.cost) for fact in paid if fact.usage), Spend())
