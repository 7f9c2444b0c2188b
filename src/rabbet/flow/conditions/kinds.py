"""The types that only expressions have, and the one type that two values can share."""

from msgspec.structs import replace

from rabbet.flow.conditions.tree import Constant
from rabbet.values.types import (
    DECIMAL,
    FILE_FIELDS,
    NUMBER,
    STRING,
    TEXT,
    BooleanType,
    EnumType,
    Field,
    FileType,
    IntegerType,
    ListType,
    NumberType,
    ObjectType,
    StringType,
    TextType,
    ValueType,
)

FREE_STRING = StringType(title="an answer that the person may type")
"""The type of an `ask-from` node's `answer`, which may be any text that the person types."""

ANYTHING = BooleanType(title="anything")
"""The type of a part whose mistake is already reported.

It fits everywhere. Test for it with `is`.
"""

NOTHING = EnumType(())
"""The type that no value has, such as the items of `[]`. It fits everywhere too."""

MIXED = TextType(title="of no one type")
"""The type of a value that may have several types. It can only be passed on whole."""

FALSE_IF_ABSENT = BooleanType(description="False if it is absent.")
"""The type of an answer's `custom`, which is stored only where a person could type an answer."""

DURATION = StringType(title="a duration")
"""Only expressions have it. To the rest of a flow it is a string, such as "90s"."""


class Literals(StringType, frozen=True, kw_only=True):
    """The type of a string literal, or of the items in a list of them."""

    constants: tuple[Constant, ...]


def is_open(type: ValueType) -> bool:
    """Whether any use of the type is allowed."""
    return type is ANYTHING or type == NOTHING


def sort_of(type: ValueType) -> str:
    """The name by which functions and operators ask for a type, such as `string` or `integer`."""
    tag = str(type.__struct_config__.tag)
    if isinstance(type, StringType | EnumType) or tag == "text":
        return "mixed" if type is MIXED else "duration" if type is DURATION else "string"
    return tag


def kind(type: ValueType) -> str:
    """A type's broad kind as a message names it, such as "a number"."""
    if isinstance(type, TextType) and sort_of(type) != "json":
        return "text"
    return {"integer": "a number", "object": "an object", "json": "JSON"}.get(
        sort_of(type), f"a {sort_of(type)}"
    )


def fields_of(type: ValueType) -> dict[str, Field]:
    """The fields that an address can go on to, which a file has too."""
    type = FILE_FIELDS if isinstance(type, FileType) else type
    return type.fields if isinstance(type, ObjectType) else {}


class Joiner:
    """Finds the type of a value that has one of two types, or None if there is none.

    Types share their parts, so each pair of parts is looked at only once.

    Args:
        same_fields: Whether objects must have the same fields. If not, those that only one of them
            has become optional.
    """

    def __init__(self, *, same_fields: bool = False) -> None:
        self._same_fields = same_fields
        self._known: dict[tuple[int, int], tuple[ValueType | None, ...]] = {}

    def __call__(self, a: ValueType, b: ValueType) -> ValueType | None:
        if a is b or a is ANYTHING or b == NOTHING:
            return a
        if is_open(a) or b is ANYTHING:
            return b
        if (key := (id(a), id(b))) not in self._known:
            self._known[key] = self._join(a, b), a, b  # Kept, so that their ids are not reused.
        return self._known[key][0]

    def _join(self, a: ValueType, b: ValueType) -> ValueType | None:
        if a is MIXED or b is MIXED:
            return MIXED
        if isinstance(a, ListType) and isinstance(b, ListType):
            item = self(a.item, b.item)
            return item and ListType(item)
        if isinstance(a, ObjectType) and isinstance(b, ObjectType):
            return self._objects(a, b)
        if a == b:
            return a
        if sort_of(a) == sort_of(b) == "string":
            return _strings(a, b)
        if {sort_of(a), sort_of(b)} in ({"decimal", "integer"}, {"decimal", "number"}):
            return DECIMAL
        if type(a) is type(b) and sort_of(a) == sort_of(b) != "json":
            return type(a)()  # type: ignore[call-arg]
        return NUMBER if {type(a), type(b)} == {IntegerType, NumberType} else None

    def _objects(self, a: ObjectType, b: ObjectType) -> ValueType | None:
        if self._same_fields and a.fields.keys() != b.fields.keys():
            return None
        fields = {}
        for name, field in (a.fields | b.fields).items():
            if name not in a.fields or name not in b.fields:
                fields[name] = Field(field.type, optional=True)
            elif type := self((other := a.fields[name]).type, field.type):
                optional, computed = (
                    field.optional or other.optional,
                    field.computed and other.computed,
                )
                is_none = field.absent_is_none and other.absent_is_none
                fields[name] = Field(type, optional, computed, filled=is_none)
            else:
                return None
        return ObjectType(fields, description=a.description or b.description)


def _strings(a: ValueType, b: ValueType) -> ValueType:
    if isinstance(a, Literals) and isinstance(b, Literals):
        return Literals(constants=tuple({c.value: c for c in a.constants + b.constants}.values()))
    a, b = exported(a), exported(b)
    if isinstance(a, EnumType) and isinstance(b, EnumType):
        return EnumType(tuple(dict.fromkeys(a.values + b.values)))
    return TEXT if isinstance(a, TextType) or isinstance(b, TextType) else STRING


def exported(type: ValueType, known: dict[int, ValueType] | None = None) -> ValueType:
    """An expression's type as the rest of a flow sees it, where string literals are an enum."""
    known = {} if known is None else known
    if id(type) in known:
        return known[id(type)]
    result = type
    if isinstance(type, Literals):
        result = EnumType(tuple(str(each.value) for each in type.constants))
    elif type is DURATION:
        result = STRING
    elif isinstance(type, ListType) and (item := exported(type.item, known)) is not type.item:
        result = ListType(item)
    elif isinstance(type, ObjectType):
        fields = {n: replace(f, type=exported(f.type, known)) for n, f in type.fields.items()}
        if any(field.type is not type.fields[name].type for name, field in fields.items()):
            result = ObjectType(fields)
    known[id(type)] = result
    return result
