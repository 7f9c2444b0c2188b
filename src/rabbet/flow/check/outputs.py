"""Works out the type of every node's output, and of every name that an address can start with."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from rabbet.flow.check.formulas import field_names, list_of, looks_like_address, source_of, steps_of
from rabbet.flow.check.memo import TypeMemo
from rabbet.flow.check.types import (
    CHECK,
    COMMIT,
    CONFIRMATION,
    LANDING,
    LEDGER,
    MAY_LACK_OUTPUT,
    UNKNOWN,
    VERDICT,
    TypeCache,
    answer,
    ending,
    loop_output,
    record,
)
from rabbet.flow.conditions import FREE_STRING, InvalidCondition
from rabbet.flow.conditions.check import Checker
from rabbet.flow.conditions.kinds import FALSE_IF_ABSENT, MIXED, NOTHING, exported, fields_of
from rabbet.flow.conditions.parse import parse
from rabbet.flow.conditions.tree import addresses_in
from rabbet.flow.read import FlowFile, Written
from rabbet.flow.read.node_reader import IDENTIFIER
from rabbet.flow.read.parsed import ParsedNode, Position
from rabbet.flow.read.questions import answer_keys
from rabbet.flow.snapshot import EXPRESSIONS
from rabbet.values.types import (
    BOOLEAN,
    STRING,
    TEXT,
    EnumType,
    Field,
    ListType,
    ObjectType,
    ValueType,
)


class OutputTypes:
    """Gives the types of one flow's nodes, and of the names that its addresses start with.

    A loop's body can read its own later nodes, through `previous` and `carry`, so the types cannot
    be worked out in one pass from the top. Each is worked out when first needed and then
    remembered. A computed value may even depend on itself, as a running total does: see `TypeMemo`.

    Args:
        file: The flow.
        cache: The cache, which is shared with the flows that this one calls.
        external: The output types of the `flow` and `tool` nodes whose targets were found.
        skipping: The `flow` nodes whose flow may skip its last node.
    """

    def __init__(
        self,
        file: FlowFile,
        cache: TypeCache,
        external: dict[ParsedNode, ValueType],
        skipping: set[ParsedNode],
    ) -> None:
        self._file = file
        self._cache = cache
        self._external = external
        self._skipping = skipping
        self._computes = any(map(self._is_computed, file.drafts))
        self._memo = TypeMemo(cache, is_saved=file.report.is_saved, settles=self._computes)
        for node in file.drafts:  # Written order keeps the chains of waiting types short.
            self.of(node)

    @cached_property
    def _odd_names(self) -> set[str]:
        nodes = self._file.drafts
        declared = [self._file.keys.get("input"), *(node.keys.get("output") for node in nodes)]
        names = field_names([*filter(None, declared), *self._external.values()])
        names.update(name for node in nodes if node.kind == "parallel" for name in node.sequences)
        return {n for n in names | self._file.doubts.names if not IDENTIFIER.fullmatch(n)}

    def is_address(self, written: Written) -> bool:
        """Whether a value is given by an address alone, and not by an expression."""
        is_old = self._file.report.format < EXPRESSIONS
        return isinstance(written.value, str) and (
            is_old
            or looks_like_address(written, set())
            or looks_like_address(written, self._odd_names)
        )

    def _is_computed(self, node: ParsedNode) -> bool:
        given = [
            node.keys.get("map-from"),
            *(node.carry and node.carry.get(k) for k in ("first", "next")),
        ]
        return (
            node.kind == "value"
            or "gather" in node.keys
            or any(each and not self.is_address(each) for each in given)
        )

    def of(self, node: ParsedNode) -> ValueType:
        """The type of a node's output."""
        return self._memo.get("output", node, self._output)

    def root(self, name: str, position: Position) -> ValueType | None:
        """The type of an address's first step, if that name is visible."""
        if name in self._file.doubts.names:
            return UNKNOWN
        if name in ("input", "diff"):
            return TEXT if name == "diff" else self._file.keys.get("input") or UNKNOWN
        if name == "item":
            return self._item(owner) if (owner := position.innermost_map()) else None
        if node := position.ended(name):
            return self._ending(node)
        block = position.enclosing(name)
        if block is None or not block.provides:
            return None
        return record({part: self.provided(block, part) for part in block.provides})

    def provided(self, block: ParsedNode, part: str) -> ValueType:
        """The type of `previous`, `carry`, `gathered` or `ledger` inside a block."""
        if part == "ledger":
            return LEDGER
        work = {"carry": self._carry, "gathered": self._gathered, "previous": self._endings}[part]
        type = self._memo.get(part, block, work)
        return ListType(type) if part == "gathered" else type

    def _gathered(self, loop: ParsedNode) -> ValueType:
        return self._value(loop.keys.get("gather"), loop.body.end)

    def _ending(
        self, node: ParsedNode, more: Mapping[str, ValueType] = {}, *, caught: bool = False
    ) -> ValueType:
        may_lack = caught or "on-fail" in node.keys or self.may_be_skipped(node)
        return ending(self.of(node), more, may_lack=may_lack)

    def may_be_skipped(self, node: ParsedNode) -> bool:
        """Whether the node, or the last node of the flow that it calls, has a `when`."""
        return "when" in node.keys or node in self._skipping

    def _output(self, node: ParsedNode) -> ValueType:
        keys = node.keys
        match node.kind:
            case "agent" if "verdict" in keys:
                return UNKNOWN if "output" in keys or keys.is_faulty("verdict") else VERDICT
            case "agent":
                return keys.get("output") or (UNKNOWN if "output" in keys else TEXT)
            case "ask":
                return _answer(node, self._file.report.format)
            case "value":
                return self._value(keys.get("value"), node.position)
            case "wait":
                return record({})
            case "check" | "commit":
                return CHECK if node.kind == "check" else COMMIT
            case "choice":
                return self._choice(node) if keys.get("choice") else UNKNOWN
            case "parallel" if node.sequences:
                entries = {n: self._entry(node, s.nodes[-1]) for n, s in node.sequences.items()}
                return ObjectType({name: Field(entry) for name, entry in entries.items()})
            case "map":
                return ListType(self._entry(node, node.body.nodes[-1], item=self._item(node)))
            case "loop" if "gather" in keys:
                return loop_output(self._endings(node), gathered=self.provided(node, "gathered"))
            case "loop":
                return loop_output(self._endings(node))
        return self._external.get(node, UNKNOWN)

    def _entry(self, block: ParsedNode, last: ParsedNode, **more: ValueType) -> ValueType:
        """The type of one branch or item in a block's output. `last` is its last node."""
        in_copies = block.keys.get("copies", "copies" in block.keys)
        more = {**more, **LANDING} if in_copies else more
        return self._ending(last, more, caught="on-fail" in block.keys)

    def _endings(self, loop: ParsedNode) -> ValueType:
        """The type of one iteration of a loop: the ending of each node in its body, by id."""
        if loop.body.is_unread:
            return UNKNOWN
        return record({id: self._ending(node) for id, node in loop.body.by_id.items()})

    def _choice(self, node: ParsedNode) -> ValueType:
        case = {"case": EnumType(tuple(node.sequences))}
        lasts = [each.nodes[-1] for each in node.sequences.values() if each.nodes]
        if not lasts:
            return record(case)
        output, widen = self.of(lasts[0]), any(last.kind == "value" for last in lasts)
        for last in lasts[1:]:
            output = self._cache.common(output, self.of(last), widen=widen) or MIXED
        optional = len(lasts) < len(node.sequences) or any(
            "on-fail" in last.keys or self.may_be_skipped(last) for last in lasts
        )
        return record({**case, "output?" if optional else "output": output})

    def _item(self, map: ParsedNode) -> ValueType:
        def work(map: ParsedNode) -> ValueType:
            if not self._computes:
                # A map may run over its own earlier output. This entry ends that recursion.
                self._memo.known["item", map] = MIXED
            items = self._value(map.keys.get("map-from"), map.position)
            return items.item if isinstance(items, ListType) else _after_bad_step(items)

        return STRING if map.kind_key == "map" else self._memo.get("item", map, work)

    def _carry(self, loop: ParsedNode) -> ValueType:
        if loop.carry is None:
            return UNKNOWN
        first, next = self._value(loop.carry.get("first"), loop.position), loop.carry.get("next")
        if next and self.is_address(next) and steps_of(next)[:2] == (loop.id, "carry"):
            later = _field_type(first, steps_of(next)[2:])
        else:
            later = self._value(next, loop.body.end)
        if self._computes and later is UNKNOWN:
            return first  # Checking `next` against it finds the mistake.
        if type := self._cache.shared(first, later, widen=self._computes):
            return type
        found = f"`first` is {self._cache.describe(first)}, `next` {self._cache.describe(later)}"
        cure = "give them one type, or objects with a field of the same name and type"
        loop.keys.fault("carry-mismatch", "carry", f"{found}, and they share nothing; {cure}")
        return UNKNOWN

    def _value(self, written: Written | None, position: Position) -> ValueType:
        """The type of an address, an expression, or a list or mapping of them.

        Mistakes only make it `UNKNOWN`. `References` is what reports them.
        """
        if written is None:
            return UNKNOWN
        if isinstance(written.value, list):
            return list_of([self._value(each, position) for each in written.value]) or UNKNOWN
        if isinstance(written.value, dict):
            parts = written.value.items()
            return ObjectType(
                {
                    k: Field(self._value(v, position), self.may_be_absent(v, position))
                    for k, v in parts
                }
            )
        if self.is_address(written):
            return self._type_at(steps_of(written), position)
        source = source_of(written).value
        try:
            tree = parse(source, limit_nesting=not self._file.report.is_saved)
        except InvalidCondition:
            return UNKNOWN
        paths = [path.names for path, _ in addresses_in(tree)]
        checker = Checker(
            source, lambda name: self._root_for(name, paths, position), tuple, reads_text=True
        )
        return exported(checker.type_of(tree, {}))

    def _root_for(
        self, name: str, paths: list[tuple[str, ...]], position: Position
    ) -> ValueType | None:
        """As `root`, but of an enclosing block only the parts that these paths lead into."""
        block = position.enclosing(name)
        if block is None or name in self._file.doubts.names:
            return self.root(name, position)
        steps = [path[1:3] for path in paths if path[0] == name]
        used = [part for part in block.provides if any(each[:1] in ((), (part,)) for each in steps)]
        if "previous" not in used or () in steps or ("previous",) in steps:
            return record({part: self.provided(block, part) for part in used})
        before = {
            id: self._ending(n) for id, n in block.body.by_id.items() if ("previous", id) in steps
        }
        return record(
            {p: record(before) if p == "previous" else self.provided(block, p) for p in used}
        )

    def may_be_absent(self, written: Written, position: Position) -> bool:
        """Whether a value is given by an address that may lead nowhere when nothing is wrong."""
        if not self.is_address(written):
            return False
        name, *steps = steps_of(written)
        if position.enclosing(name) and steps[:1] == ["previous"]:
            return True
        type = self._root_for(name, [(name, *steps)], position)
        for step in steps or (["output"] if position.ended(name) else []):
            if not isinstance(type, ObjectType) or (field := type.fields.get(step)) is None:
                return False
            if step == "output" and {"ok", "error"} <= type.fields.keys():
                if type.description == MAY_LACK_OUTPUT:
                    return True
            elif field.optional and field.type is not FALSE_IF_ABSENT:
                return True
            type = field.type
        return False

    def _type_at(self, address: tuple[str, ...], position: Position) -> ValueType:
        """The type at an address, without working out more than lies on the way to it."""
        name, *steps = address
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
                    return _field_type(self._ending(node), steps)


def _field_type(type: ValueType, steps: Sequence[str]) -> ValueType:
    for step in steps:
        if step not in fields_of(type):
            return _after_bad_step(type)
        type = fields_of(type)[step].type
    return type


def _after_bad_step(type: ValueType) -> ValueType:
    """The type beyond a wrong step in an address. `References` is what reports the step."""
    return type if type is MIXED or type == NOTHING else UNKNOWN


def _answer(node: ParsedNode, format: int) -> ValueType:
    custom = BOOLEAN if format < EXPRESSIONS else FALSE_IF_ABSENT
    if node.options is None:
        return UNKNOWN
    match answer_keys(node.keys):
        case ["confirm"]:
            return CONFIRMATION
        case ["ask-from"]:
            return answer(FREE_STRING, custom)
        case ["options"]:
            return answer(EnumType(tuple(option.label for option in node.options)), custom)
    return STRING
