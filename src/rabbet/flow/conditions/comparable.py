"""Decides whether two types may be compared, which they may if their values could be equal."""

from msgspec import Struct

from rabbet.flow.conditions.address_hints import listed
from rabbet.flow.conditions.errors import Code, quoted
from rabbet.flow.conditions.kinds import FREE_STRING, Literals, is_open, kind, sort_of
from rabbet.flow.conditions.tree import Constant
from rabbet.values import nearest
from rabbet.values.types import (
    EnumType,
    ListType,
    ObjectType,
    StringType,
    TextType,
    ValueType,
)

TO_HAVE_FIELDS = (
    "give an agent's node an `output:` type, or have a tool return a class (not `CLASS | None`: "
    "put `None` in its fields)"
)
TEXT_CURE = f"a condition cannot read text; to test a field, {TO_HAVE_FIELDS}"

_FAMILY = {"integer": "number", "decimal": "number", "date": "datetime"}
_MAKERS = {"date": "date", "datetime": "timestamp", "decimal": "decimal", "duration": "duration"}


class Clash(Struct, frozen=True):
    """A reason why two types cannot be compared."""

    code: Code
    cure: str
    offset: int | None = None
    """Where the literal at fault is, if a literal is at fault."""


def clashes(left: ValueType, right: ValueType, *, reads_text: bool) -> list[Clash]:
    """Why two types cannot be compared, or an empty list if they can.

    Types share their parts, so each pair of parts is looked at only once.
    """
    pairs, seen = [(left, right)], set()
    while pairs:
        a, b = pairs.pop()
        if is_open(a) or is_open(b) or (id(a), id(b)) in seen:
            continue
        seen.add((id(a), id(b)))
        if any(
            isinstance(t, TextType) and (sort_of(t) != "string" or not reads_text) for t in (a, b)
        ):
            return [Clash("condition-type", TEXT_CURE)]
        if found := _clashes(a, b):
            return found
        if isinstance(a, ListType) and isinstance(b, ListType):
            pairs.append((a.item, b.item))
        elif isinstance(a, ObjectType) and isinstance(b, ObjectType):
            pairs += [(f.type, b.fields[k].type) for k, f in a.fields.items() if k in b.fields]
    return []


def _clashes(a: ValueType, b: ValueType) -> list[Clash]:
    if _FAMILY.get(sort_of(a), sort_of(a)) != _FAMILY.get(sort_of(b), sort_of(b)):
        cure = f"{kind(a)} cannot be compared with {kind(b)}; {_type_cure(a, b)}"
        return [Clash("condition-type", cure)]
    return _one_way(a, b) or _one_way(b, a)


def _type_cure(a: ValueType, b: ValueType) -> str:
    if isinstance(a, ObjectType) or isinstance(b, ObjectType):
        return "go on to one of the object's fields"
    if isinstance(a, ListType) or isinstance(b, ListType):
        return "use `value in list` or `size(list)`"
    if "string" in (sorts := (sort_of(a), sort_of(b))) and (rich := _MAKERS.keys() & sorts):
        return f"convert the string with `{_MAKERS[rich.pop()]}()`"
    if "file" in sorts:
        return "go on to its `name`, `media_type` or `size`"
    if isinstance(a, Literals) or isinstance(b, Literals):
        return "write numbers, `true` and `false` without quotes"
    return "compare values of one type, and put a string in quotes"


def _one_way(a: ValueType, b: ValueType) -> list[Clash]:
    """The clashes that depend on which side is which. It is called in both orders."""
    match a, b:
        case EnumType(), Literals():
            unknown = [each for each in b.constants if each.value not in a.values]
            return [_unknown_value(each, a) for each in unknown[:5]]
        case EnumType(), EnumType() if set(a.values).isdisjoint(b.values):
            cure = f"the enums share no value; compare the first with one of {listed(a.values)}"
            return [Clash("condition-enum-value", cure)]
        case StringType(title=FREE_STRING.title), Literals():
            cure = (
                "after `ask-from` the answer may be any text, so no literal can be relied on; "
                "test `answered` or `custom`, or use `ask` with `options`"
            )
            return [Clash("condition-free-string", cure)]
        case ObjectType(), ObjectType():
            only = [k for k, field in a.fields.items() if not field.optional and k not in b.fields]
            cure = f"only one side has {listed(only)}; compare their fields one by one"
            return [Clash("condition-type", cure)] if only else []
    return []


def _unknown_value(literal: Constant, enum: EnumType) -> Clash:
    close = nearest(str(literal.value), enum.values)
    cure = f"did you mean {quoted(close)}?" if close else "use one of them"
    message = f"{quoted(str(literal.value))} is not among the values {listed(enum.values)}; {cure}"
    return Clash("condition-enum-value", message, literal.start)
