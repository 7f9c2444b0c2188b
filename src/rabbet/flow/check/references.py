"""Checks what a node refers to within its flow: addresses, expressions and enclosing blocks.

Much of it works out the most helpful message, and keeps one mistake from giving several faults.
"""

import json
import re
from collections.abc import Iterator

from msgspec.structs import replace

from rabbet.flow.check.formulas import list_of, misread, source_of, steps_of
from rabbet.flow.check.outputs import OutputTypes
from rabbet.flow.check.types import MIXED_CURE, UNKNOWN, TypeCache
from rabbet.flow.conditions import Condition, InvalidCondition, Problem, compile_condition
from rabbet.flow.conditions.address_hints import about_field, listed
from rabbet.flow.conditions.check import Checker
from rabbet.flow.conditions.comparable import TO_HAVE_FIELDS
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.conditions.kinds import MIXED, exported, fields_of, is_open
from rabbet.flow.conditions.parse import parse
from rabbet.flow.conditions.tree import addresses_in
from rabbet.flow.nodes import FLOW_SCOPE, Address, Assembly, Formula, Value
from rabbet.flow.read import FlowFile, Written
from rabbet.flow.read.node_reader import IDENTIFIER
from rabbet.flow.read.parsed import ParsedNode, Position
from rabbet.values.types import Field, ObjectType, TextType, ValueType

_WORDS = re.compile(r"[\w.-]+")
_WORDS_ALONE = re.compile(r"\w+ \w[^=<>&|()]*|.*(?:@|://)[^'\"]*")
_NO_EXPRESSION = "this is no expression; write a string in two pairs of quotes, as `\"'…'\"`"
_TAKE_STRINGS = ("args", "input", "value", "carry", "gather")
_STAND_IN = compile_condition("false", lambda _: None, tuple)
"""The placeholder for a condition that has a fault. A flow that holds one is never returned."""


class _BadAddress(Exception):
    """An address goes wrong at the step with index `depth`."""

    def __init__(self, code: str, depth: int, message: str) -> None:
        self.code, self.depth, self.message = code, depth, message


