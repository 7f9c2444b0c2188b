"""From a condition's text to something that can be asked whether it holds."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from rabbet.flow.conditions.check import check
from rabbet.flow.conditions.evaluate import Evaluation
from rabbet.flow.conditions.parse import parse
from rabbet.flow.conditions.tree import Expression
from rabbet.values.types import ValueType


class Condition(Struct, frozen=True):
    source: str
    tree: Expression

    def holds(self, names: Mapping[str, Any]) -> bool:
        """Raises `ConditionFailed` if the answer depends on something absent."""
        return bool(Evaluation(names).value(self.tree, {}))


def compile_condition(
    source: str, lookup: Callable[[str], ValueType | None], names: Callable[[], Iterable[str]]
) -> Condition:
    """Parse and type-check, or raise `InvalidCondition`.

    `lookup` gives a visible name's type, `ANYTHING` if a fault has hidden it, or else None.
    `names` lists the visible ones, and is called only to suggest one.
    """
    tree = parse(source)
    check(source, tree, lookup, names)
    return Condition(source, tree)
