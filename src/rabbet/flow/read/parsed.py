"""The tree of a flow's nodes as parsed, which may have faults and has no names resolved.

`flow.check` turns it into the checked nodes of `flow.nodes`.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from rabbet.flow.nodes import Option
from rabbet.flow.read.mapping import MappingReader
from rabbet.flow.read.yaml_value import Written


class ParsedSequence(Struct, eq=False):
    """Nodes that run one after another: the flow's own, or one body of the block `owner`."""

    owner: ParsedNode | None
    prefix: str
    """What the addresses of its nodes start with."""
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
    """A point in the tree, just before the node at `index`. It decides which names are visible."""

    sequence: ParsedSequence
    index: int

    def outward(self) -> Iterator[Position]:
        """This position, then that of each block around it, innermost first."""
        position: Position | None = self
        while position:
            yield position
            position = position.sequence.owner.position if position.sequence.owner else None

    def blocks(self) -> list[ParsedNode]:
        """The blocks around this position, innermost first."""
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
    """One node, with its keys' values in `keys` and the parts that need more reading as fields."""

    id: str
    """Empty if the node has no id, or one that is not text."""
    position: Position
    keys: MappingReader
    kind_key: str = ""
    """The key that gives its kind, such as `map-from`. Empty if a fault hides the kind."""
    sequences: dict[str, ParsedSequence] = {}
    """A block's bodies, by branch name, case number or key."""
    whens: list[Written | None] = []
    carry: MappingReader | None = None
    options: tuple[Option, ...] | None = None
    """An `ask` node's options. None if a fault leaves the type of its answer unknown."""
    args: dict[str, Written | None] = {}
    section: str | None = None
    """The text under its `## id` heading. None if there is no such heading."""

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
            lent = {"carry": "carry", "gather": "gathered", "ledger": "ledger"}
            return ["previous", *(name for key, name in lent.items() if key in self.keys)]
        return ["ledger"] if self.kind == "map" and "ledger" in self.keys else []
