"""Works out the type of every node's output, and of every name that an address can start with.

The file has three parts: the fixed output types of the node kinds, `TypeCache` for comparing types
cheaply, and `OutputTypes`, which gives the types in one flow.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import get_args

from msgspec import Struct

from rabbet.events import FailureKind
from rabbet.flow.conditions import FREE_STRING
from rabbet.flow.conditions.comparable import ANYTHING, kind
from rabbet.flow.read import FlowFile, Written, limits
from rabbet.flow.read.parsed import ParsedNode, Position
from rabbet.flow.read.questions import answer_keys
from rabbet.values import describe
from rabbet.values.types import (
    BOOLEAN,
    INTEGER,
    STRING,
    TEXT,
    EnumType,
    Field,
    ListType,
    ObjectType,
    TextType,
    ValueType,
)

UNKNOWN = ANYTHING
"""The type of something that already has a fault. Any use of it is allowed, to avoid a second."""
MIXED = TextType(title="of no one type")
"""The type of a value that may have several types. Like text, it can only be read whole."""
MIXED_CURE = "a choice's `output` has a type only if all its cases end on the same type"

_MOST_DESCRIBED = 40


def record(fields: Mapping[str, ValueType]) -> ObjectType:
    """Make an object type. A field whose name ends in `?` is optional."""
    return ObjectType({n.removesuffix("?"): Field(t, n.endswith("?")) for n, t in fields.items()})


_ERROR = record({"kind": EnumType(get_args(FailureKind)), "message": STRING})
LANDING: dict[str, ValueType] = {"landed": BOOLEAN, "refused?": STRING, "branch?": STRING}
LEDGER = ListType(record({"id": STRING, "text": STRING}))
VERDICT = record({"approved": BOOLEAN, "remarks?": STRING})
CHECK = record({"passed": BOOLEAN, "report": STRING})
COMMIT = record({"committed": BOOLEAN, "sha?": STRING, "branch": STRING})
CONFIRMATION = record({"yes": BOOLEAN})
_STOP = EnumType(("until", "give-up", "cap"))


def ending(output: ValueType, more: Mapping[str, ValueType] = {}) -> ObjectType:
    """The type that a node's id has once the node has ended: `{ ok, output?, error? }`."""
    return record({"ok": BOOLEAN, "output?": output, "error?": _ERROR, **more})


def loop_output(last: ValueType) -> ObjectType:
    return record({"converged": BOOLEAN, "stop": _STOP, "iterations": INTEGER, "last": last})


def answer(type: ValueType) -> ObjectType:
    """The output type of a question that has options."""
    return record({"answered": BOOLEAN, "answer?": type, "custom?": BOOLEAN})


class TypeInfo(Struct, frozen=True):
    """What the checker needs to know about a type and everything nested in it."""

    bare: ValueType
    """The type without bounds and descriptions. Equal types share one such object."""
    depth: int
    parts: int
    """How many types it is made of, itself included."""
    unknown: bool
    """Whether it is or contains `UNKNOWN`. `mixed` says the same of `MIXED`."""
    mixed: bool


class TypeCache:
    """Analyses and compares types, looking at each part only once.

    Output types share their parts, so a type written out can be far larger than the flow that makes
    it. Each part is therefore remembered by its identity.
    """

    def __init__(self) -> None:
        self._info: dict[int, tuple[ValueType, TypeInfo]] = {}
        self._bare: dict[Hashable, ValueType] = {}

    def of(self, type: ValueType) -> TypeInfo:
        if id(type) not in self._info:
            # The type is stored too, so that Python cannot reuse its id for another.
            self._info[id(type)] = type, self._analyse(type)
        return self._info[id(type)][1]

    def _analyse(self, type: ValueType) -> TypeInfo:
        inner: list[TypeInfo] = []
        key: Hashable
        bare = type
        if isinstance(type, ObjectType):
            inner = [self.of(field.type) for field in type.fields.values()]
            named = zip(type.fields.items(), inner, strict=True)
            bare = ObjectType({name: Field(t.bare, f.optional) for (name, f), t in named})
            key = frozenset((name, f.optional, id(f.type)) for name, f in bare.fields.items())
        elif isinstance(type, ListType):
            inner = [self.of(type.item)]
            bare, key = ListType(inner[0].bare), (id(inner[0].bare),)
        elif isinstance(type, EnumType):
            bare, key = EnumType(type.values), frozenset(type.values)
        elif type is UNKNOWN or type is MIXED or type is FREE_STRING:
            key = id(type)
        else:
            bare, key = type.__class__(), type.__class__
        return TypeInfo(
            bare=self._bare.setdefault(key, bare),
            depth=1 + max((each.depth for each in inner), default=0),
            parts=1 + sum(each.parts for each in inner),
            unknown=type is UNKNOWN or any(each.unknown for each in inner),
            mixed=type is MIXED or any(each.mixed for each in inner),
        )

    def public(self, type: ValueType) -> ValueType | None:
        """The type as a checked flow states it, which is None if any part of it is `MIXED`."""
        return None if self.of(type).mixed else type

    def common(self, a: ValueType, b: ValueType) -> ValueType | None:
        """The one type that both have, ignoring bounds and descriptions. None if they differ."""
        first, second = self.of(a), self.of(b)
        if first.unknown or second.unknown:
            return UNKNOWN
        return a if a is b else first.bare if first.bare is second.bare else None

    def shared(self, a: ValueType, b: ValueType) -> ValueType | None:
        """The type of what values of both types have in common, or None if that is nothing.

        For objects, that is the fields with the same name and type. For lists, it is a list of what
        their items have in common.
        """
        if same := self.common(a, b):
            return same
        if isinstance(a, ListType) and isinstance(b, ListType):
            item = self.shared(a.item, b.item)
            return item and ListType(item)
        if isinstance(a, ObjectType) and isinstance(b, ObjectType):
            fields = {
                name: Field(type, field.optional or other.optional)
                for name, field in a.fields.items()
                if (other := b.fields.get(name)) and (type := self.common(field.type, other.type))
            }
            return ObjectType(fields) if fields else None
        bare = (self.of(a).bare, self.of(b).bare)
        return TEXT if all(each in (TEXT, STRING, FREE_STRING) for each in bare) else None

    def describe(self, type: ValueType) -> str:
        """The type as a message names it. A very large one is named only by its kind."""
        if type is MIXED:
            return f"of no one type ({MIXED_CURE})"
        if self.of(type).parts > _MOST_DESCRIBED or isinstance(type, TextType):
            return kind(type)
        return f"`{describe(type)[:400]}`"


