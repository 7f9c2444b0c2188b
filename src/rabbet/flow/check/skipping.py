"""Warns of a node that needs the output of another, which that one's `when` may skip."""

from collections.abc import Iterator

from rabbet.flow import nodes
from rabbet.flow.check.outputs import OutputTypes
from rabbet.flow.conditions import Condition
from rabbet.flow.conditions.tree import addresses_in
from rabbet.flow.nodes import Address, Assembly, Formula, Node
from rabbet.flow.read.parsed import ParsedNode


def warn_of_skipped(node: ParsedNode, built: Node, outputs: OutputTypes) -> None:
    """A node that runs only under a condition of its own is trusted to have a fitting one."""
    blocks = node.position.blocks()
    if any(block.kind == "choice" or "when" in block.keys for block in blocks):
        return
    given = [built.when] if built.when else _needs(built)
    for name in dict.fromkeys(name for each in given for name in _outputs_read(each)):
        if (other := node.position.ended(name)) and outputs.may_be_skipped(other):
            message = (
                f"`{name}` has no output when its `when` is false, and this node would then fail; "
                f"test `has({name}.output)` first, or write `{name}.?output.orValue(…)`"
            )
            key = "when" if built.when else node.kind_key
            where = node.keys.written.keys.get(key, node.keys.written)
            node.keys.report.warn("may-be-skipped", where, node.keys.at(key), message)


def _needs(node: Node) -> list[object]:
    match node:
        case nodes.ToolNode():
            args = node.args.items()
            return [v for k, v in args if not (k in node.defaults and isinstance(v, Address))]
        case nodes.ChoiceNode():
            return [node.cases[0].when] if node.cases else []  # It may guard the later ones.
        case nodes.LoopNode():
            return [node.carry and node.carry.first]
    keys = ("agent_from", "value", "question", "message", "input", "items")
    return [getattr(node, key, None) for key in keys]


def _outputs_read(given: object) -> Iterator[str]:
    """The nodes whose output it reads with no guard."""
    match given:
        case Address(path=path) if given.bare or path[1:2] == ("output",):
            yield path[0]
        case Assembly(parts=dict() as parts):
            yield from (
                n for k, v in parts.items() if k not in given.optional for n in _outputs_read(v)
            )
        case Assembly():
            yield from (name for part in given.parts for name in _outputs_read(part))
        case Formula():
            yield from _outputs_read(given.expression)
        case Condition():
            paths = list(addresses_in(given.tree))
            guarded = {path.names[0] for path, is_guard in paths if is_guard}
            names = (path.names[0] for path, _ in paths if path.names[1:2] == ("output",))
            yield from (name for name in names if name not in guarded)
