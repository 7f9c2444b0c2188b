"""`RunningTurn`: a turn together with the log that it writes to and the meter that counts it."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.facts import Consulted, Paid, TurnFact
from rabbet.agent.result import AgentError
from rabbet.agent.turn import Turn
from rabbet.durable.budget import Meter
from rabbet.durable.journal import Fact
from rabbet.durable.scope import Scope
from rabbet.events import FailureKind
from rabbet.models import Usage, cost_of


class RunningTurn(Struct):
    turn: Turn
    scope: Scope
    meter: Meter

    async def note(self, *facts: TurnFact) -> None:
        """The one way that a turn changes: the facts are applied to it, and written to its log."""
        for fact in facts:
            self.turn.apply(fact)
        if self.scope.log:
            if tags := self.scope.added_tags:
                facts = tuple(_with_tags(fact, tags) for fact in facts)
            await self.scope.log.write(facts)

    def charge(self, usage: Usage) -> float | None:
        """Count the usage. A journal keeps the price of the day; other runs price on demand."""
        if self.scope.log is None:
            self.meter.charge(usage)
            return None
        cost = cost_of(usage)
        self.meter.charge_priced(usage, cost)
        return cost

    def check_may_ask(self) -> None:
        self.scope.check()
        if why := self.meter.exhausted():
            raise self.failure("budget", why)

    def failure(self, kind: FailureKind, message: object) -> AgentError:
        return AgentError(kind, str(message), self.scope.runs[-1], self.turn, self.meter)


def _with_tags(fact: TurnFact, tags: dict[str, str]) -> TurnFact:
    return replace(fact, tags=tags | fact.tags) if isinstance(fact, Paid) else fact


def middleware_scope(scope: Scope, note: Callable[..., Awaitable[None]]) -> Scope:
    """The scope of the agents that middleware runs, such as a guard.

    They read what has not been checked yet. So they are in no stream, and `note` is given only
    what they used.
    """
    log = scope.log and _UsageOnly(scope.key, note)
    return replace(
        scope, log=log, durable=None, caller=None, started_by=None, approver=None, listener=None
    )


class _UsageOnly(Struct):
    key: str
    note: Callable[..., Awaitable[None]]

    async def write(self, facts: Sequence[Fact]) -> None:
        for fact in facts:
            if isinstance(fact, Paid) and fact.usage:
                await self.note(Consulted(self.key, "middleware", fact.usage, fact.cost, fact.tags))
