"""A log for turns that are neither durable nor recorded, which keeps only their spend by tag."""

import asyncio
import time
from collections.abc import Sequence

from rabbet.agent.facts import Paid
from rabbet.durable.journal import Fact
from rabbet.store import tags
from rabbet.store.store import Store


class SpendLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def write(self, facts: Sequence[Fact]) -> None:
        if paid := [(time.time(), fact) for fact in facts if isinstance(fact, Paid)]:
            # What was paid for is counted even if the turn is cancelled now.
            await asyncio.shield(self._store.writer.submit(lambda db: tags.add_spend(db, paid)))
