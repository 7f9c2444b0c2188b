"""Evaluates a checked expression, at a bounded cost.

As in CEL, an operand that decides `&&` or `||` hides a failure of the other, in either order.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from decimal import localcontext
from typing import Any

from rabbet.flow.conditions import computing
from rabbet.flow.conditions.errors import ConditionFailed, NoValue, quoted
from rabbet.flow.conditions.functions import FUNCTIONS
from rabbet.flow.conditions.operands import EXACT, equal, operand, plain, to_decimal
from rabbet.flow.conditions.tree import (
    Arithmetic,
    Call,
    Comparison,
    Conditional,
    Constant,
    Expression,
    Has,
    Index,
    Junction,
    ListOf,
    Macro,
    MapOf,
    Not,
    OrValue,
    Path,
    Types,
)
from rabbet.values.types import DecimalType

MAX_TESTS = 1_000_000
"""The most operands of `&&` and `||`, and items of macros, in one evaluation.

Nothing can interrupt an evaluation, and nested macros could otherwise go on almost for ever.
"""

MAX_WORK = 64_000_000
"""The most characters that one evaluation may build or pass to functions. A value counts as 16."""

_PER_VALUE = 16
_COMPARING, _SEARCHING = 1 / 4, 1 / 64
"""What these cost for each character, since they are quicker than building."""


def _is_in(item: Any, items: Any) -> bool:
    # Only a text is left to the quicker search, since it equals nothing but a text.
    return item in items and (isinstance(item, str) or any(equal(item, each) for each in items))


_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": equal,
    "!=": lambda one, other: not equal(one, other),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": _is_in,
}

_Variables = dict[str, Any]
"""The items that the enclosing macros have named."""


class Evaluator:
    def __init__(
        self, names: Mapping[str, Any], source: str = "", types: Types | None = None
    ) -> None:
        self.names = names
        self.source = source
        self.types = types or {}
        self.tests = 0
        self.work = 0.0

    def value(self, tree: Expression, bound: _Variables) -> Any:
        match tree:
            case Path():
                return self.read(tree, bound, len(tree.names))
            case Constant():
                return tree.value
            case Comparison():
                left = self.value(tree.first, bound)
                for relation, right in tree.links:
                    left = self.compare(relation, right.start, left, self.value(right, bound))
                return left
            case Junction():
                return self.decide(tree.operator == "||", ((each, bound) for each in tree.operands))
            case Not():
                return not self.value(tree.operand, bound)
            case Has(path=path):
                return self.read(path, bound, len(path.names) - 1).get(path.names[-1]) is not None
            case OrValue(path=path):
                found = self.read(path, bound, tree.required)
                for name in path.names[tree.required :]:
                    found = None if found is None else found.get(name)
                return self.value(tree.default, bound) if found is None else found
            case Conditional():
                taken = tree.then if self.value(tree.test, bound) else tree.otherwise
                return self.value(taken, bound)
            case ListOf():
                return [self.built(item, bound) for item in tree.items]
            case MapOf():
                return {key: self.built(item, bound) for key, item in tree.entries}
            case Index():
                return self.index(tree, self.value(tree.of, bound), self.value(tree.index, bound))
            case Arithmetic():
                left = self.value(tree.first, bound)
                for name, right in tree.links:
                    left = self.call(name, right.start, [left, self.value(right, bound)])
                return left
            case Call():
                return self.call(tree.name, tree.at, [self.value(a, bound) for a in tree.arguments])
            case Macro():
                return self.macro(tree, self.value(tree.over, bound), bound)

    def built(self, tree: Expression, bound: _Variables) -> Any:
        """The value of a part that goes into a list or an object."""
        value = self.value(tree, bound)
        if not isinstance(tree, Constant | ListOf | MapOf):
            self.weigh(value)
        else:
            self.spend(_PER_VALUE + len(value) if isinstance(value, str) else 1)
        return value

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > MAX_WORK:
            what = f"{MAX_WORK:,} characters or {MAX_WORK // _PER_VALUE:,} values"
            raise ConditionFailed(f"it needs more than {what}; work on less, or use a `tool` node")

    def weigh(self, value: Any, times: float = 1) -> None:
        """Count a value as if written out, since one that shares its parts may be enormous."""
        waiting = [value]
        while waiting:
            value, weight = waiting.pop(), _PER_VALUE
            if isinstance(value, str):
                weight += len(value)
            elif isinstance(value, list):
                waiting += value
            elif isinstance(value, dict):
                weight += sum(map(len, value))
                waiting += value.values()
            self.spend(weight * times)

    def compare(self, relation: str, at: int, left: Any, right: Any) -> bool:
        if relation == "in":
            self.weigh(left, _COMPARING + _SEARCHING * len(right))
        elif isinstance(left, str):
            self.spend(len(left) * _SEARCHING)
        elif isinstance(left, list | dict):
            self.weigh(left, _COMPARING)
        if types := self.types.get((relation, at)):
            self.weigh(right, _COMPARING)
            left, right = operand(left, types[0], to_decimal), operand(right, types[1], to_decimal)
        return _RELATIONS[relation](left, right)

    def call(self, name: str, at: int, values: list[Any]) -> Any:
        function, types = FUNCTIONS[name], self.types.get((name, at))
        if function.run is not len:
            self.weigh(values)
        if function.size:
            self.spend(function.size(*values))
        *given, result = types or [None] * (len(values) + 1)
        number = to_decimal if isinstance(result, DecimalType) else float
        try:
            if function.gets == "json" or (name == "+" and isinstance(values[0], list)):
                return function.run(*values)
            if function.gets == "both":
                return function.run(values[0], operand(values[0], given[0]))
            operands = [operand(v, t, number) for v, t in zip(values, given, strict=True)]
            with localcontext(EXACT):
                return plain(function.run(*operands), result)
        except ArithmeticError:
            raise NoValue("the result is out of range") from None

    def index(self, tree: Index, owner: Any, index: Any) -> Any:
        if isinstance(owner, dict):
            if (found := owner.get(index)) is not None:
                return found
            why = f"has no key {quoted(index)}; test it first with `in`"
        elif 0 <= index < len(owner):
            return owner[int(index)]
        else:
            why = f"has no index {index}, since its size is {len(owner)}; test `size()` first"
        raise NoValue(f"{quoted(self.source[tree.of.start : tree.of.end])} {why}")

    def macro(self, tree: Macro, items: list[Any], bound: _Variables) -> Any:
        scopes = ({**bound, tree.variable: item} for item in items)
        if tree.name in ("all", "exists"):
            return self.decide(tree.name == "exists", ((tree.body, scope) for scope in scopes))
        self.count(len(items))
        if tree.name == "map":
            return [self.built(tree.body, scope) for scope in scopes]
        results = [self.value(tree.body, scope) for scope in scopes]
        if tree.name == "sortBy":
            self.weigh(results)
            [type] = self.types.get((tree.name, tree.body.start), [None])
            return computing.sorted_by(items, [operand(each, type) for each in results])
        kept = [item for item, holds in zip(items, results, strict=True) if holds]
        return kept if tree.name == "filter" else len(kept) == 1

    def count(self, tests: int) -> None:
        self.tests += tests
        if self.tests > MAX_TESTS:
            cure = (
                "nest fewer `.all()`, `.exists()`, `.map()` and `.filter()`, or use a `tool` node"
            )
            raise ConditionFailed(f"it needs more than {MAX_TESTS:,} tests; {cure}")

    def decide(self, deciding: bool, tests: Iterable[tuple[Expression, _Variables]]) -> bool:
        """Evaluate the operands of `&&`, `||`, `.all()` or `.exists()`.

        If any test gives `deciding`, that is the result. Otherwise the first failure is raised, and
        with no failure the result is the opposite of `deciding`.
        """
        failure = None
        for test, bound in tests:
            self.count(1)
            try:
                if self.value(test, bound) == deciding:
                    return deciding
            except NoValue as absent:
                failure = failure or absent
        if failure:
            raise failure
        return not deciding

    def read(self, path: Path, bound: _Variables, length: int) -> Any:
        """The value at the first `length` names of a path."""
        names = path.names
        value: Any = bound if names[0] in bound else self.names
        if path.of:
            value = {names[0]: self.value(path.of, bound)}
        for depth in range(length):
            try:
                owner, value = value, value[names[depth]]
            except KeyError:
                owner, value = value, None
            if value is None:
                if ("absent", path.offsets[depth]) in self.types:
                    return False
                raise NoValue(_absence(names[: depth + 1], owner))
        return value


def _absence(path: tuple[str, ...], owner: Any) -> str:
    address, parent = ".".join(path), ".".join(path[:-1])
    if not parent:
        return f"`{address}` is absent"
    if path[-1] == "output" and owner.get("ok") is False:
        return f"`{address}` is absent, because `{parent}` failed; test `{parent}.ok` first"
    return f"`{address}` is absent; test `has({address})` first"
