"""Finding things in a checked flow."""

import re
from collections.abc import Iterator, Sequence

from rabbet.flow.nodes import (
    Address,
    AgentNode,
    AskNode,
    CallNode,
    CheckedFlow,
    CommitNode,
    LoopNode,
    MapNode,
    Node,
    ParallelNode,
    ToolNode,
    sequences,
)

_COUNT = re.compile(r"#\d+|\[\d+\]")


def placed_nodes(flow: CheckedFlow) -> Iterator[tuple[Node, str | None]]:
    """Each node with the model that its flow or a caller sets, those of called flows too."""
    seen: set[tuple[str, str | None]] = set()

    def within(nodes: Sequence[Node], model: str | None) -> Iterator[tuple[Node, str | None]]:
        for node in nodes:
            yield node, model
            inner = model
            if isinstance(node, CallNode):
                inner = node.flow.model or model
                if (node.flow.name, inner) in seen:
                    continue
                seen.add((node.flow.name, inner))
            for sequence in sequences(node).values():
                yield from within(sequence, inner)

    return within(flow.nodes, flow.model)


def every_node(flow: CheckedFlow) -> Iterator[Node]:
    return (node for node, _ in placed_nodes(flow))


def uses_copies(flow: CheckedFlow) -> bool:
    return any(isinstance(node, MapNode | ParallelNode) and node.copies for node in every_node(flow))


def addresses_of(node: Node) -> list[Address]:
    """The values that go into a node itself. Conditions only steer, and are not among them."""
    given: Sequence[object] = ()
    match node:
        case AgentNode():
            given = (node.agent_from, *node.reads)
        case AskNode():
            given = (node.question, *node.reads)
        case ToolNode():
            given = tuple(node.args.values())
        case CommitNode():
            given = (node.message,)
        case CallNode():
            given = (node.input,)
        case MapNode():
            given = (node.items,)
        case LoopNode() if node.carry:
            given = (node.carry.first, node.carry.next)
    return [each for each in given if isinstance(each, Address)]


def address_of(path: str) -> str:
    """A visit's path without its iterations and items: `deliver/work/code`."""
    return _COUNT.sub("", path)


def is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}/", f"{outer}#", f"{outer}["))
