"""What an agent's turn writes down as it goes. Its whole state is a fold over these facts.

A fact's `key` names its turn. The facts about tool calls are in `rabbet.durable.facts`, since
`tool` nodes write them too. Tags and fields are the stored format.
"""

from collections.abc import Iterable
from typing import Literal

from rabbet.durable.facts import CallFact
from rabbet.durable.facts import Decided as Decided
from rabbet.durable.facts import ToolEnded as ToolEnded
from rabbet.durable.facts import ToolStarted as ToolStarted
from rabbet.durable.journal import Fact
from rabbet.events import Spend
from rabbet.models.messages import AssistantMessage, Compaction, UserMessage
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
    checked_by: tuple[str, ...] = ()
    """The agents, besides this one, whose middleware has checked the message."""
    checksum: int = 0
    """Of the given text once redacted, if a check changed it and a resume must find the turn."""
    sent_back: bool = False
    """The message is a check's `TryAgain`, which uses none of the agent's retries."""
    model_settings: str = ""
    """A digest of the own settings of the model and its failover list. A retry has none."""
    tags: dict[str, str] = {}
    """Those of the turn's tags that its run was not launched with."""
    files: dict[int, str] = {}
    """The SHA-256 of each of the message's media that is stored empty, since the run has it."""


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
    hidden_tools: tuple[str, ...] = ()
    """Those that a middleware kept from the model, which the reply may therefore not call."""
    awaits_check: bool = False
    """If it has the turn's answer, a middleware is still to check that."""
    held: bool = False
    """No stream may show its text or its answer."""
    tags: dict[str, str] = {}
    """As in `Prompted`. The store counts the spend under them."""


class AttemptLost(Fact, frozen=True, tag="attempt-lost"):
    """A request that gave no reply, and what it used all the same."""

    records_effect = True

    reason: str
    failover: bool = False
    usage: Usage | None = None
    cost: float | None = None
    tags: dict[str, str] = {}
    is_refusal: bool = False
    """The provider would refuse the same request again."""


class Consulted(Fact, frozen=True, tag="consulted"):
    """A request that was no step of the turn, and what it used."""

    records_effect = True
    ends_reply = False

    purpose: Literal["middleware", "summary"]
    usage: Usage
    cost: float | None = None
    tags: dict[str, str] = {}


class Compacted(Fact, frozen=True, tag="compacted"):
    """Its numbers count back from the end of the conversation as it stood."""

    records_effect = True

    compaction: Compaction


class HandedOff(Fact, frozen=True, tag="handed-off"):
    """Another agent took the turn over."""

    agent: str
    model: str
    instructions: str = ""
    text: str | None = None
    """What it is sent in place of the user's text, if its own middleware changed that."""
    model_settings: str = ""
    """As in `Prompted`."""


class OutputChecked(Fact, frozen=True, tag="output-checked"):
    """The middleware passed the turn's answer."""

    changed: str | None = None
    """What it made of the answer: text, or the arguments of `submit`."""


Paid = Replied | AttemptLost | Consulted
TurnFact = Prompted | ConversationJoined | Paid | Compacted | HandedOff | OutputChecked | CallFact


def spend_of(facts: Iterable[Fact]) -> Spend:
    paid = (fact for fact in facts if isinstance(fact, Paid))
    return sum((Spend.of(fact.usage.tokens, fact.cost) for fact in paid if fact.usage), Spend())
