"""The type of each node's output, and of each name that a block lends.

A loop's body can read its own later nodes, through `previous` and `carry`. So types are worked
out on demand and once each, apart from the checks: no body is gone through twice.
"""

from collections.abc import Callable, Sequence

from rabbet.flow.check import scope, shapes
from rabbet.flow.check.shapes import MIXED, UNKNOWN, Shapes, ending, record
from rabbet.flow.conditions import FREE_STRING
from rabbet.flow.read import FlowFile, Written, limits
from rabbet.flow.read.drafts import Draft, Spot
from rabbet.flow.read.questions import forms_of
from rabbet.values.types import (
    STRING,
    TEXT,
    EnumType,
    Field,
    ListType,
    ObjectType,
    ValueType,
)

_LONGEST_CHAIN = 2 * limits.MAX_BLOCKS
"""Of types that wait for one another."""
_DEEPEST = limits.MAX_YAML_DEPTH


def steps_of(address: Written) -> tuple[str, ...]:
    return tuple(address.value.strip().split("."))


class Outputs:
    def __init__(self, file: FlowFile, shapes: Shapes, foreign: dict[Draft, ValueType]) -> None:
        """`foreign` has the outputs of the `flow` and `tool` nodes whose names were found."""
        self._file = file
        self._shapes = shapes
        self._foreign = foreign
        self._known: dict[tuple[str, Draft], ValueType] = {}
        self._waiting = 0
        self._too_deep = False
        for draft in file.drafts:  # In written order, which leaves few to wait for another.
            self.of(draft)

    def _once(self, what: str, node: Draft, work: Callable[[Draft], ValueType]) -> ValueType:
        if type := self._known.get((what, node)):
            return type
        if self._waiting < _LONGEST_CHAIN:
            self._waiting += 1
            type = work(node)
            self._waiting -= 1
        if type is None or self._shapes.of(type).depth > _DEEPEST:
            type = self._refuse(node)
        self._known[what, node] = type
        return type

    def _refuse(self, node: Draft) -> ValueType:
        if not self._too_deep:
            message = "this node's output is built from too many others; flatten the flow"
            node.keys.fault("too-large", node.kind_key, message)
        self._too_deep = True
        return UNKNOWN

    def of(self, node: Draft) -> ValueType:
        return self._once("output", node, self._output)

    def root(self, name: str, spot: Spot) -> ValueType | None:
        """The type of an address's first step, if that name is visible."""
        if name in self._file.doubts.names:
            return UNKNOWN
        if name in ("input", "diff"):
            return TEXT if name == "diff" else self._file.keys.get("input") or UNKNOWN
        if name == "item":
            return self._item(owner) if (owner := scope.innermost_map(spot)) else None
        if node := scope.ended(name, spot):
            return ending(self.of(node))
        block = scope.enclosing(name, spot)
        if block is None or not scope.lends(block):
            return None
        return record({part: self.lent(block, part) for part in scope.lends(block)})

    def lent(self, block: Draft, part: str) -> ValueType:
        if part == "ledger":
            return shapes.LEDGER
        return self._once(part, block, self._carry if part == "carry" else self._endings)

    def _output(self, node: Draft) -> ValueType:
        keys = node.keys
        match node.kind:
            case "agent" if "verdict" in keys:
                return UNKNOWN if "output" in keys or keys.is_faulty("verdict") else shapes.VERDICT
            case "agent":
                return keys.get("output") or (UNKNOWN if "output" in keys else TEXT)
            case "ask":
                return _answer(node)
            case "check" | "commit":
                return shapes.CHECK if node.kind == "check" else shapes.COMMIT
            case "choice":
                return self._choice(node) if keys.get("choice") else UNKNOWN
            case "parallel" if node.sequences:
                entries = {n: self._entry(node, s.nodes[-1]) for n, s in node.sequences.items()}
                return ObjectType({name: Field(entry) for name, entry in entries.items()})
            case "map":
                return ListType(self._entry(node, node.body.nodes[-1], item=self._item(node)))
            case "loop":
                return shapes.iterated(self._endings(node))
        return self._foreign.get(node, UNKNOWN)

    def _entry(self, block: Draft, last: Draft, **more: ValueType) -> ValueType:
        in_copies = block.keys.get("copies", "copies" in block.keys)
        return ending(self.of(last), {**more, **shapes.LANDING} if in_copies else more)

    def _endings(self, loop: Draft) -> ValueType:
        if loop.body.is_unread:
            return UNKNOWN
        return record({id: ending(self.of(node)) for id, node in loop.body.by_id.items()})

    def _choice(self, node: Draft) -> ValueType:
        case = {"case": EnumType(tuple(node.sequences))}
        lasts = [each.nodes[-1] for each in node.sequences.values() if each.nodes]
        if not lasts:
            return record(case)
        output = self.of(lasts[0])
        for last in lasts[1:]:
            output = self._shapes.common(output, self.of(last)) or MIXED
        optional = len(lasts) < len(node.sequences) or any("on-fail" in n.keys for n in lasts)
        return record({**case, "output?" if optional else "output": output})

    def _item(self, map: Draft) -> ValueType:
        def work(map: Draft) -> ValueType:
            self._known["item", map] = MIXED  # For a map over a list of its own entries.
            items = self._reach(map.keys.get("map-from"), map.spot)
            return items.item if isinstance(items, ListType) else _lost(items)

        return STRING if map.kind_key == "map" else self._once("item", map, work)

    def _carry(self, loop: Draft) -> ValueType:
        if loop.carry is None:
            return UNKNOWN
        first, next = self._reach(loop.carry.get("first"), loop.spot), loop.carry.get("next")
        if next and steps_of(next)[:2] == (loop.id, "carry"):
            later = _stepped(first, steps_of(next)[2:])
        else:
            later = self._reach(next, loop.body.end)
        if type := self._shapes.shared(first, later):
            return type
        found = f"`first` is {self._shapes.describe(first)}, `next` {self._shapes.describe(later)}"
        cure = "give them one type, or objects with a field of the same name and type"
        loop.keys.fault("carry-mismatch", "carry", f"{found}, and they share nothing; {cure}")
        return UNKNOWN

    def _reach(self, address: Written | None, spot: Spot) -> ValueType:
        """The type at an address, without working out more than lies on the way to it."""
        if address is None:
            return UNKNOWN
        name, *steps = steps_of(address)
        if name in self._file.doubts.names:
            return UNKNOWN
        if node := scope.ended(name, spot):
            return self._through(node, steps or ["output"])
        if (block := scope.enclosing(name, spot)) is None:
            return _stepped(self.root(name, spot) or UNKNOWN, steps)
        if not steps or steps[0] not in scope.lends(block):
            return UNKNOWN
        if steps[0] == "previous" and steps[1:] and steps[1] in block.body.by_id:
            return self._through(block.body.by_id[steps[1]], steps[2:])
        return _stepped(self.lent(block, steps[0]), steps[1:])

    def _through(self, node: Draft, steps: list[str]) -> ValueType:
        """The type at these steps from a node's ending."""
        while True:
            match node.kind, steps:
                case "loop", ["output", "last", id, *rest] if id in node.body.by_id:
                    node, steps = node.body.by_id[id], rest
                case "parallel", ["output", branch, "output", *_] if branch in node.sequences:
                    node, steps = node.sequences[branch].nodes[-1], steps[2:]
                case _:
                    return _stepped(ending(self.of(node)), steps)


def _stepped(type: ValueType, steps: Sequence[str]) -> ValueType:
    for step in steps:
        if not isinstance(type, ObjectType) or step not in type.fields:
            return _lost(type)
        type = type.fields[step].type
    return type


def _lost(type: ValueType) -> ValueType:
    """Past an address's wrong step, which is reported where the address is checked."""
    return UNKNOWN if type is not MIXED else type


def _answer(node: Draft) -> ValueType:
    if node.options is None:
        return UNKNOWN
    match forms_of(node.keys):
        case ["confirm"]:
            return shapes.CONFIRMATION
        case ["ask-from"]:
            return shapes.answer(FREE_STRING)
        case ["options"]:
            return shapes.answer(EnumType(tuple(option.label for option in node.options)))
    return STRING
