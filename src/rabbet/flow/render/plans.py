"""A flow as a tree, with the worst case of each node and of the whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict

import msgspec
from msgspec import Struct

from rabbet.flow.nodes import CallNode, CheckedFlow, ChoiceNode, Node, ParallelNode, sequences
from rabbet.flow.render.bounds import Bound
from rabbet.flow.render.labels import detail, one_line
from rabbet.flow.render.measure import Measures

MAX_CALLED_NODES = 2000
"""Past this, a `flow` node keeps its figures and is shown closed: calls of calls multiply."""


class PlanNode(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """Its figures are for one visit, whatever loops and maps are around it."""

    id: str
    address: str
    """Its visit path without iterations and items, as a dry run's script names it."""
    kind: str
    detail: str
    turns: int
    model_calls: int
    seconds: float
    when: dict[str, str] = {}
    """A choice's conditions, by case."""
    sequences: dict[str, list[PlanNode]] = {}
    """By branch name, case, `do`, or the called flow's name."""


class Plan(Struct, frozen=True, kw_only=True, rename="camel"):
    name: str
    turns: int
    model_calls: int
    """Agents' steps. A request that is sent again, or to a failover model, is still one."""
    seconds: float
    nodes: list[PlanNode]
    notes: list[str]
    """What the figures and the tree leave out."""

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self)
        return document


def plan(flow: CheckedFlow, *, timeout: float | None = None) -> Plan:
    """`timeout` is the run's option, which wins over every agent node's own."""
    measures = Measures(flow, timeout)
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
    """The nodes in it, itself included. A called flow is not entered."""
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
        if id(callee) not in self.sizes:
            self.sizes[id(callee)] = sum(map(_size, callee.nodes))
        if self.sizes[id(callee)] > self.room:
            self.cut = True
            return False
        self.room -= self.sizes[id(callee)]
        return True
