"""The visits of an earlier run that a rerun might take over."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from rabbet.agent.facts import Prompted, Replied, TurnFact, spend_of
from rabbet.durable.facts import Reused, VisitDone
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.events import Spend
from rabbet.flow.check import check_snapshot
from rabbet.flow.snapshot import Snapshot
from rabbet.flow.walk import Change, Entered, Ok, Visit
from rabbet.flow.walk.visits import AgentVisit, AskVisit, ToolVisit, WaitVisit
from rabbet.runtime.replay import replay
from rabbet.runtime.reuse.dependents import Dependents
from rabbet.store.facts import Launched, TreeRead

Reusable = AgentVisit | ToolVisit | AskVisit | WaitVisit


class Done(Struct):
    """A node's visit that ended well, with all of its attempts."""

    first: Reusable
    key: str
    """Of the attempt that succeeded."""
    outcome: Ok
    facts: list[TurnFact | TreeRead]
    delegates: set[str]
    tools_called: set[str]
    tree_read: str | None
    spend: Spend


class Earlier:
    def __init__(self, run: str, facts: Sequence[Fact], start: str | None) -> None:
        """`start` is the visit that is forced, along with what depends on it."""
        launched = facts[0]
        assert isinstance(launched, Launched) and launched.snapshot
        self.run = run
        self.start = start
        self.snapshot: Snapshot = launched.snapshot
        self.done: list[Done] = []
        self._by_visit: dict[str, list[Fact]] = defaultdict(list)
        for fact in facts:
            self._by_visit[VisitKey.parse(fact.key).visit].append(fact)

        attempts: dict[str, list[Reusable]] = defaultdict(list)
        dependents = Dependents(start) if start else None

        def follow(change: Change) -> None:
            if dependents and isinstance(change, Entered | Visit):
                dependents.follow(change)
            if isinstance(change, Reusable):
                attempts[change.path].append(change)

        replay(check_snapshot(launched.snapshot), facts, follow)
        for path, visits in attempts.items():
            if not (dependents and path in dependents) and (done := self._done(visits)):
                self.done.append(done)

    def facts_of(self, visits: Sequence[str]) -> list[Fact]:
        return [fact for key in visits for fact in self._by_visit.get(key, ())]

    def _done(self, attempts: list[Reusable]) -> Done | None:
        keys = [visit.key for visit in attempts]
        facts = [fact for key in keys for fact in self._by_visit[key]]
        outcomes = [fact for fact in facts if isinstance(fact, VisitDone)]
        if not (outcomes and isinstance(outcome := outcomes[-1].outcome, Ok)):
            return None
        replies = (fact for fact in facts if isinstance(fact, Replied))
        states = {fact.state for fact in facts if isinstance(fact, TreeRead)}
        saved = (fact.saved for fact in facts if isinstance(fact, Reused))
        return Done(
            first=attempts[0],
            key=outcomes[-1].key,
            outcome=outcome,
            facts=[fact for fact in facts if isinstance(fact, TurnFact | TreeRead)],
            delegates={f.agent for f in facts if isinstance(f, Prompted) and f.key not in keys},
            tools_called={call.name for fact in replies for call in fact.message.calls},
            tree_read=states.pop() if len(states) == 1 else None,
            spend=sum(saved, spend_of(facts)),
        )
