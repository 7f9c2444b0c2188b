"""A run's journal as the holder of one visit sees it, while other workers write the rest."""

from collections.abc import Sequence

from msgspec.structs import astuple

from rabbet.agent.facts import TurnFact
from rabbet.durable.budget import Meter
from rabbet.durable.journal import Entry, Fact, Lease
from rabbet.events import Spend, Tokens
from rabbet.flow.walk.keys import visit_of
from rabbet.runtime.log import RunLog
from rabbet.store import Store


class VisitLog(RunLog):
    """`meter` is given where the run has a budget, and is kept at the whole run's spending."""

    def __init__(
        self, store: Store, lease: Lease, entries: Sequence[Entry], meter: Meter | None
    ) -> None:
        super().__init__(store, lease, entries)
        self._store = store
        self._visit = lease.visit
        self._meter = meter

    async def recall(self, key: str) -> Sequence[TurnFact]:
        if visit_of(key) == self._visit:
            return await super().recall(key)
        facts = (entry.fact for entry in await self._store.read_turns(self.run, key))
        return [fact for fact in facts if fact.key == key and isinstance(fact, TurnFact)]

    async def write(self, facts: Sequence[Fact]) -> None:
        await super().write(facts)
        await self.count_spending()  # A write comes just before each model call.

    async def count_spending(self) -> None:
        if self._meter:
            total, own = (await self._store.summary(self.run)).spend, self._meter.spend
            counts = zip(astuple(total.tokens), astuple(own.tokens), strict=True)
            others = Tokens(*(max(whole - part, 0) for whole, part in counts))
            self._meter.carry_over(Spend(others, max(total.usd - own.usd, 0)))
