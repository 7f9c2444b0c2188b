"""The most that a node can cost, and how costs combine.

Time is whole milliseconds: nested loops multiply past what a float can hold.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

Shared = tuple[str, str]
"""What serves one visit at a time: a conversation, by scope and agent, or the person."""

PERSON: Shared = ("", "")


class Bound(Struct, frozen=True, kw_only=True):
    turns: int = 0
    model_calls: int = 0
    time: int = 0
    work: int = 0
    """The time if nothing ran at once, which no queueing can exceed."""
    held: dict[Shared, int] = {}
    """For how long it may keep others waiting."""

    def closing(self, scope: str) -> Bound:
        """As seen from outside a memory scope, where nothing shares its conversations."""
        return replace(self, held={key: ms for key, ms in self.held.items() if key[0] != scope})


def one_after_another(parts: Sequence[Bound]) -> Bound:
    held: Counter[Shared] = Counter()
    for part in parts:
        held.update(part.held)
    return Bound(
        turns=sum(part.turns for part in parts),
        model_calls=sum(part.model_calls for part in parts),
        time=sum(part.time for part in parts),
        work=sum(part.work for part in parts),
        held=held,
    )


def worst_of(cases: Sequence[Bound]) -> Bound:
    held: dict[Shared, int] = {}
    for case in cases:
        held |= {key: max(ms, held.get(key, 0)) for key, ms in case.held.items()}
    return Bound(
        turns=max(case.turns for case in cases),
        model_calls=max(case.model_calls for case in cases),
        time=max(case.time for case in cases),
        work=max(case.work for case in cases),
        held=held,
    )


def at_once(branches: Sequence[Bound]) -> Bound:
    """A branch waits at most as long as the others hold what it shares with them."""
    total = one_after_another(branches)
    longest = max(
        branch.time + sum(total.held[key] - ms for key, ms in branch.held.items())
        for branch in branches
    )
    return replace(total, time=min(longest, total.work))


def repeated(body: Bound, times: int, concurrency: int = 1) -> Bound:
    """In waves, plus the time that items running at once may wait for each other."""
    waves = -(-times // concurrency)
    queueing = (times - 1) * sum(body.held.values()) if waves < times else 0
    return Bound(
        turns=body.turns * times,
        model_calls=body.model_calls * times,
        time=min(body.time * waves + queueing, body.work * times),
        work=body.work * times,
        held={key: ms * times for key, ms in body.held.items()},
    )
