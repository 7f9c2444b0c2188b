"""What needs a person: the waits that have no answer, and the runs that nothing goes on with."""

import time

from msgspec import Struct

from rabbet.store import OpenWait, Store
from rabbet.store.views.stalled import StalledRun

GRACE_SECONDS = 5.0
"""How long a process has to take up a run that can go on, before a person is asked to."""
_LOOKAHEAD_SECONDS = 86_400

Need = OpenWait | StalledRun


class Refusals:
    """Why runs did not go on when this dashboard last tried. The journal has no word of it."""

    def __init__(self) -> None:
        self._said: dict[StalledRun, str] = {}

    async def note(self, store: Store, run: str, message: str) -> None:
        stalled = set(await store.stalled_runs())
        self._said = {each: said for each, said in self._said.items() if each in stalled}
        self._said |= {each: message for each in stalled if each.run == run}

    def of(self, stalled: StalledRun) -> str | None:
        """Once the run has moved, it no longer equals the one that was refused."""
        return self._said.get(stalled)


class Needs(Struct, frozen=True):
    """All of them, oldest first, and the seconds until time alone will change them."""

    all: list[Need]
    changes_in: float | None

    @classmethod
    async def read(cls, store: Store, refusals: Refusals) -> "Needs":
        now, waits = time.time(), await store.waits()
        found: list[Need] = [*waits]
        moments = [each.wait.deadline or 0 for each in waits]
        # The card of a question that has timed out says so, and its run needs no other.
        too_late = {each.run for each in waits if is_too_late(each)}
        for stalled in await store.stalled_runs(now + _LOOKAHEAD_SECONDS):
            is_certain = stalled.cause == "interrupted" or refusals.of(stalled)
            if not is_certain and now < stalled.since + GRACE_SECONDS:
                moments.append(stalled.since + GRACE_SECONDS)
            elif not (stalled.cause == "deadline" and stalled.run in too_late):
                found.append(stalled)
        coming = [each - now for each in moments if now < each < now + _LOOKAHEAD_SECONDS]
        return cls(sorted(found, key=lambda each: each.since), min(coming, default=None))


def is_too_late(open: OpenWait) -> bool:
    return bool(open.wait.deadline and open.wait.deadline <= time.time())
