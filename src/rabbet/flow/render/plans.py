"""Builds a flow's plan: its tree of nodes, with the worst case of each and of the whole."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, TypedDict

import msgspec
from msgspec import Struct

from rabbet.flow.nodes import CallNode, CheckedFlow, ChoiceNode, Node, ParallelNode, sequences
from rabbet.flow.render.bounds import Bound
from rabbet.flow.render.labels import detail, one_line
from rabbet.flow.render.measure import Measures

MAX_CALLED_NODES = 2000
"""The most nodes of called flows that a plan shows, since calls within calls multiply.

Beyond this, a `flow` node keeps its figures but its nodes are not listed.
"""


class PlanNode(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """One node of a plan. Its figures are for one visit, whatever loops and maps are around it.

    Attributes:
        id: The node's id.
        address: Its visit path without iterations and items, as a dry run's script names it.
        kind: Its kind, such as `agent` or `loop`.
        detail: Its main settings, in a few words.
        turns: The most agent turns that it can take.
        model_calls: The most model calls that it can make.
        seconds: The longest that it can take.
        when: A choice's conditions, by case.
        sequences: The nodes inside it, by branch name, case, `do`, or the called flow's name.
    """

    id: str
    address: str
    kind: str
    detail: str
    turns: int
    model_calls: int
    seconds: float
    when: dict[str, str] = {}
    sequences: dict[str, list[PlanNode]] = {}


class Plan(Struct, frozen=True, kw_only=True, rename="camel"):
    """A flow's nodes, and the most that a run of it can use.

    Attributes:
        name: The flow's name.
        turns: The most agent turns that a run can take.
        model_calls: The most model calls. A request that is sent again, or to a failover model,
            still counts as one.
        seconds: The longest that a run can take.
        nodes: The top-level nodes.
        notes: What the figures and the tree leave out.
    """

    name: str
    turns: int
    model_calls: int
    seconds: float
    nodes: list[PlanNode]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON data, with camelCase keys."""
        document: dict[str, Any] = msgspec.to_builtins(self)
        return document


def plan(
    flow: CheckedFlow, *, timeout: float | None = None, with_agents: Collection[str] = ()
) -> Plan:
    """Work out the most that a flow can use, without running it.

    Args:
        flow: The flow.
        timeout: The run's `timeout` option in seconds, which overrides that of every agent node.
        with_agents: The Python tools that run agents of their own, for a note.
    """
    measures = Measures(flow, timeout, with_agents)
    tree = _Tree(measures)
    nodes = tree.sequence(flow.nodes, "", measures.timeout)
    notes = list(measures.notes)
    if tree.cut:
        notes.append("some called flows are too large to show; the figures include them")
    return Plan(name=flow.name, nodes=nodes, notes=notes, **_figures(measures.whole))


class _Figures(TypedDict):
    turns: int
    model_calls: int
    seconds: float


def _figures(bound: Bound) -> _Figures:
    fractional = bound.time % 1000 and bound.time < 2**53
    seconds = bound.time / 1000 if fractional else -(-bound.time // 1000)
    return {"turns": bound.turns, "model_calls": bound.model_calls, "seconds": seconds}


def _size(node: Node) -> int:
    """Count a node and the nodes inside it, but not those of the flows that it calls."""
    inner = () if isinstance(node, CallNode) else sequences(node).values()
    return 1 + sum(_size(each) for sequence in inner for each in sequence)


class _Tree:
    def __init__(self, measures: Measures) -> None:
        self.measures = measures
        self.sizes: dict[int, int] = {}
        self.room = MAX_CALLED_NODES
        self.cut = False

    def sequence(self, nodes: Sequence[Node], prefix: str, timeout: float) -> list[PlanNode]:
        return [self.node(node, prefix + node.id, timeout) for node in nodes]

    def node(self, node: Node, address: str, timeout: float) -> PlanNode:
        figures, inner = _figures(self.measures.of(node, timeout)), sequences(node)
        if isinstance(node, CallNode):
            timeout = node.flow.timeout or timeout
            inner = inner if self.expands(node.flow) else {}
        cases = node.cases if isinstance(node, ChoiceNode) else ()
        shown = {}
        for label, nodes in inner.items():
            prefix = f"{address}/{label}/" if isinstance(node, ParallelNode) else f"{address}/"
            shown[label] = self.sequence(nodes, prefix, timeout)
        return PlanNode(
            id=node.id,
            address=address,
            kind=node.kind,
            detail=detail(node),
            when={str(n): one_line(case.when.source) for n, case in enumerate(cases, 1)},
            sequences=shown,
            **figures,
        )

    def expands(self, callee: CheckedFlow) -> bool:
        """Whether there is still room to show a called flow's nodes. If so, the room is taken."""
        if id(callee) not in self.sizes:
            self.sizes[id(callee)] = sum(map(_size, callee.nodes))
        if self.sizes[id(callee)] > self.room:
            self.cut = True
            return False
        self.room -= self.sizes[id(callee)]
        return True
