"""Messages for an address with an unknown name or field, which suggest what was meant."""

from collections.abc import Iterable, Sequence

from rabbet.flow.conditions.errors import quoted
from rabbet.flow.conditions.kinds import fields_of
from rabbet.values import nearest
from rabbet.values.types import FileType, ListType, ObjectType, StringType, ValueType

_LISTED = 12
_FOREIGN_WORDS = {
    **dict.fromkeys(("true", "yes"), "write `true`"),
    **dict.fromkeys(("false", "no"), "write `false`"),
    **dict.fromkeys(("none", "nil", "undefined"), "test for an absent field with `has(a.b)`"),
}
_SKIPPED_STEPS = (("output",), ("output", "output"), ("output", "last"), ("last",), ("previous",))
"""The steps that people tend to leave out of an address."""


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:_LISTED])) + (", …" if len(names) > _LISTED else "")


def about_name(name: str, visible: Iterable[str]) -> str:
    """The message for an address whose first step is not visible."""
    names = list(visible)
    if name.lower() in _FOREIGN_WORDS:
        cure = _FOREIGN_WORDS[name.lower()]
    elif close := nearest(name, names):
        cure = f"did you mean {quoted(close)}?"
    else:
        cure = f"use one of {listed(names)}, or put a string in quotes"
    return f"nothing named {quoted(name)} is visible here; {cure}"


def about_field(path: Sequence[str], depth: int, owners: Sequence[ValueType]) -> str:
    """The message for an address whose step `path[depth]` is not a field.

    `owners` has the type of each step before that one.
    """
    parent, field, owner = ".".join(path[:depth]), path[depth], owners[-1]
    if corrected := _corrected(path, depth, owners):
        cure = f"write {quoted('.'.join(corrected))}"
    elif isinstance(owner, ObjectType | FileType):
        fields = list(fields_of(owner))
        close = nearest(field, fields)
        cure = f"did you mean {quoted(close)}?" if close else f"it has {listed(fields) or 'none'}"
    elif isinstance(owner, ListType | StringType) and field in ("size", "length", "len", "count"):
        cure = f"write {quoted(f'size({parent})')}"
    elif isinstance(owner, ListType):
        cure = "it is a list, so use `[0]`, `.map(x, …)`, `.all(x, …)` or `.exists(x, …)`"
    else:
        cure = "it is a plain value, so end the address there"
    return f"{quoted(parent)} has no field {quoted(field)}; {cure}"


def _corrected(path: Sequence[str], depth: int, owners: Sequence[ValueType]) -> list[str] | None:
    """The address with forgotten steps put in or an extra `output` taken out, if that fixes it."""
    before, after = path[:depth], path[depth:]
    for steps in _SKIPPED_STEPS:
        if _resolves(owners[-1], [*steps, after[0]]):
            return [*before, *steps, *after]
    if after[0] == "output" and after[1:] and _resolves(owners[-1], after[1:]):
        return [*before, *after[1:]]
    if depth > 1 and before[-1] == "output" and _resolves(owners[-2], after):
        return [*before[:-1], *after]
    return None


def _resolves(type: ValueType, steps: Sequence[str]) -> bool:
    for step in steps:
        if not isinstance(type, ObjectType) or step not in type.fields:
            return False
        type = type.fields[step].type
    return True
