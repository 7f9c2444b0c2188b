"""The types that one flow can use by name: those under its `types`, and classes in `tools/`."""

from collections.abc import Callable
from functools import partial

from rabbet.flow.read.mapping import MappingReader
from rabbet.flow.read.yaml_value import Written
from rabbet.flow.snapshot import Reading
from rabbet.values import InvalidType, ValueType, parse_type
from rabbet.values.notation import BUILT_IN, MAX_NESTING, is_type_name, unknown_type
from rabbet.values.types import (
    DateTimeType,
    DateType,
    DecimalType,
    FileType,
    ListType,
    ObjectType,
    holds,
)

FindClass = Callable[[str], ValueType]
"""Gives a class's type, or raises a `LookupError` that is empty if there is no such class."""

MAX_PARTS = 100_000
"""Named types can double in size with each name, and a model is sent a type written out."""
_LONGEST_CHAIN = 8
"""How many types may be half read at once. It keeps the stack from overflowing."""


class NamedTypes:
    """Reads a flow's types. `input` and `output` are the forms of the keys of those names.

    Attributes:
        classes: The classes that have been used.
    """

    def __init__(self, keys: MappingReader, find_class: FindClass | None) -> None:
        self.classes: dict[str, ValueType] = {}
        self._is_rich = self._has_files = False
        self._keys = keys
        self._find_class = find_class
        self._written: dict[str, Written] = {}
        self._read: dict[str, ValueType | None] = {}
        self._open: list[str] = []
        self._sizes: dict[int, tuple[ValueType, int, int]] = {}
        if (types := keys.written.value.get("types")) and isinstance(types.value, dict):
            self._written = types.value
            for name, where in types.keys.items():
                if name in BUILT_IN or not is_type_name(name):
                    cure = "start with a capital, use letters, digits and _, and avoid Question"
                    problem = f"`{name:.80}` cannot name a type; {cure}"
                    keys.fault("schema-invalid", "types", problem, where)
                self._own(name)

    @property
    def reading(self) -> Reading:
        """The first reading of the tools' results that has all the types used so far."""
        return "files" if self._has_files else "exact" if self._is_rich else "plain"

    def input(self, written: Written) -> ValueType:
        type = self._parse(written)
        self._is_rich |= holds(type, DateType, DateTimeType, DecimalType, FileType)
        self._has_files |= holds(type, FileType)
        return type

    def output(self, written: Written) -> ValueType:
        if holds(type := self.input(written), FileType):
            cure = "ask for a string, and have a tool write it and return its `Path`"
            raise InvalidType([((), f"a model cannot answer with a file; {cure}")])
        return type

    def _parse(self, written: Written, name: str = "") -> ValueType:
        if name:
            self._open.append(name)
        try:
            type = parse_type(written.plain(), self._named, is_saved=self._keys.report.is_saved)
        finally:
            if name:
                self._open.pop()
        if self._read and not self._keys.report.is_saved:
            parts, depth = self._size(type)
            if parts > MAX_PARTS or depth > MAX_NESTING:
                limits = f"{MAX_PARTS:,} parts or {MAX_NESTING} levels"
                problem = f"written out, the type has more than {limits}; make it simpler"
                raise InvalidType([((), problem)], too_deep=True)
        return type

    def _size(self, type: ValueType) -> tuple[int, int]:
        """How many parts a type has when it is written out, and how deep they nest."""
        if id(type) not in self._sizes:
            inner = [type.item] if isinstance(type, ListType) else []
            inner += [f.type for f in type.fields.values()] if isinstance(type, ObjectType) else []
            sizes = list(map(self._size, inner))
            depth = max((1 + depth for _, depth in sizes), default=0)
            self._sizes[id(type)] = type, 1 + sum(parts for parts, _ in sizes), depth
        return self._sizes[id(type)][1:]

    def _own(self, name: str) -> ValueType | None:
        if name not in self._read:
            form = partial(self._parse, name=name)
            self._read[name] = self._keys.read_value("types", form, self._written[name])
        return self._read[name]

    def _named(self, name: str) -> ValueType:
        if name in self._open:
            chain = " → ".join([*self._open[self._open.index(name) :], name])
            raise LookupError(f"a type cannot contain itself, as in {chain}; use a Python class")
        if len(self._open) >= _LONGEST_CHAIN and name not in self._read:
            raise LookupError(f"too many types wait for one another; define {name} higher up")
        type = self._own(name) if name in self._written else self._class(name)
        if type is None:
            raise InvalidType([])  # Its fault is reported where it is defined.
        self._is_rich = True
        return type

    def _class(self, name: str) -> ValueType:
        try:
            if name not in self.classes:
                if not self._find_class:
                    raise LookupError
                self.classes[name] = self._find_class(name)
        except LookupError as missing:
            others = self._keys.report.worth_searching(self._written)
            raise LookupError(str(missing) or unknown_type(name, others)) from None
        return self.classes[name]
