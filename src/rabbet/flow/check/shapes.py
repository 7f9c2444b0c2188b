"""The types that nodes give, and what the checker must know of any type.

Outputs share their parts, so a type can be far larger than the flow that makes it. Each part is
therefore looked at once, and remembered by its identity.
"""

from collections.abc import Hashable, Mapping
from typing import get_args

from msgspec import Struct

from rabbet.events import FailureKind
from rabbet.flow.conditions import FREE_STRING
from rabbet.flow.conditions.comparable import ANYTHING, kind
from rabbet.values import describe
from rabbet.values.types import (
    BOOLEAN,
    INTEGER,
    STRING,
    TEXT,
    EnumType,
    Field,
    ListType,
    ObjectType,
    TextType,
    ValueType,
)

UNKNOWN = ANYTHING
"""Lost to a fault that has been reported. Everything is allowed of it."""
MIXED = TextType(title="of no one type")
"""Like text, it can only be read whole."""
MIXED_CURE = "a choice's `output` has a type only if all its cases end on the same type"

_MOST_DESCRIBED = 40


def record(fields: Mapping[str, ValueType]) -> ObjectType:
    """A name that ends in `?` is optional."""
    return ObjectType({n.removesuffix("?"): Field(t, n.endswith("?")) for n, t in fields.items()})


_ERROR = record({"kind": EnumType(get_args(FailureKind)), "message": STRING})
LANDING: dict[str, ValueType] = {"landed": BOOLEAN, "refused?": STRING, "branch?": STRING}
LEDGER = ListType(record({"id": STRING, "text": STRING}))
VERDICT = record({"approved": BOOLEAN, "remarks?": STRING})
CHECK = record({"passed": BOOLEAN, "report": STRING})
COMMIT = record({"committed": BOOLEAN, "sha?": STRING, "branch": STRING})
CONFIRMATION = record({"yes": BOOLEAN})
_STOP = EnumType(("until", "give-up", "cap"))


def ending(output: ValueType, more: Mapping[str, ValueType] = {}) -> ObjectType:
    return record({"ok": BOOLEAN, "output?": output, "error?": _ERROR, **more})


def iterated(last: ValueType) -> ObjectType:
    return record({"converged": BOOLEAN, "stop": _STOP, "iterations": INTEGER, "last": last})


def answer(type: ValueType) -> ObjectType:
    return record({"answered": BOOLEAN, "answer?": type, "custom?": BOOLEAN})


class Traits(Struct, frozen=True):
    bare: ValueType
    """Without bounds and descriptions. Two types are the same if this is one object."""
    depth: int
    parts: int
    unknown: bool
    mixed: bool


class Shapes:
    def __init__(self) -> None:
        self._traits: dict[int, tuple[ValueType, Traits]] = {}
        self._bare: dict[Hashable, ValueType] = {}

    def of(self, type: ValueType) -> Traits:
        if id(type) not in self._traits:
            self._traits[id(type)] = type, self._study(type)  # Kept, so its id stays its own.
        return self._traits[id(type)][1]

    def _study(self, type: ValueType) -> Traits:
        inner: list[Traits] = []
        key: Hashable
        bare = type
        if isinstance(type, ObjectType):
            inner = [self.of(field.type) for field in type.fields.values()]
            named = zip(type.fields.items(), inner, strict=True)
            bare = ObjectType({name: Field(t.bare, f.optional) for (name, f), t in named})
            key = frozenset((name, f.optional, id(f.type)) for name, f in bare.fields.items())
        elif isinstance(type, ListType):
            inner = [self.of(type.item)]
            bare, key = ListType(inner[0].bare), (id(inner[0].bare),)
        elif isinstance(type, EnumType):
            bare, key = EnumType(type.values), frozenset(type.values)
        elif type is UNKNOWN or type is MIXED or type is FREE_STRING:
            key = id(type)
        else:
            bare, key = type.__class__(), type.__class__
        return Traits(
            bare=self._bare.setdefault(key, bare),
            depth=1 + max((each.depth for each in inner), default=0),
            parts=1 + sum(each.parts for each in inner),
            unknown=type is UNKNOWN or any(each.unknown for each in inner),
            mixed=type is MIXED or any(each.mixed for each in inner),
        )

    def public(self, type: ValueType) -> ValueType | None:
        """As a checked flow states it: None where values of it have no one type."""
        return None if self.of(type).mixed else type

    def common(self, a: ValueType, b: ValueType) -> ValueType | None:
        """Their type if it is the same."""
        first, second = self.of(a), self.of(b)
        if first.unknown or second.unknown:
            return UNKNOWN
        return a if a is b else first.bare if first.bare is second.bare else None

    def shared(self, a: ValueType, b: ValueType) -> ValueType | None:
        """Through lists, the object fields of equal name and type. None if that is nothing."""
        if same := self.common(a, b):
            return same
        if isinstance(a, ListType) and isinstance(b, ListType):
            item = self.shared(a.item, b.item)
            return item and ListType(item)
        if isinstance(a, ObjectType) and isinstance(b, ObjectType):
            fields = {
                name: Field(type, field.optional or other.optional)
                for name, field in a.fields.items()
                if (other := b.fields.get(name)) and (type := self.common(field.type, other.type))
            }
            return ObjectType(fields) if fields else None
        bare = (self.of(a).bare, self.of(b).bare)
        return TEXT if all(each in (TEXT, STRING, FREE_STRING) for each in bare) else None

    def describe(self, type: ValueType) -> str:
        if type is MIXED:
            return f"of no one type ({MIXED_CURE})"
        if self.of(type).parts > _MOST_DESCRIBED or isinstance(type, TextType):
            return kind(type)
        return f"`{describe(type)[:400]}`"
