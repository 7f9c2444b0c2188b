"""Evaluates a checked condition.

As in CEL, an operand that decides `&&` or `||` hides a failure of the other, in either order.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rabbet.flow.conditions.errors import ConditionFailed
from rabbet.flow.conditions.tree import (
    Comparison,
    Constant,
    Expression,
    Has,
    Junction,
    ListOf,
    Not,
    Path,
    Quantifier,
    Size,
)

MAX_TESTS = 1_000_000
"""The most tests in one evaluation, which nothing can interrupt.

Without it, nested `.all()` and `.exists()` could keep the walker busy almost for ever.
"""


def _equal(one: Any, other: Any) -> bool:
    """Unlike in Python, true is not 1. Evals run conditions on outputs of unknown type."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _is_in(item: Any, items: Any) -> bool:
    # Only a text is left to the quicker search, since it equals nothing but a text.
    return item in items and (isinstance(item, str) or any(_equal(item, each) for each in items))


_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": _equal,
    "!=": lambda one, other: not _equal(one, other),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": _is_in,
}

_Variables = dict[str, Any]
"""The items that the enclosing `.all()` and `.exists()` have named."""


class _Absent(ConditionFailed):
    """A value is absent. This is the only failure that another operand can hide."""


class Evaluator:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names
        self.tests = 0

    def value(self, tree: Expression, bound: _Variables) -> Any:
        match tree:
            case Path():
                return self.read(tree.names, bound)
            case Constant():
                return tree.value
            case Comparison():
                left = self.value(tree.first, bound)
                for relation, right in tree.links:
                    left = _RELATIONS[relation](left, self.value(right, bound))
                return left
            case Junction():
                return self.decide(tree.operator == "||", ((each, bound) for each in tree.operands))
            case Not():
                return not self.value(tree.operand, bound)
            case Has(path=Path(names=names)):
                return self.read(names[:-1], bound).get(names[-1]) is not None
            case Size():
                return len(self.value(tree.operand, bound))
            case ListOf():
                return [self.value(item, bound) for item in tree.items]
            case Quantifier():
                items = self.value(tree.over, bound)
                tests = ((tree.test, {**bound, tree.variable: item}) for item in items)
                return self.decide(tree.name == "exists", tests)

    def decide(self, deciding: bool, tests: Iterable[tuple[Expression, _Variables]]) -> bool:
        """Evaluate the operands of `&&`, `||`, `.all()` or `.exists()`.

        If any test gives `deciding`, that is the result. Otherwise the first failure is raised, and
        with no failure the result is the opposite of `deciding`.
        """
        failure = None
        for test, bound in tests:
            self.tests += 1
            if self.tests > MAX_TESTS:
                cure = "nest fewer `.all()` and `.exists()`, or use a `tool` node"
                raise ConditionFailed(f"it needs more than {MAX_TESTS:,} tests; {cure}")
            try:
                if self.value(test, bound) == deciding:
                    return deciding
            except _Absent as absent:
                failure = failure or absent
        if failure:
            raise failure
        return not deciding

    def read(self, path: tuple[str, ...], bound: _Variables) -> Any:
        value: Any = bound if path[0] in bound else self.names
        for depth, name in enumerate(path):
            try:
                owner, value = value, value[name]
            except KeyError:
                owner, value = value, None
            if value is None:
                raise _Absent(_absence(path[: depth + 1], owner))
        return value


def _absence(path: tuple[str, ...], owner: Any) -> str:
    address, parent = ".".join(path), ".".join(path[:-1])
    if not parent:
        return f"`{address}` is absent"
    if path[-1] == "output" and owner.get("ok") is False:
        return f"`{address}` is absent, because `{parent}` failed; test `{parent}.ok` first"
    return f"`{address}` is absent; test `has({address})` first"