class References:
    """Resolves the references of one flow's nodes, and reports those that are wrong."""

    def __init__(self, file: FlowFile, outputs: OutputTypes, cache: TypeCache) -> None:
        self._file = file
        self._report = file.report
        self._outputs = outputs
        self._cache = cache
        self._missing_keys: set[tuple[ParsedNode, str]] = set()

    def address(
        self, node: ParsedNode, key: str, written: Written | None, position: Position | None = None
    ) -> tuple[Address, ValueType]:
        """Resolve the address that `key` gives, and return it with its type.

        The type is `UNKNOWN` after a fault. The names that are visible are those at `position`,
        which is by default just before the node.
        """
        if written is None:
            node.keys.cannot_build(key)
            return Address("", (), None), UNKNOWN
        position, path = position or node.position, steps_of(written)
        bare = len(path) == 1 and position.ended(path[0]) is not None
        try:
            type = self._follow(
                (*path, "output") if bare else path,
                position,
                len(path) == 1 and key in _TAKE_STRINGS,
            )
        except _BadAddress as bad:
            type = UNKNOWN
            if not self._follows_from_fault(path, bad.depth, position):
                offset = sum(len(step) + 1 for step in path[: bad.depth])
                node.keys.fault(bad.code, key, bad.message, self._report.within(written, offset))
        if self._cache.of(type).unknown:
            node.keys.cannot_build(key)
        return Address(".".join(path), path, self._cache.public(type), bare), type

    def value(
        self, node: ParsedNode, key: str, written: Written | None, position: Position | None = None
    ) -> tuple[Value, ValueType]:
        """As `address`, where an expression or a list or mapping of them may stand too."""
        position = position or node.position
        if written is None or self._outputs.is_address(written):
            return self.address(node, key, written, position)
        value, type = self._computed(node, key, written, position)
        return replace(value, type=type), type

    def _computed(
        self, node: ParsedNode, key: str, written: Written, position: Position
    ) -> tuple[Assembly | Formula, ValueType]:
        if isinstance(written.value, dict):
            parts = {
                name: self.value(node, key, at, position) for name, at in written.value.items()
            }
            optional = frozenset(
                n for n, at in written.value.items() if self._outputs.may_be_absent(at, position)
            )
            values = {name: value for name, (value, _) in parts.items()}
            text = ", ".join(f"{name}: {value.text}" for name, value in values.items())
            fields = {name: Field(type, name in optional) for name, (_, type) in parts.items()}
            return Assembly(f"{{ {text} }}", values, optional), ObjectType(fields)
        if isinstance(written.value, list):
            items = [self.value(node, key, each, position) for each in written.value]
            text = f"[{', '.join(value.text for value, _ in items)}]"
            if (listed_type := list_of([type for _, type in items])) is None:
                message = f"{quoted(text)} mixes types; give its items one type"
                node.keys.fault("condition-type", key, message, written)
                node.keys.cannot_build(key)
            return Assembly(text, tuple(value for value, _ in items)), listed_type or UNKNOWN
        if why := misread(written, self._report.lines):
            node.keys.fault("condition-syntax", key, why, written)
        expression, type = self._compiled(node, key, source_of(written), position, is_test=False)
        paths = dict.fromkeys(path.names for path, _ in addresses_in(expression.tree))
        addresses = tuple(Address(".".join(path), path, None) for path in paths)
        return Formula(expression.source.strip(), expression, addresses), type

    def _follow(self, path: tuple[str, ...], position: Position, may_be_string: bool) -> ValueType:
        type = self._outputs.root(path[0], position)
        if "" in path or (type is None and not all(map(IDENTIFIER.fullmatch, path))):
            raise _malformed(path, 0)
        is_block_alone = len(path) == 1 and type is not UNKNOWN and position.enclosing(path[0])
        if type is None or is_block_alone:
            raise _BadAddress(
                "unknown-address", 0, self._about_name(path[0], position, may_be_string)
            )
        owners: list[ValueType] = []
        for depth, step in enumerate(path[1:], 1):
            if is_open(type):
                break
            owners.append(type)
            if step not in fields_of(type):
                raise self._bad_step(path, depth, owners)
            type = fields_of(type)[step].type
        return type

    def _about_name(self, name: str, position: Position, may_be_string: bool) -> str:
        if why := _why_hidden(name, self._file.by_id.get(name), position):
            return why
        names = list(self._report.worth_searching(_visible(position)))
        meant = self._report.guess(name, names)
        cure = f"use one of {listed(names)}" if names else "use `input` or an earlier node's id"
        cure = f"did you mean {quoted(meant)}?" if meant else cure
        if may_be_string and not meant:
            cure += (
                f", or write a string in two pairs of quotes, as {quoted(json.dumps(repr(name)))}"
            )
        return f"nothing named {quoted(name)} is visible here; {cure}"

    def _bad_step(self, path: tuple[str, ...], depth: int, owners: list[ValueType]) -> _BadAddress:
        whole = quoted(".".join(path[:depth]))
        if not IDENTIFIER.fullmatch(path[depth]):
            return _malformed(path, depth)
        if owners[-1] is MIXED:
            message = f"{whole} has no one type, so read it whole: {MIXED_CURE}"
            return _BadAddress("invalid-address", depth, message)
        if isinstance(owners[-1], TextType):
            cure = f"read it whole, or {TO_HAVE_FIELDS}"
            return _BadAddress("invalid-address", depth, f"{whole} is text, with no fields; {cure}")
        if not self._report.worth_searching(path):
            message = f"{whole} has no field {quoted(path[depth])}; use one that it has"
            return _BadAddress("unknown-address", depth, message)
        return _BadAddress("unknown-address", depth, about_field(path, depth, owners))

    def _follows_from_fault(self, path: tuple[str, ...], depth: int, position: Position) -> bool:
        """Whether the wrong step only follows from a mistake that has been reported."""
        broken_names, step = self._file.doubts, path[depth]
        if path[0] in broken_names.names or step in broken_names.names:
            return True
        block = position.enclosing(path[0])
        if block and path[1:2] in (("carry",), ("ledger",)) and path[1] not in block.keys:
            return not self._first_to_miss(block, path[1])
        if step in self._file.by_id or (depth and path[depth - 1] not in ("previous", "last")):
            return False
        return (
            position.sequence.owner is not None and position.sequence.is_unread
        ) or broken_names.may_mean(step)

    def block(self, node: ParsedNode, key: str) -> str | None:
        """Check the enclosing block that `memory` or `verdict` names, and return its name."""
        if (named := node.keys.get(key)) is None:
            return None
        name: str = named.value
        blocks = node.position.blocks()
        if key == "memory":
            scopes = [FLOW_SCOPE, *(block.id for block in blocks)]
        else:
            scopes = [block.id for block in blocks if "ledger" in block.provides]
        if name in scopes or name in self._file.doubts.names:
            return name
        block = node.position.enclosing(name)
        if block and "ledger" in block.keys:  # It takes no `ledger`, which is already a fault.
            node.keys.cannot_build(key)
            return name
        if block and block.kind in ("loop", "map"):
            if self._first_to_miss(block, "ledger"):
                message = f"{quoted(name)} keeps no ledger; add {quoted(f'ledger: {name}')} to it"
                node.keys.fault("unknown-scope", key, message, named)
        elif not self._file.doubts.may_mean(name):
            meant = self._report.guess(name, scopes)
            cure = f"use one of {listed(scopes)}" if scopes else "put the node in a loop with one"
            cure = f"did you mean {quoted(meant)}?" if meant else cure
            what = "enclosing block" if key == "memory" else "enclosing block with a `ledger`"
            node.keys.fault("unknown-scope", key, f"{quoted(name)} is no {what}; {cure}", named)
        node.keys.cannot_build(key)
        return name

    def ledger(self, block: ParsedNode) -> bool:
        """Whether a block keeps a ledger. The key's value must be the block's own id."""
        named, broken_names = block.keys.get("ledger"), self._file.doubts
        if named and named.value != block.id and self._file.by_id.get(block.id) is block:
            cure = f"write {quoted(f'ledger: {block.id}')}"
            block.keys.fault(
                "unknown-scope", "ledger", f"`ledger` takes its node's id; {cure}", named
            )
            if named.value not in self._file.by_id:
                broken_names.names.add(named.value)
        return named is not None

    def _first_to_miss(self, block: ParsedNode, key: str) -> bool:
        """A block's forgotten `ledger` or `carry` is one mistake, however many nodes want it."""
        is_first = (block, key) not in self._missing_keys
        self._missing_keys.add((block, key))
        return is_first

    def condition(
        self, node: ParsedNode, key: str, written: Written | None, position: Position
    ) -> Condition:
        """Parse the condition that `key` gives, and check it against the names at `position`."""
        if written is None:
            node.keys.cannot_build(key)
            return _STAND_IN
        return self._compiled(node, key, written, position, is_test=True)[0]

    def _compiled(
        self, node: ParsedNode, key: str, written: Written, position: Position, *, is_test: bool
    ) -> tuple[Condition, ValueType]:
        source, is_saved = written.value, self._report.is_saved
        checker = Checker(
            source,
            lambda name: self._outputs.root(name, position),
            lambda: self._report.worth_searching(_visible(position)),
            reads_text=not is_test,
        )
        try:
            tree = parse(source, limit_nesting=not is_saved)
            type = checker.test(tree, {}) if is_test else exported(checker.type_of(tree, {}))
            if not is_saved:  # Type checks are only rules: a run needs the tree and its types.
                checker.raise_problems()
        except InvalidCondition as invalid:
            for problem in invalid.problems:
                if message := self._explained(problem, source, position):
                    if (
                        problem.code == "condition-syntax"
                        and not is_test
                        and _WORDS_ALONE.fullmatch(source)
                    ):
                        message = _NO_EXPRESSION
                    where = self._report.within(written, problem.offset)
                    node.keys.fault(problem.code, key, message, where)
            node.keys.cannot_build(key)
            return _STAND_IN, UNKNOWN
        if not is_test and self._cache.of(type).unknown:
            node.keys.cannot_build(key)
        return Condition(source, tree, checker.types), type

    def _explained(self, problem: Problem, source: str, position: Position) -> str | None:
        """Improve a condition's message with what the flow knows.

        Returns None if the problem only follows from a fault that has been reported.
        """
        words = (each for each in _WORDS.finditer(source) if each.end() > problem.offset)
        if (word := next(words, None)) is None or word.start() > problem.offset:
            return problem.message
        path, depth = tuple(word[0].split(".")), source.count(".", word.start(), problem.offset)
        if problem.code == "condition-unknown-address":
            if self._follows_from_fault(path, depth, position):
                return None
            why = None if depth else _why_hidden(path[0], self._file.by_id.get(path[0]), position)
            return why or problem.message
        if problem.code == "condition-syntax" and not self._file.doubts.names.isdisjoint(path):
            return None
        if problem.code == "condition-type" and self._leads_to_mixed(path, position):
            return f"{quoted(word[0])} cannot be tested: {MIXED_CURE}; test `case`, or align them"
        return problem.message

    def _leads_to_mixed(self, path: tuple[str, ...], position: Position) -> bool:
        type = self._outputs.root(path[0], position)
        for step in path[1:]:
            if isinstance(type, ObjectType) and step in type.fields:
                type = type.fields[step].type
        return type is MIXED


