"""Compiles an expression's text into a `Condition`, which can then be evaluated."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from rabbet.flow.conditions.check import Checker
from rabbet.flow.conditions.evaluate import Evaluator
from rabbet.flow.conditions.parse import parse
from rabbet.flow.conditions.tree import Expression, Types
from rabbet.values.types import ValueType


class Condition(Struct, frozen=True):
    """A parsed expression, which is a condition if it gives true or false.

    Attributes:
        source: Its text, as written.
        tree: Its syntax tree.
        types: What the checker found out that evaluation needs.
    """

    source: str
    tree: Expression
    types: Types = {}

    def holds(self, names: Mapping[str, Any]) -> bool:
        """Whether the condition is true.

        Args:
            names: The JSON value of each name that it can read.

        Raises:
            ConditionFailed: The answer depends on something that is absent.
        """
        return self.value(names) is True

    def value(self, names: Mapping[str, Any]) -> Any:
        """What the expression gives, as JSON data. It raises as `holds` does.

        Args:
            names: The JSON value of each name that it can read.
        """
        return Evaluator(names, self.source, self.types).value(self.tree, {})


def compile_condition(
    source: str, lookup: Callable[[str], ValueType | None], names: Callable[[], Iterable[str]]
) -> Condition:
    """Parse a condition and check its types.

    Args:
        source: The condition's text.
        lookup: Gives the type of a visible name, `ANYTHING` if a fault hides that type, or None if
            the name is not visible.
        names: Lists the visible names. It is called only to suggest one.

    Raises:
        InvalidCondition: The condition has mistakes.
    """
    tree = parse(source)
    checker = Checker(source, lookup, names)
    checker.test(tree, {})
    checker.raise_problems()
    return Condition(source, tree, checker.types)
