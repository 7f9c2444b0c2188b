"""The most that a node can cost, and how costs combine.

Time is whole milliseconds: nested loops multiply past what a float can hold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

Resource = tuple[str, str]
"""What serves one visit at a time: a conversation, by scope and agent, or the person."""

PERSON: Resource = ("", "")


class Bound(Struct, frozen=True, kw_only=True):
    turns: int = 0
    model_calls: int = 0
    time: int = 0
    resources: frozenset[Resource] = frozenset()
    """What it may have to wait for, if something that runs beside it has that too."""

    def outside(self, scope: str) -> Bound:
        """As seen from outside a memory scope, where nothing shares its conversations."""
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
    resources = [each for branch in branches for each in branch.resources]
    return len(set(resources)) < len(resources)
