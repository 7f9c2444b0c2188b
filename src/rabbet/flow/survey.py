"""Finding things in a checked flow."""

from collections.abc import Iterator, Sequence

from rabbet.flow.check import BUILTIN_TOOLS
from rabbet.flow.nodes import (
    Address,
    AgentNode,
    AskNode,
    CallNode,
    CheckedFlow,
    CheckNode,
    CommitNode,
    LoopNode,
    MapNode,
    Node,
    ParallelNode,
    ToolNode,
    Value,
    ValueNode,
    addresses_in,
    sequences,
)
from rabbet.sandbox import Sandbox, combined


def placed_nodes(flow: CheckedFlow) -> Iterator[tuple[Node, CheckedFlow]]:
    """Each node, in called flows too, with the flow whose `model` applies to it."""
    seen: set[tuple[str, str | None]] = set()

    def within(nodes: Sequence[Node], setter: CheckedFlow) -> Iterator[tuple[Node, CheckedFlow]]:
        for node in nodes:
            yield node, setter
            inner = setter
            if isinstance(node, CallNode):
                inner = node.flow if node.flow.model else setter
                if (node.flow.name, inner.model) in seen:
                    continue
                seen.add((node.flow.name, inner.model))
            for sequence in sequences(node).values():
                yield from within(sequence, inner)

    return within(flow.nodes, flow)


def every_node(flow: CheckedFlow) -> Iterator[Node]:
    return (node for node, _ in placed_nodes(flow))


def sandbox_of(flow: CheckedFlow) -> Sandbox | None:
    """The run's sandbox. The nodes share a tree, so one file that asks for it confines them all."""
    called = (node.flow.sandbox for node in every_node(flow) if isinstance(node, CallNode))
    return combined(flow.sandbox, *called, *(agent.sandbox for agent in flow.agents.values()))


def has_copies(node: Node) -> bool:
    return isinstance(node, MapNode | ParallelNode) and node.copies


def uses_copies(flow: CheckedFlow) -> bool:
    return any(map(has_copies, every_node(flow)))


def writes_to_git(flow: CheckedFlow) -> bool:
    return any(has_copies(node) or isinstance(node, CommitNode) for node in every_node(flow))


def needs_git(node: Node) -> bool:
    count = node.concurrency if isinstance(node, MapNode) else 1
    addresses = [*addresses_of(node), *([] if isinstance(count, int) else addresses_in(count))]
    reads_diff = any(address.path[0] == "diff" for address in addresses)
    return reads_diff or has_copies(node) or isinstance(node, CommitNode)


def uses_tree(flow: CheckedFlow) -> bool:
    """Whether a node or a built-in tool of it works in the working tree."""
    tools = {tool for agent in flow.agents.values() for tool in agent.tools}
    return not tools.isdisjoint(BUILTIN_TOOLS) or any(
        needs_git(node) or isinstance(node, CheckNode) for node in every_node(flow)
    )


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
        case ValueNode():
            given = (node.value,)
        case CommitNode():
            given = (node.message,)
        case CallNode():
            given = (node.input,)
        case MapNode():
            given = (node.items,)
        case LoopNode(carry=carry):
            given = (carry and carry.first, carry and carry.next, node.gather)
    return [address for each in given if isinstance(each, Value) for address in addresses_in(each)]
