"""Checking what a node refers to: addresses, conditions and enclosing blocks."""

import re

from rabbet.flow.check import scope
from rabbet.flow.check.outputs import Outputs, steps_of
from rabbet.flow.check.shapes import MIXED, MIXED_CURE, UNKNOWN, Shapes
from rabbet.flow.conditions import Condition, InvalidCondition, Problem, compile_condition
from rabbet.flow.conditions.addresses import about_field, listed
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.nodes import FLOW_SCOPE, Address
from rabbet.flow.read import FlowFile, Written
from rabbet.flow.read.drafts import Draft, Spot
from rabbet.flow.read.node_reader import IDENTIFIER
from rabbet.values.types import ObjectType, TextType, ValueType

_WORDS = re.compile(r"[\w.-]+")
_STAND_IN = compile_condition("false", lambda _: None, tuple)
"""For a faulty condition. A flow with faults is never given out."""


class _Astray(Exception):
    def __init__(self, code: str, depth: int, message: str) -> None:
        self.code, self.depth, self.message = code, depth, message


class References:
    def __init__(self, file: FlowFile, outputs: Outputs, shapes: Shapes) -> None:
        self._file = file
        self._report = file.report
        self._outputs = outputs
        self._shapes = shapes
        self._unlent: set[tuple[Draft, str]] = set()

    def address(
        self, node: Draft, key: str, written: Written | None, spot: Spot | None = None
    ) -> tuple[Address, ValueType]:
        """With its type as the checker knows it, which is `UNKNOWN` after a fault."""
        if written is None:
            return Address("", (), None), UNKNOWN
        spot, path = spot or node.spot, steps_of(written)
        bare = len(path) == 1 and scope.ended(path[0], spot) is not None
        try:
            type = self._follow((*path, "output") if bare else path, spot)
        except _Astray as astray:
            type = UNKNOWN
            if not self._is_echo(path, astray.depth, spot):
                offset = sum(len(step) + 1 for step in path[: astray.depth])
                node.keys.fault(
                    astray.code, key, astray.message, self._report.within(written, offset)
                )
        return Address(".".join(path), path, self._shapes.public(type), bare), type

    def _follow(self, path: tuple[str, ...], spot: Spot) -> ValueType:
        type = self._outputs.root(path[0], spot)
        if "" in path or (type is None and not all(map(IDENTIFIER.fullmatch, path))):
            raise _malformed(path, 0)
        is_block_alone = len(path) == 1 and type is not UNKNOWN and scope.enclosing(path[0], spot)
        if type is None or is_block_alone:
            raise _Astray("unknown-address", 0, self._about_name(path[0], spot))
        owners: list[ValueType] = []
        for depth, step in enumerate(path[1:], 1):
            if type is UNKNOWN:
                break
            owners.append(type)
            if not isinstance(type, ObjectType) or step not in type.fields:
                raise self._dead_end(path, depth, owners)
            type = type.fields[step].type
        return type

    def _about_name(self, name: str, spot: Spot) -> str:
        if why := scope.why_unseen(name, self._file.by_id.get(name), spot):
            return why
        names = list(self._report.worth_searching(scope.visible(spot)))
        meant = self._report.guess(name, names)
        cure = f"use one of {listed(names)}" if names else "use `input` or an earlier node's id"
        cure = f"did you mean {quoted(meant)}?" if meant else cure
        return f"nothing named {quoted(name)} is visible here; {cure}"

    def _dead_end(self, path: tuple[str, ...], depth: int, owners: list[ValueType]) -> _Astray:
        whole = quoted(".".join(path[:depth]))
        if not IDENTIFIER.fullmatch(path[depth]):
            return _malformed(path, depth)
        if owners[-1] is MIXED:
            message = f"{whole} has no one type, so read it whole: {MIXED_CURE}"
            return _Astray("invalid-address", depth, message)
        if isinstance(owners[-1], TextType):
            cure = "read it whole, or give its node an `output:` type"
            return _Astray("invalid-address", depth, f"{whole} is text, with no fields; {cure}")
        if not self._report.worth_searching(path):
            message = f"{whole} has no field {quoted(path[depth])}; use one that it has"
            return _Astray("unknown-address", depth, message)
        return _Astray("unknown-address", depth, about_field(path, depth, owners))

    def _is_echo(self, path: tuple[str, ...], depth: int, spot: Spot) -> bool:
        """Whether the wrong step only follows from a mistake that has been reported."""
        doubts, step = self._file.doubts, path[depth]
        if path[0] in doubts.names or step in doubts.names:
            return True
        block = scope.enclosing(path[0], spot)
        if block and path[1:2] in (("carry",), ("ledger",)) and path[1] not in block.keys:
            return not self._first_to_miss(block, path[1])
        if step in self._file.by_id or (depth and path[depth - 1] not in ("previous", "last")):
            return False
        return (spot.sequence.owner is not None and spot.sequence.is_unread) or doubts.cover(step)

    def block(self, node: Draft, key: str) -> str | None:
        """The enclosing block that `memory` or `verdict` names."""
        if (named := node.keys.get(key)) is None:
            return None
        name: str = named.value
        blocks = node.spot.blocks()
        if key == "memory":
            scopes = [FLOW_SCOPE, *(block.id for block in blocks)]
        else:
            scopes = [block.id for block in blocks if "ledger" in scope.lends(block)]
        if name in scopes or name in self._file.doubts.names:
            return name
        block = scope.enclosing(name, node.spot)
        if block and "ledger" in block.keys:  # On a kind that takes none, which has been told.
            return name
        if block and block.kind in ("loop", "map"):
            if self._first_to_miss(block, "ledger"):
                message = f"{quoted(name)} keeps no ledger; add {quoted(f'ledger: {name}')} to it"
                node.keys.fault("unknown-scope", key, message, named)
        elif not self._file.doubts.cover(name):
            meant = self._report.guess(name, scopes)
            cure = f"use one of {listed(scopes)}" if scopes else "put the node in a loop with one"
            cure = f"did you mean {quoted(meant)}?" if meant else cure
            what = "enclosing block" if key == "memory" else "enclosing block with a `ledger`"
            node.keys.fault("unknown-scope", key, f"{quoted(name)} is no {what}; {cure}", named)
        return name

    def ledger(self, block: Draft) -> bool:
        named, doubts = block.keys.get("ledger"), self._file.doubts
        if named and named.value != block.id and self._file.by_id.get(block.id) is block:
            cure = f"write {quoted(f'ledger: {block.id}')}"
            block.keys.fault(
                "unknown-scope", "ledger", f"`ledger` takes its node's id; {cure}", named
            )
            if named.value not in self._file.by_id:
                doubts.names.add(named.value)
        return named is not None

    def _first_to_miss(self, block: Draft, key: str) -> bool:
        """A block's forgotten `ledger` or `carry` is one mistake, however many nodes want it."""
        is_first = (block, key) not in self._unlent
        self._unlent.add((block, key))
        return is_first

    def condition(self, node: Draft, key: str, written: Written | None, spot: Spot) -> Condition:
        if written is None:
            return _STAND_IN
        try:
            return compile_condition(
                written.value,
                lambda name: self._outputs.root(name, spot),
                lambda: self._report.worth_searching(scope.visible(spot)),
            )
        except InvalidCondition as invalid:
            for problem in invalid.problems:
                if message := self._explained(problem, written.value, spot):
                    node.keys.fault(
                        problem.code, key, message, self._report.within(written, problem.offset)
                    )
            return _STAND_IN

    def _explained(self, problem: Problem, source: str, spot: Spot) -> str | None:
        """The problem's message, with what only the flow can tell. None for an echo."""
        words = (each for each in _WORDS.finditer(source) if each.end() > problem.offset)
        if (word := next(words, None)) is None or word.start() > problem.offset:
            return problem.message
        path, depth = tuple(word[0].split(".")), source.count(".", word.start(), problem.offset)
        if problem.code == "condition-unknown-address":
            if self._is_echo(path, depth, spot):
                return None
            why = None if depth else scope.why_unseen(path[0], self._file.by_id.get(path[0]), spot)
            return why or problem.message
        if problem.code == "condition-syntax" and not self._file.doubts.names.isdisjoint(path):
            return None
        if problem.code == "condition-type" and self._leads_to_mixed(path, spot):
            return f"{quoted(word[0])} cannot be tested: {MIXED_CURE}; test `case`, or align them"
        return problem.message

    def _leads_to_mixed(self, path: tuple[str, ...], spot: Spot) -> bool:
        type = self._outputs.root(path[0], spot)
        for step in path[1:]:
            if isinstance(type, ObjectType) and step in type.fields:
                type = type.fields[step].type
        return type is MIXED


def _malformed(path: tuple[str, ...], depth: int) -> _Astray:
    cure = "write names joined by dots, as in `sort.output.kind`, with no index or literal"
    return _Astray("invalid-address", depth, f"{quoted('.'.join(path))} is no address; {cure}")
