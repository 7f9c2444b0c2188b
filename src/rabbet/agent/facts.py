"""What a turn writes down as it goes. Its whole state is a fold over these.

A fact's `key` names its turn. A delegate's turn is its caller's key, `>`, and the call's place.
`call` is a position in the latest reply: servers reuse ids, so those cannot name a call.
"""

from typing import Any

from rabbet.durable.journal import Fact
from rabbet.models.messages import AssistantMessage, UserMessage
from rabbet.models.model import FinishReason, Usage


class Prompted(Fact, frozen=True, tag="prompted"):
    """Starts an attempt. A further one under the same key is a retry."""

    agent: str
    model: str
    message: UserMessage
    after: str | None = None
    """The turn before this one in the same conversation."""


class Replied(Fact, frozen=True, tag="replied"):
    message: AssistantMessage
    usage: Usage
    finish_reason: FinishReason
    started: float
    duration: float
    cost: float | None = None


class AttemptLost(Fact, frozen=True, tag="attempt-lost"):
    """A request that gave no reply, and what it used all the same."""

    reason: str
    failover: bool = False
    usage: Usage | None = None
    cost: float | None = None


class Decided(Fact, frozen=True, tag="decided"):
    """An approver's word on a call."""

    call: int
    approved: bool
    reason: str = ""


class ToolStarted(Fact, frozen=True, tag="tool-started"):
    call: int
    started: float = 0.0


class ToolEnded(Fact, frozen=True, tag="tool-ended"):
    call: int
    result: Any
    is_error: bool = False
    needs_approval: bool = False
    started: float = 0.0
    duration: float = 0.0
    answers: bool = False
    """Whether the call was offered as the turn's answer: accepted unless `is_error`."""


TurnFact = Prompted | Replied | AttemptLost | Decided | ToolStarted | ToolEnded
