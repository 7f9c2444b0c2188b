"""Compiles a condition's text into a `Condition`, which can then be evaluated."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from rabbet.flow.conditions.check import check
from rabbet.flow.conditions.evaluate import Evaluator
from rabbet.flow.conditions.parse import parse
from rabbet.flow.conditions.tree import Expression
from rabbet.values.types import ValueType


class Condition(Struct, frozen=True):
    """A parsed condition.

    Attributes:
        source: Its text, as written.
        tree: Its syntax tree.
    """

    source: str
    tree: Expression

    def holds(self, names: Mapping[str, Any]) -> bool:
        """Whether the condition is true.

        Args:
            names: The JSON value of each name that it can read.

        Raises:
            ConditionFailed: The answer depends on something that is absent.
        """
        return Evaluator(names).value(self.tree, {}) is True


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
    check(source, tree, lookup, names)
    return Condition(source, tree)
