"""An upper bound on what a node can cost, and the ways in which such bounds combine.

Time is in whole milliseconds, because nested loops can multiply it past what a float holds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

Resource = tuple[str, str]
"""Something that serves one visit at a time: a conversation, as (scope, agent), or `PERSON`."""

PERSON: Resource = ("", "")


class Bound(Struct, frozen=True, kw_only=True):
    turns: int = 0
    model_calls: int = 0
    time: int = 0
    resources: frozenset[Resource] = frozenset()
    """The resources that it uses, and may have to wait for if a parallel branch uses them too."""

    def outside(self, scope: str) -> Bound:
        """The bound as seen from outside a memory scope, where its conversations are not shared."""
        return replace(
            self, resources=frozenset(each for each in self.resources if each[0] != scope)
        )


_Combine = Callable[[Iterable[int]], int]


def _combined(parts: Sequence[Bound], cost: _Combine, time: _Combine) -> Bound:
    return Bound(
        turns=cost(part.turns for part in parts),
        model_calls=cost(part.model_calls for part in parts),
        time=time(part.time for part in parts),
        resources=frozenset(each for part in parts for each in part.resources),
    )


def one_after_another(parts: Sequence[Bound]) -> Bound:
    return _combined(parts, cost=sum, time=sum)


def worst_of(cases: Sequence[Bound]) -> Bound:
    return _combined(cases, cost=max, time=max)


def at_once(branches: Sequence[Bound]) -> Bound:
    return _combined(branches, cost=sum, time=max)


def repeated(body: Bound, times: int, concurrency: int = 1) -> Bound:
    waves = -(-times // concurrency)
    return replace(
        body, turns=body.turns * times, model_calls=body.model_calls * times, time=body.time * waves
    )


def may_queue(branches: Sequence[Bound]) -> bool:
    """Whether two of the branches use the same resource, so that one may wait for the other."""
    resources = [each for branch in branches for each in branch.resources]
    return len(set(resources)) < len(resources)
