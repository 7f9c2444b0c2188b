"""The rules that look through blocks and calls: copies, and the depth of nesting."""

from collections.abc import Iterable

from rabbet.flow.check.library import WRITING_TOOLS
from rabbet.flow.check.uses import Reach, Uses
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.nodes import FLOW_SCOPE
from rabbet.flow.read import limits
from rabbet.flow.read.drafts import Draft


def check_reach(nodes: Iterable[Draft], uses: Uses) -> Reach:
    each = [_node(node, uses) for node in nodes]
    return Reach(
        depth=max((reach.depth for reach in each), default=0),
        writer=next((reach.writer for reach in each if reach.writer), None),
        commits=any(reach.commits for reach in each),
    )


def _node(node: Draft, uses: Uses) -> Reach:
    if node.sequences:
        inner = check_reach((n for each in node.sequences.values() for n in each.nodes), uses)
        _check_copies(node, inner.writer)
        return Reach(inner.depth + 1, inner.writer, inner.commits)
    blocks = node.spot.blocks()
    agents = uses.agents_of.get(node, ())
    writer = next((a.name for a in agents if not set(a.tools).isdisjoint(WRITING_TOOLS)), None)
    reach = Reach(0, writer, node.kind == "commit")
    if callee := uses.callees.get(node):
        reach = Reach(callee.reach.depth + 1, callee.reach.writer, callee.reach.commits)
        if len(blocks) + reach.depth > limits.MAX_BLOCKS:
            node.keys.fault("too-large", "flow", f"with the flows it calls, {limits.TOO_DEEP}")
    if copied := next((block for block in blocks if block.keys.get("copies")), None):
        _check_in_copy(node, reach, copied, blocks[: blocks.index(copied) + 1])
    return reach


def _check_copies(block: Draft, writer: str | None) -> None:
    keys = block.keys
    if not writer or keys.get("copies", "copies" in keys):
        return
    items = len(keys.get("map", ())) or keys.get("max", 0)
    if block.kind == "parallel":
        key, cure = "parallel", "add `copies: true`"
    elif block.kind == "map" and min(items, keys.get("concurrency", 1)) > 1:
        key, cure = block.kind_key, "add `copies: true`, or set `concurrency: 1`"
    else:
        return
    message = f"its branches run at once in one tree, and the agent {quoted(writer)} can write"
    keys.fault("copies-needed", key, f"{message}; {cure}")


def _check_in_copy(node: Draft, reach: Reach, copied: Draft, inner: list[Draft]) -> None:
    """`inner` has the blocks from the node out to `copied`, the nearest with copies."""
    block = quoted(copied.id)
    if reach.commits:
        what = "this commit" if node.kind == "commit" else "a commit of the called flow"
        message = f"{what} would be made in a copy; commit after {block}, when its work has landed"
        node.keys.fault("commit-in-copies", node.kind_key, message)
    if (memory := node.keys.get("memory")) and all(each.id != memory.value for each in inner):
        outer = (FLOW_SCOPE, *(each.id for each in copied.spot.blocks()))
        if memory.value in outer:
            cure = f"use {quoted(f'memory: {copied.id}')}, or a block inside it"
            message = f"one conversation would span the separate copies of {block}; {cure}"
            node.keys.fault("memory-outside-copies", "memory", message, memory)
