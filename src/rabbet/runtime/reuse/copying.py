"""Copying a visit's turns into a rerun's journal, where they can be shown and built on."""

from collections.abc import Iterable

from msgspec.structs import replace

from rabbet.agent.facts import (
    AttemptLost,
    Consulted,
    ConversationJoined,
    Prompted,
    Replied,
    TurnFact,
)
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.events import Tokens
from rabbet.store.facts import TreeRead


def copy_turns(facts: Iterable[Fact], visit: str, after: str | None = None) -> list[Fact]:
    """The copies have the key `visit`, follow the turn `after`, and cost nothing."""
    copies: list[Fact] = []
    for fact in facts:
        if isinstance(fact, AttemptLost | Consulted | ConversationJoined):
            continue
        key = VisitKey.parse(fact.key)
        if isinstance(fact, Replied):
            usage = replace(fact.usage, tokens=Tokens(), counted=True, billed=0.0)
            fact = replace(fact, usage=usage, cost=0.0)
        elif isinstance(fact, Prompted) and not key.calls:
            fact = replace(fact, after=after, conversation=None)
        if isinstance(fact, TurnFact | TreeRead):
            copies.append(replace(fact, key=key.moved_to(visit)))
    return copies
