"""Tells an address from an expression, and gives the type of a list or mapping of them."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from rabbet.flow.conditions.kinds import NOTHING, Joiner
from rabbet.flow.read import Written
from rabbet.flow.read.node_reader import IDENTIFIER
from rabbet.values.types import ListType, ObjectType, ValueType

_DOTTED = re.compile(r"(?!(?:true|false)$)[^\W\d][\w.]*")
# A whole date is left to the parser, which says how to write one.
_JOINED_DIGITS = re.compile(r"(?!\d{4}-\d\d-\d\d$)[0-9]+([-/][0-9]+)+")


def steps_of(address: Written) -> tuple[str, ...]:
    """Split an address at its dots."""
    return tuple(address.value.strip().split("."))


def source_of(scalar: Written) -> Written:
    """A scalar as an expression's text. YAML's numbers and booleans are literals of CEL too."""
    if isinstance(scalar.value, str):
        return scalar
    return Written(str(scalar.value).lower(), scalar.line, scalar.column)


def misread(scalar: Written, lines: Sequence[str]) -> str | None:
    """Why a constant would not be what was written, as `2031-10`, which is 2021, would not."""
    text = scalar.value
    if not isinstance(text, str):
        text = "".join(lines[scalar.line - 1 : scalar.line])[scalar.column - 1 :][: scalar.size]
    as_string = f"for a string, write `\"'{text}'\"`"
    if _JOINED_DIGITS.fullmatch(text):
        return f"`{text}` would be worked out; {as_string}, and for arithmetic, add spaces"
    if re.fullmatch(r"0[0-9]+", text):
        return f"`{text}` would lose the zero at its start; {as_string}"
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and Decimal(text) != Decimal(repr(float(text))):
        return f"`{text}` has more digits than a float holds; write `decimal('{text}')`"
    return None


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
