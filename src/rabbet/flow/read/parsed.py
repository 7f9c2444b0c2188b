"""Nodes as they were read: perhaps faulty, with no name resolved yet."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from rabbet.flow.nodes import Option
from rabbet.flow.read.mapping import MappingReader
from rabbet.flow.read.yaml_value import Written


class ParsedSequence(Struct, eq=False):
    owner: ParsedNode | None
    prefix: str
    """Of its nodes' addresses."""
    nodes: list[ParsedNode] = []
    by_id: dict[str, ParsedNode] = {}

    @property
    def end(self) -> Position:
        return Position(self, len(self.nodes))

    @property
    def is_unread(self) -> bool:
        """Whether a fault hides some of its nodes."""
        return any(not node.keys.written.keys for node in self.nodes)


class Position(Struct, frozen=True):
    """Just before a sequence's node number `index`: what is visible follows from that."""

    sequence: ParsedSequence
    index: int

    def outward(self) -> Iterator[Position]:
        """Itself, then the spot of each block around it."""
        position: Position | None = self
        while position:
            yield position
            position = position.sequence.owner.position if position.sequence.owner else None

    def blocks(self) -> list[ParsedNode]:
        """Those around it, innermost first."""
        return [position.sequence.owner for position in self.outward() if position.sequence.owner]

    def ended(self, name: str) -> ParsedNode | None:
        """The node with this id, if it comes earlier in this sequence or in one around it."""
        for each in self.outward():
            if (node := each.sequence.by_id.get(name)) and node.position.index < each.index:
                return node
        return None

    def enclosing(self, name: str) -> ParsedNode | None:
        """The block with this id, if this position is inside it."""
        return next((block for block in self.blocks() if block.id == name), None)

    def innermost_map(self) -> ParsedNode | None:
        return next((block for block in self.blocks() if block.kind == "map"), None)


class ParsedNode(Struct, eq=False, kw_only=True):
    id: str
    """Empty if it has none."""
    position: Position
    keys: MappingReader
    kind_key: str = ""
    """Such as `map-from`. Empty where a fault hides the kind, and all that follows from it."""
    sequences: dict[str, ParsedSequence] = {}
    """By branch name, case number or key."""
    whens: list[Written | None] = []
    carry: MappingReader | None = None
    options: tuple[Option, ...] | None = None
    """None unless all are sound."""
    args: dict[str, Written | None] = {}
    section: str | None = None

    @property
    def kind(self) -> str:
        return self.kind_key.removesuffix("-from")

    @property
    def address(self) -> str:
        return self.position.sequence.prefix + (self.id or f"({self.position.index + 1})")

    @property
    def body(self) -> ParsedSequence:
        return self.sequences["do"]

    @property
    def provides(self) -> list[str]:
        """The names that can follow this block's id inside it, as in `deliver.previous`."""
        if self.kind == "loop":
            return ["previous", *(key for key in ("carry", "ledger") if key in self.keys)]
        return ["ledger"] if self.kind == "map" and "ledger" in self.keys else []
