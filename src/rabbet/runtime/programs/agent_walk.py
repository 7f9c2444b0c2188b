"""The walk of an agent's run. It has one visit, which a resume goes on with under the same key."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from rabbet.durable.facts import VisitDone
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.walk import (
    STOPPED,
    Change,
    Ending,
    Entered,
    Failed,
    Left,
    Ok,
    Origin,
    Visit,
    Withdrawn,
)
from rabbet.events import Failure


class TurnVisit(Visit, frozen=True, kw_only=True, tag="turn"):
    kind = "agent"
    writes_first = True

    agent: str

    @property
    def detail(self) -> dict[str, Any]:
        return {"agent": self.agent}


class _TurnNode:
    kind: ClassVar[str] = "agent"
    is_block: ClassVar[bool] = False


def turn_key(agent: str) -> str:
    """Its path is the agent's name, less the characters that mean something in a key."""
    return str(VisitKey(VisitPath(re.sub(r"[^\w .-]", "_", agent) or "agent"), "1"))


class AgentWalk:
    def __init__(self, agent: str, facts: Sequence[Fact]) -> None:
        key = turn_key(agent)
        self._visit = TurnVisit(key=key, path=str(VisitKey.parse(key).path), agent=agent)
        self.pending: dict[str, Visit] = {key: self._visit}
        self.result: Ending | None = None
        self._changes: list[Change] = [Entered(self._visit.path, _TurnNode()), self._visit]
        for fact in facts:
            if isinstance(fact, VisitDone) and fact.key == key and isinstance(fact.outcome, Ok):
                self.feed(key, fact.outcome)
                self._changes = []

    def feed(self, key: str, outcome: Ok | Failed) -> None:
        if isinstance(outcome, Ok):
            self._end(Ending(outcome.value))
        else:
            self._fail(Failure(outcome.kind, outcome.message))

    def stop(self) -> None:
        self._changes.append(Withdrawn(self._visit.key))
        self._fail(STOPPED)

    def close(self) -> None:
        pass

    def take_changes(self) -> list[Change]:
        changes, self._changes = self._changes, []
        return changes

    def _fail(self, error: Failure) -> None:
        self._end(Ending(error=error, origin=Origin(error, self._visit.path)))

    def _end(self, ending: Ending) -> None:
        self.pending.clear()
        self.result = ending
        self._changes.append(Left(self._visit.path, _TurnNode(), ending))
