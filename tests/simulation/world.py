"""The world outside the store, as one process meets it. Tools get it as their `deps`."""

import asyncio
import random
from dataclasses import dataclass

from tests.simulation.ledger import Ledger
from tests.simulation.plans import Plan

TIME_LIMIT = 2
"""The seconds that a tool is given. A turn or a node is given half or twice that."""


@dataclass
class World:
    plan: Plan
    ledger: Ledger
    rng: random.Random
    process: str
    trouble: float
    """How often a call or a request goes wrong."""
    hangs: bool = True
    """Whether going wrong includes outlasting every time limit, which real time has no room for."""

    def note(self, kind, label="", /, **data):
        self.ledger.add(kind, self.process, label, **data)

    def mishap(self, *kinds):
        """One of `kinds` if this is to go wrong, and else None."""
        if self.rng.random() >= self.trouble:
            return None
        return self.rng.choice([kind for kind in kinds if self.hangs or kind != "hangs"])

    async def take_time(self):
        await asyncio.sleep(self.rng.random() * 0.003)
        self.ledger.arrivals += 1
        for _ in range(self.rng.randint(0, 4)):  # It comes in pieces, as from a socket.
            await asyncio.sleep(0)

    async def hang(self, label):
        began = asyncio.get_running_loop().time()
        try:
            await asyncio.sleep(3 * TIME_LIMIT)
        except asyncio.CancelledError:
            if asyncio.get_running_loop().time() - began > TIME_LIMIT / 4:
                self.note("fault", label, what="timeout")
            raise
