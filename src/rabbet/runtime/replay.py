"""Bringing a walk back to where its journal ends."""

from collections.abc import Callable, Sequence

from rabbet.durable.facts import NodeLeft, Resumed, Retried, VisitBegun, VisitDone
from rabbet.durable.journal import Fact
from rabbet.durable.nested import own_facts
from rabbet.durable.walk import HALTS
from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.walk import Change, Entered, Failed, Forgotten, Left, Walk
from rabbet.store.facts import Launched


def replay(
    flow: CheckedFlow, facts: Sequence[Fact], follow: Callable[[Change], None] | None = None
) -> Walk:
    """Feed the outcomes back in the order written. Its changes are then just what is still open."""
    launched = facts[0]
    assert isinstance(launched, Launched)
    walk = Walk(flow, launched.input, timeout=launched.options.timeout, prefix=launched.key)
    facts = own_facts(list(facts), launched.key)
    forgotten = {
        key for fact in facts if isinstance(fact, Resumed | Retried) for key in fact.forgotten
    }
    entered: dict[str, Change] = {}
    opening = list(walk.changes)
    for fact in facts:
        match fact:
            case VisitDone(_, Failed(kind)) if kind in HALTS:
                pass  # It was only held up, and goes on in mid-turn.
            case VisitDone(key, outcome):
                walk.feed(key, Forgotten(outcome) if key in forgotten else outcome)
            case Resumed() | Retried():
                for key in fact.forgotten:
                    walk.revive(key)
        for change in walk.take_changes():
            if follow:
                follow(change)
            if isinstance(change, Entered):
                entered[change.path] = change
            elif isinstance(change, Left):
                del entered[change.path]
    # What needs no visit, such as a first `value` node, has happened before anything is journalled.
    has_begun = any(isinstance(fact, VisitBegun | VisitDone | NodeLeft) for fact in facts)
    walk.changes = [*entered.values(), *walk.pending.values()] if has_begun else opening
    return walk
