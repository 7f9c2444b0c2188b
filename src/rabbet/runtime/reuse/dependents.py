"""Which visits of a run took something from a given one, however indirectly."""

import re
from typing import cast

from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.flow.nodes import Address, AgentNode, CallNode, Leaf, LoopNode, MapNode, Node, ValueNode
from rabbet.flow.survey import addresses_of
from rabbet.flow.walk import Entered, Visit
from rabbet.flow.walk.visits import AgentVisit


def is_forced(path: str, start: str) -> bool:
    """`start` is a visit's path, or a node's address, which stands for all of its visits."""
    return any(VisitPath(each).is_within(start) for each in (path, VisitPath(path).address))


class Dependents:
    """Follow a run's changes in order; `path in dependents` then says whether a visit is one."""

    def __init__(self, start: str) -> None:
        self._start = start
        self._nodes: dict[str, Node] = {}
        self._touched: set[str] = set()
        """The paths that are dependents, or have one inside."""
        self._wholly: set[str] = set()
        """The blocks whose items or input came from one."""

    def __contains__(self, path: str) -> bool:
        return path in self._touched

    def follow(self, change: Entered | Visit) -> None:
        path = change.path
        if isinstance(change, Entered):
            node = self._nodes[path] = cast(Node, change.node)
            if self._depends(path, node):
                self._touched.update(_enclosing(path))
                self._wholly.add(path)
        elif isinstance(change, AgentVisit) and VisitKey.parse(change.after or "").path in self:
            self._touched.update(_enclosing(path))

    def _depends(self, path: str, node: Node) -> bool:
        if is_forced(path, self._start):
            return isinstance(node, Leaf | ValueNode | CallNode) or path == self._start
        if isinstance(node, AgentNode) and node.verdict and self._lends(path, node.verdict):
            return True
        return any(self._brings(path, address) for address in addresses_of(node))

    def _brings(self, path: str, address: Address) -> bool:
        root, blocks = address.path[0], self._blocks_around(path)
        if root in ("input", "item"):
            kind = CallNode if root == "input" else MapNode
            return next((at for at, node in blocks if isinstance(node, kind)), "") in self._wholly
        if root == "diff":
            return False  # Its text is in the prompt, and is compared as such.
        if any(node.id == root for _, node in blocks):
            return self._lends(path, root, address.path[1:])
        siblings = (f"{prefix}/{root}".lstrip("/") for prefix in [*_enclosing(path)[1:], ""])
        return next((each for each in siblings if each in self._nodes), "") in self._touched

    def _lends(self, path: str, block: str, fields: tuple[str, ...] = ()) -> bool:
        at, node = next(each for each in self._blocks_around(path) if each[1].id == block)
        count = re.match(r"#(\d+)|\[\d+\]|", path[len(at) :])
        assert count is not None
        if isinstance(node, LoopNode) and fields[:1] == ("previous",):
            before = "/".join([f"{at}#{int(count[1]) - 1}", *fields[1:2]])
            return before in self._touched
        return (at if isinstance(node, LoopNode) else at + count[0]) in self._touched

    def _blocks_around(self, path: str) -> list[tuple[str, Node]]:
        return [(at, self._nodes[at]) for at in _enclosing(path)[1:] if at in self._nodes]


def _enclosing(path: str) -> list[str]:
    """`path`, then each block, iteration, item and branch that it is in, innermost first."""
    return [path, *VisitPath(path).enclosing]