def _malformed(path: tuple[str, ...], depth: int) -> _BadAddress:
    cure = "write names joined by dots, as in `sort.output.kind`, with no index or literal"
    return _BadAddress("invalid-address", depth, f"{quoted('.'.join(path))} is no address; {cure}")


def _visible(position: Position) -> Iterator[str]:
    yield from ("input", "diff", "item") if position.innermost_map() else ("input", "diff")
    yield from (block.id for block in position.blocks() if block.provides)
    for each in position.outward():
        yield from (node.id for node in each.sequence.nodes[: each.index] if node.id)


def _why_hidden(name: str, node: ParsedNode | None, position: Position) -> str | None:
    """Explain why a name that exists elsewhere in the flow is not visible at `position`.

    `node` is the node with that id, if there is one. Returns None if the name exists nowhere.
    """
    if name == "item":
        return "`item` is visible only inside a map's `do`; read the list itself here"
    if node is None:
        return None
    blocks = position.blocks()
    if node in blocks:
        cure = f"read {' or '.join(f'`{name}.{part}`' for part in node.provides)}"
        return (
            f"`{name}` has not ended here; {cure if node.provides else 'read it after the block'}"
        )
    owner = node.position.sequence.owner
    if owner in blocks and owner and owner.kind == "loop":
        return f"`{name}` has not ended yet; read `{owner.id}.previous.{name}` for its last ending"
    if any(each.sequence is node.position.sequence for each in position.outward()):
        return f"`{name}` has not ended yet; move it earlier, or read it later"
    closed = next((b for b in reversed(node.position.blocks()) if b not in blocks), None)
    if closed is None:
        return f"`{name}` is in another branch; read it after the block, through the block's output"
    return f"`{name}` is inside `{closed.id}`; once that has ended, go through `{closed.id}.output`"
