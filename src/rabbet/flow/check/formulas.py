"""Tells an address from an expression, and gives the type of a list or mapping of them."""

import re
from collections.abc import Iterable, Sequence

from rabbet.flow.conditions.kinds import NOTHING, Joiner
from rabbet.flow.read import Written
from rabbet.flow.read.node_reader import IDENTIFIER
from rabbet.values.types import ListType, ObjectType, ValueType

_DOTTED = re.compile(r"(?!(?:true|false)$)[^\W\d][\w.]*")


def steps_of(address: Written) -> tuple[str, ...]:
    """Split an address at its dots."""
    return tuple(address.value.strip().split("."))


def source_of(scalar: Written) -> Written:
    """A scalar as an expression's text. YAML's numbers and booleans are literals of CEL too."""
    if isinstance(scalar.value, str):
        return scalar
    return Written(str(scalar.value).lower(), scalar.line, scalar.column)


def looks_like_address(written: Written, odd_names: set[str]) -> bool:
    """`odd_names` are the fields and branches, such as `left-side`, that are no identifiers."""
    if not isinstance(written.value, str):
        return False
    steps = steps_of(written)
    return bool(_DOTTED.fullmatch(written.value.strip())) or (
        not odd_names.isdisjoint(steps)
        and all(step in odd_names or IDENTIFIER.fullmatch(step) for step in steps)
    )


def field_names(types: Iterable[ValueType]) -> set[str]:
    """The names of all the fields in these types, at any depth."""
    names: set[str] = set()
    waiting, seen = list(types), set()
    while waiting:
        if id(type := waiting.pop()) in seen:
            continue
        seen.add(id(type))
        if isinstance(type, ListType):
            waiting.append(type.item)
        elif isinstance(type, ObjectType):
            names |= type.fields.keys()
            waiting += (field.type for field in type.fields.values())
    return names


def list_of(items: Sequence[ValueType]) -> ListType | None:
    """The type of a YAML list whose items have these types, or None if they share none."""
    join = Joiner()
    whole: ValueType | None = NOTHING
    for item in items:
        whole = whole and join(whole, item)
    return ListType(whole) if whole else None
