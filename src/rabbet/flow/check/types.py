"""The fixed output types of the node kinds, and `TypeCache`, which compares types cheaply."""

from collections.abc import Hashable, Mapping
from typing import get_args

from msgspec import Struct

from rabbet.events import FailureKind
from rabbet.flow.conditions import FREE_STRING
from rabbet.flow.conditions.kinds import ANYTHING, FALSE_IF_ABSENT, MIXED, Joiner, kind
from rabbet.values import describe
from rabbet.values.nones import hides_none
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
"""The type of something that already has a fault. Any use of it is allowed, to avoid a second."""
MIXED_CURE = "a choice's `output` has a type only if all its cases end on the same type"
MAY_LACK_OUTPUT = "Its node may be skipped, or fail without ending the flow."
"""The description of such an ending's type. Other endings that can be read have an output."""

_MOST_DESCRIBED = 40


def record(fields: Mapping[str, ValueType]) -> ObjectType:
    """Make an object type. A field whose name ends in `?` is optional."""
    return ObjectType({n.removesuffix("?"): Field(t, n.endswith("?")) for n, t in fields.items()})


_ERROR = record({"kind": EnumType(get_args(FailureKind)), "message": STRING})
LANDING: dict[str, ValueType] = {"landed": BOOLEAN, "refused?": STRING, "branch?": STRING}
LEDGER = ListType(record({"id": STRING, "text": STRING}))
VERDICT = record({"approved": BOOLEAN, "remarks?": STRING})
CHECK = record({"passed": BOOLEAN, "report": STRING})
COMMIT = record({"committed": BOOLEAN, "sha?": STRING, "branch": STRING})
CONFIRMATION = record({"yes": BOOLEAN})
_STOP = EnumType(("until", "give-up", "cap"))


def ending(output: ValueType, more: Mapping[str, ValueType] = {}, *, may_lack: bool) -> ObjectType:
    """The type that a node's id has once the node has ended: `{ ok, output?, error? }`."""
    fields = record({"ok": BOOLEAN, "output?": output, "error?": _ERROR, **more}).fields
    return ObjectType(fields, description=MAY_LACK_OUTPUT if may_lack else None)


def loop_output(last: ValueType, **more: ValueType) -> ObjectType:
    return record(
        {"converged": BOOLEAN, "stop": _STOP, "iterations": INTEGER, "last": last, **more}
    )


def answer(type: ValueType, custom: ValueType) -> ObjectType:
    """The output type of a question that has options."""
    return record({"answered": BOOLEAN, "answer?": type, "custom?": custom})


class TypeInfo(Struct, frozen=True):
    """What the checker needs to know about a type and everything nested in it."""

    bare: ValueType
    """The type without bounds and descriptions. Equal types share one such object."""
    depth: int
    parts: int
    """How many types it is made of, itself included."""
    unknown: bool
    """Whether it is or contains `UNKNOWN`. `mixed` says the same of `MIXED`."""
    mixed: bool


class TypeCache:
    """Analyses and compares types, looking at each part only once.

    Output types share their parts, so a type written out can be far larger than the flow that makes
    it. Each part is therefore remembered by its identity.
    """

    def __init__(self) -> None:
        self._info: dict[int, tuple[ValueType, TypeInfo]] = {}
        self._bare: dict[Hashable, ValueType] = {}

    def of(self, type: ValueType) -> TypeInfo:
        if id(type) not in self._info:
            # The type is stored too, so that Python cannot reuse its id for another.
            self._info[id(type)] = type, self._analyse(type)
        return self._info[id(type)][1]

    def _analyse(self, type: ValueType) -> TypeInfo:
        inner: list[TypeInfo] = []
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
        elif type is UNKNOWN or type is MIXED or type is FREE_STRING or type is FALSE_IF_ABSENT:
            key = id(type)
        else:
            bare, key = type.__class__(), type.__class__
        return TypeInfo(
            bare=self._bare.setdefault(key, bare),
            depth=1 + max((each.depth for each in inner), default=0),
            parts=1 + sum(each.parts for each in inner),
            unknown=type is UNKNOWN or any(each.unknown for each in inner),
            mixed=type is MIXED or any(each.mixed for each in inner),
        )

    def public(self, type: ValueType) -> ValueType | None:
        """The type as a checked flow states it, which is None if any part of it is `MIXED`."""
        return None if self.of(type).mixed else type

    def common(self, a: ValueType, b: ValueType, *, widen: bool = False) -> ValueType | None:
        """The one type that both have, ignoring bounds and descriptions. None if they differ.

        With `widen`, as computed values need, an integer and a number are a number, and so on.
        """
        first, second = self.of(a), self.of(b)
        if first.unknown or second.unknown:
            return UNKNOWN
        if widen:
            return Joiner(same_fields=True)(a, b)
        if a is b or first.bare is not second.bare:
            return a if a is b else None
        # Unlike the bare type, the joined one still says which absent fields stand for `None`.
        return (Joiner()(a, b) if hides_none(a) and hides_none(b) else None) or first.bare

    def shared(self, a: ValueType, b: ValueType, *, widen: bool) -> ValueType | None:
        """The type of what values of both types have in common, or None if that is nothing.

        For objects, that is the fields with the same name and type. For lists, it is a list of what
        their items have in common.
        """
        if same := self.common(a, b, widen=widen):
            return same
        if isinstance(a, ListType) and isinstance(b, ListType):
            item = self.shared(a.item, b.item, widen=widen)
            return item and ListType(item)
        if isinstance(a, ObjectType) and isinstance(b, ObjectType):
            fields = {
                name: Field(type, field.optional or other.optional)
                for name, field in a.fields.items()
                if (other := b.fields.get(name))
                and (type := self.common(field.type, other.type, widen=widen))
            }
            return ObjectType(fields) if fields else None
        bare = (self.of(a).bare, self.of(b).bare)
        return TEXT if all(each in (TEXT, STRING, FREE_STRING) for each in bare) else None

    def describe(self, type: ValueType) -> str:
        """The type as a message names it. A very large one is named only by its kind."""
        if type is MIXED:
            return f"of no one type ({MIXED_CURE})"
        if self.of(type).parts > _MOST_DESCRIBED or isinstance(type, TextType):
            return kind(type)
        return f"`{describe(type)[:400]}`"
