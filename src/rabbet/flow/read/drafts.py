"""Nodes as they were read: perhaps faulty, with no name resolved yet."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from rabbet.flow.nodes import Option
from rabbet.flow.read.keys import Keys
from rabbet.flow.read.written import Written


class Sequence(Struct, eq=False):
    owner: Draft | None
    prefix: str
    """Of its nodes' addresses."""
    nodes: list[Draft] = []
    by_id: dict[str, Draft] = {}

    @property
    def end(self) -> Spot:
        return Spot(self, len(self.nodes))

    @property
    def is_unread(self) -> bool:
        """Whether a fault hides some of its nodes."""
        return any(not node.keys.written.keys for node in self.nodes)


class Spot(Struct, frozen=True):
    """Just before a sequence's node number `index`: what is visible follows from that."""

    sequence: Sequence
    index: int

    def outward(self) -> Iterator[Spot]:
        """Itself, then the spot of each block around it."""
        spot: Spot | None = self
        while spot:
            yield spot
            spot = spot.sequence.owner.spot if spot.sequence.owner else None

    def blocks(self) -> list[Draft]:
        """Those around it, innermost first."""
        return [spot.sequence.owner for spot in self.outward() if spot.sequence.owner]


class Draft(Struct, eq=False, kw_only=True):
    id: str
    """Empty if it has none."""
    spot: Spot
    keys: Keys
    kind_key: str = ""
    """Such as `map-from`. Empty where a fault hides the kind, and all that follows from it."""
    sequences: dict[str, Sequence] = {}
    """By branch name, case number or key."""
    whens: list[Written | None] = []
    carry: Keys | None = None
    options: tuple[Option, ...] | None = None
    """None unless all are sound."""
    args: dict[str, Written | None] = {}
    section: str = ""

    @property
    def kind(self) -> str:
        return self.kind_key.removesuffix("-from")

    @property
    def address(self) -> str:
        return self.spot.sequence.prefix + (self.id or f"({self.spot.index + 1})")

    @property
    def body(self) -> Sequence:
        return self.sequences["do"]