_LONGEST_CHAIN = 2 * limits.MAX_BLOCKS
"""How many types may be waiting for one another at once. It keeps the stack from overflowing."""
_DEEPEST = limits.MAX_YAML_DEPTH


def steps_of(address: Written) -> tuple[str, ...]:
    """Split an address at its dots."""
    return tuple(address.value.strip().split("."))


class OutputTypes:
    """Gives the types of one flow's nodes, and of the names that its addresses start with.

    A loop's body can read its own later nodes, through `previous` and `carry`, so the types cannot
    be worked out in one pass from the top. Each is worked out when first needed and then
    remembered.

    Args:
        file: The flow.
        cache: The cache, which is shared with the flows that this one calls.
        external: The output types of the `flow` and `tool` nodes whose targets were found.
    """

    def __init__(
        self, file: FlowFile, cache: TypeCache, external: dict[ParsedNode, ValueType]
    ) -> None:
        self._file = file
        self._cache = cache
        self._external = external
        self._known: dict[tuple[str, ParsedNode], ValueType] = {}
        self._waiting = 0
        self._too_deep = False
        for node in file.drafts:  # Written order keeps the chains of waiting types short.
            self.of(node)

    def _memoised(
        self, what: str, node: ParsedNode, work: Callable[[ParsedNode], ValueType]
    ) -> ValueType:
        if type := self._known.get((what, node)):
            return type
        is_limited = not self._file.report.is_saved
        if self._waiting < _LONGEST_CHAIN or not is_limited:
            self._waiting += 1
            type = work(node)
            self._waiting -= 1
        if type is None or (self._cache.of(type).depth > _DEEPEST and is_limited):
            type = self._refuse(node)
        self._known[what, node] = type
        return type

    def _refuse(self, node: ParsedNode) -> ValueType:
        if not self._too_deep:
            message = "this node's output is built from too many others; flatten the flow"
            node.keys.fault("too-large", node.kind_key, message)
        self._too_deep = True
        return UNKNOWN

    def of(self, node: ParsedNode) -> ValueType:
        """The type of a node's output."""
        return self._memoised("output", node, self._output)

    def root(self, name: str, position: Position) -> ValueType | None:
        """The type of an address's first step, if that name is visible."""
        if name in self._file.doubts.names:
            return UNKNOWN
        if name in ("input", "diff"):
            return TEXT if name == "diff" else self._file.keys.get("input") or UNKNOWN
        if name == "item":
            return self._item(owner) if (owner := position.innermost_map()) else None
        if node := position.ended(name):
            return ending(self.of(node))
        block = position.enclosing(name)
        if block is None or not block.provides:
            return None
        return record({part: self.provided(block, part) for part in block.provides})

    def provided(self, block: ParsedNode, part: str) -> ValueType:
        """The type of `previous`, `carry` or `ledger` inside a block."""
        if part == "ledger":
            return LEDGER
        return self._memoised(part, block, self._carry if part == "carry" else self._endings)

    def _output(self, node: ParsedNode) -> ValueType:
        keys = node.keys
        match node.kind:
            case "agent" if "verdict" in keys:
                return UNKNOWN if "output" in keys or keys.is_faulty("verdict") else VERDICT
            case "agent":
                return keys.get("output") or (UNKNOWN if "output" in keys else TEXT)
            case "ask":
                return _answer(node)
            case "check" | "commit":
                return CHECK if node.kind == "check" else COMMIT
            case "choice":
                return self._choice(node) if keys.get("choice") else UNKNOWN
            case "parallel" if node.sequences:
                entries = {n: self._entry(node, s.nodes[-1]) for n, s in node.sequences.items()}
                return ObjectType({name: Field(entry) for name, entry in entries.items()})
            case "map":
                return ListType(self._entry(node, node.body.nodes[-1], item=self._item(node)))
            case "loop":
                return loop_output(self._endings(node))
        return self._external.get(node, UNKNOWN)

    def _entry(self, block: ParsedNode, last: ParsedNode, **more: ValueType) -> ValueType:
        """The type of one branch or item in a block's output. `last` is its last node."""
        in_copies = block.keys.get("copies", "copies" in block.keys)
        return ending(self.of(last), {**more, **LANDING} if in_copies else more)

    def _endings(self, loop: ParsedNode) -> ValueType:
        """The type of one iteration of a loop: the ending of each node in its body, by id."""
        if loop.body.is_unread:
            return UNKNOWN
        return record({id: ending(self.of(node)) for id, node in loop.body.by_id.items()})

    def _choice(self, node: ParsedNode) -> ValueType:
        case = {"case": EnumType(tuple(node.sequences))}
        lasts = [each.nodes[-1] for each in node.sequences.values() if each.nodes]
        if not lasts:
            return record(case)
        output = self.of(lasts[0])
        for last in lasts[1:]:
            output = self._cache.common(output, self.of(last)) or MIXED
        optional = len(lasts) < len(node.sequences) or any("on-fail" in n.keys for n in lasts)
        return record({**case, "output?" if optional else "output": output})

    def _item(self, map: ParsedNode) -> ValueType:
        def work(map: ParsedNode) -> ValueType:
            # A map may run over its own earlier output. This entry ends that recursion.
            self._known["item", map] = MIXED
            items = self._type_at(map.keys.get("map-from"), map.position)
            return items.item if isinstance(items, ListType) else _after_bad_step(items)

        return STRING if map.kind_key == "map" else self._memoised("item", map, work)

    def _carry(self, loop: ParsedNode) -> ValueType:
        if loop.carry is None:
            return UNKNOWN
        first, next = self._type_at(loop.carry.get("first"), loop.position), loop.carry.get("next")
        if next and steps_of(next)[:2] == (loop.id, "carry"):
            later = _field_type(first, steps_of(next)[2:])
        else:
            later = self._type_at(next, loop.body.end)
        if type := self._cache.shared(first, later):
            return type
        found = f"`first` is {self._cache.describe(first)}, `next` {self._cache.describe(later)}"
        cure = "give them one type, or objects with a field of the same name and type"
        loop.keys.fault("carry-mismatch", "carry", f"{found}, and they share nothing; {cure}")
        return UNKNOWN

    def _type_at(self, address: Written | None, position: Position) -> ValueType:
        """The type at an address, without working out more than lies on the way to it."""
        if address is None:
            return UNKNOWN
        name, *steps = steps_of(address)
        if name in self._file.doubts.names:
            return UNKNOWN
        if node := position.ended(name):
            return self._through(node, steps or ["output"])
        if (block := position.enclosing(name)) is None:
            return _field_type(self.root(name, position) or UNKNOWN, steps)
        if not steps or steps[0] not in block.provides:
            return UNKNOWN
        if steps[0] == "previous" and steps[1:] and steps[1] in block.body.by_id:
            return self._through(block.body.by_id[steps[1]], steps[2:])
        return _field_type(self.provided(block, steps[0]), steps[1:])

    def _through(self, node: ParsedNode, steps: list[str]) -> ValueType:
        """The type reached by following `steps` from a node's ending."""
        while True:
            match node.kind, steps:
                case "loop", ["output", "last", id, *rest] if id in node.body.by_id:
                    node, steps = node.body.by_id[id], rest
                case "parallel", ["output", branch, "output", *_] if branch in node.sequences:
                    node, steps = node.sequences[branch].nodes[-1], steps[2:]
                case _:
                    return _field_type(ending(self.of(node)), steps)


def _field_type(type: ValueType, steps: Sequence[str]) -> ValueType:
    for step in steps:
        if not isinstance(type, ObjectType) or step not in type.fields:
            return _after_bad_step(type)
        type = type.fields[step].type
    return type


def _after_bad_step(type: ValueType) -> ValueType:
    """The type beyond a wrong step in an address. `References` is what reports the step."""
    return UNKNOWN if type is not MIXED else type


def _answer(node: ParsedNode) -> ValueType:
    if node.options is None:
        return UNKNOWN
    match answer_keys(node.keys):
        case ["confirm"]:
            return CONFIRMATION
        case ["ask-from"]:
            return answer(FREE_STRING)
        case ["options"]:
            return answer(EnumType(tuple(option.label for option in node.options)))
    return STRING
