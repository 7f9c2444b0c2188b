"""Type-checks a parsed expression.

A part that is wrong gets the type `ANYTHING`, so that one mistake does not cause more.
"""

from collections.abc import Callable, Iterable, Sequence

from rabbet.flow.conditions import address_hints
from rabbet.flow.conditions.comparable import TEXT_CURE, TO_HAVE_FIELDS, clashes
from rabbet.flow.conditions.errors import Code, InvalidCondition, NoValue, Problem, quoted
from rabbet.flow.conditions.functions import FUNCTIONS, ORDERED
from rabbet.flow.conditions.kinds import (
    ANYTHING,
    FALSE_IF_ABSENT,
    NOTHING,
    Joiner,
    Literals,
    fields_of,
    is_open,
    kind,
    sort_of,
)
from rabbet.flow.conditions.operands import WRITTEN_AS_STRINGS, operand
from rabbet.flow.conditions.syntax_hints import about_arguments
from rabbet.flow.conditions.tree import (
    Arithmetic,
    Call,
    Comparison,
    Conditional,
    Constant,
    Expression,
    Has,
    Index,
    Junction,
    ListOf,
    Macro,
    MapOf,
    Not,
    OrValue,
    Path,
    Span,
)
from rabbet.values.types import (
    BOOLEAN,
    DATETIME,
    INTEGER,
    NUMBER,
    STRING,
    BooleanType,
    EnumType,
    Field,
    FileType,
    ListType,
    ObjectType,
    TextType,
    ValueType,
    parts_of,
)

MAX_REPORTS = 50
"""No more problems than this are reported, since each may cost a search for a similar name."""

_Variables = dict[str, ValueType]
"""The types of the variables that the enclosing macros have named."""


class Checker:
    """Gives the types of an expression's parts. `compile_condition` has the first arguments.

    With `reads_text`, text is a string like any other. A condition is checked without it.
    """

    def __init__(
        self,
        source: str,
        lookup: Callable[[str], ValueType | None],
        names: Callable[[], Iterable[str]],
        *,
        reads_text: bool = False,
    ) -> None:
        self.source = source
        self.lookup = lookup
        self.names = names
        self.reads_text = reads_text
        self.types: dict[tuple[str, int], tuple[ValueType, ...]] = {}
        self.problems: dict[str, Problem] = {}
        self.unknown_steps: set[tuple[str, ...]] = set()

    def raise_problems(self) -> None:
        if self.problems:
            raise InvalidCondition(*sorted(self.problems.values(), key=lambda each: each.offset))

    def report(self, code: Code, message: str, offset: int) -> ValueType:
        if len(self.problems) < MAX_REPORTS:
            self.problems.setdefault(message, Problem(code, message, offset))
        return ANYTHING

    def wrong_type(self, part: Span, what: str) -> ValueType:
        return self.report("condition-type", f"{self.quote(part)} {what}", part.start)

    def quote(self, part: Span) -> str:
        return quoted(self.source[part.start : part.end])

    def test(self, tree: Expression, bound: _Variables) -> ValueType:
        """Check a part that must be true or false."""
        type = self.type_of(tree, bound)
        if isinstance(type, BooleanType) or is_open(type):
            return BOOLEAN
        cure = "compare it with something"
        if isinstance(type, ObjectType):
            cure = f"go on to one of its fields: {address_hints.listed(list(type.fields))}"
        elif isinstance(type, ListType):
            cure = "use `size(list) > 0`, `.all()` or `.exists()`"
        return self.wrong_type(tree, f"is {kind(type)}, and true or false is needed; {cure}")

    def type_of(self, tree: Expression, bound: _Variables) -> ValueType:
        match tree:
            case Constant(value=str()):
                return Literals(constants=(tree,))
            case Constant(value=bool()):
                return BOOLEAN
            case Constant():
                return INTEGER if isinstance(tree.value, int) else NUMBER
            case Path():
                return self.readable(tree, self.follow(tree, bound))
            case ListOf():
                return ListType(self.joined(tree, [self.type_of(i, bound) for i in tree.items]))
            case MapOf():
                return ObjectType({key: Field(self.type_of(v, bound)) for key, v in tree.entries})
            case OrValue():
                return self.joined(
                    tree, [self.type_of(t, bound) for t in (tree.path, tree.default)]
                )
            case Conditional():
                self.test(tree.test, bound)
                return self.joined(
                    tree, [self.type_of(t, bound) for t in (tree.then, tree.otherwise)]
                )
            case Index():
                return self.readable(tree, self.index(tree, bound))
            case Call():
                return self.call(
                    tree, tree.name, tree.at, [self.type_of(a, bound) for a in tree.arguments]
                )
            case Arithmetic():
                left = self.type_of(tree.first, bound)
                for name, right in tree.links:
                    types = [left, self.type_of(right, bound)]
                    left = self.call(Span(tree.start, right.end), name, right.start, types)
                return left
            case Macro():
                return self.macro(tree, bound)
            case Not():
                return self.test(tree.operand, bound)
            case Has():
                self.follow(tree.path, bound)
            case Junction():
                for each in tree.operands:
                    self.test(each, bound)
            case Comparison():
                self.comparison(tree, bound)
        return BOOLEAN

    def readable(self, tree: Expression, type: ValueType) -> ValueType:
        if isinstance(type, TextType) and not self.reads_text:
            return self.wrong_type(tree, f"is text: {TEXT_CURE}")
        return type

    def follow(self, path: Path, bound: _Variables) -> ValueType:
        first = path.names[0]
        type = self.type_of(path.of, bound) if path.of else bound.get(first) or self.lookup(first)
        if type is None:
            return self.unknown_step(path, [], bound)
        owners: list[ValueType] = []
        for field in path.names[1:]:
            if is_open(type) or isinstance(type, TextType):
                break
            owners.append(type)
            if field not in fields_of(type):
                return self.unknown_step(path, owners, bound)
            type = fields_of(type)[field].type
        if isinstance(type, TextType) and len(owners) + 1 < len(path.names):
            text = Span(path.start, path.offsets[len(owners)] + len(path.names[len(owners)]))
            cure = f"it has no fields, so {TO_HAVE_FIELDS}" if self.reads_text else TEXT_CURE
            return self.wrong_type(text, f"is text: {cure}")
        if type == FALSE_IF_ABSENT:
            self.types["absent", path.offsets[-1]] = (type,)
        return type

    def unknown_step(self, path: Path, owners: list[ValueType], bound: _Variables) -> ValueType:
        """Report an unknown name or field, once however many addresses repeat it."""
        depth = len(owners)
        if path.names[: depth + 1] in self.unknown_steps or len(self.problems) == MAX_REPORTS:
            return ANYTHING
        self.unknown_steps.add(path.names[: depth + 1])
        if owners:
            message = address_hints.about_field(path.names, depth, owners)
        else:
            message = address_hints.about_name(path.names[0], [*bound, *self.names()])
        return self.report("condition-unknown-address", message, path.offsets[depth])

    def call(self, whole: Span, name: str, at: int, types: Sequence[ValueType]) -> ValueType:
        if any(map(is_open, types)):
            return ANYTHING if any(type is ANYTHING for type in types) else NOTHING
        if (result := FUNCTIONS[name].gives(types)) is None:
            return self.wrong_type(whole, about_arguments(name, types))
        self.types[name, at] = (*types, result)
        self.read_as(types[0], result)
        return result

    def read_as(self, type: ValueType, other: ValueType) -> ValueType:
        """A string literal that meets a date, a decimal or the like is one, and must be valid."""
        if not (isinstance(type, Literals) and sort_of(other) in WRITTEN_AS_STRINGS):
            return type
        wanted = DATETIME if sort_of(other) == "date" else other
        for each in type.constants:
            try:
                operand(each.value, wanted)
            except (NoValue, OverflowError) as wrong:
                return self.report("condition-type", str(wrong), each.start)
        return wanted

    def index(self, tree: Index, bound: _Variables) -> ValueType:
        owner, index = self.type_of(tree.of, bound), self.type_of(tree.index, bound)
        if is_open(owner) or is_open(index):
            return owner if is_open(owner) else index
        if isinstance(owner, ListType) and sort_of(index) == "integer":
            return owner.item
        if not (isinstance(owner, ObjectType) and sort_of(index) == "string"):
            cure = "index a list with an integer, or an object with a string"
            return self.wrong_type(tree, f"indexes {kind(owner)} with {kind(index)}; {cure}")
        keys = list(owner.fields)
        if isinstance(index, Literals):
            keys = [str(each.value) for each in index.constants]
        if unknown := [key for key in keys if key not in owner.fields]:
            has = f"it has {address_hints.listed(list(owner.fields)) or 'none'}"
            message = f"{self.quote(tree.of)} has no field {quoted(unknown[0])}; {has}"
            return self.report("condition-unknown-address", message, tree.index.start)
        return self.joined(tree, [owner.fields[key].type for key in keys])

    def macro(self, tree: Macro, bound: _Variables) -> ValueType:
        item = self.items(tree.over, bound, f"`.{tree.name}()`")
        bound = {**bound, tree.variable: item}
        if tree.name == "map":
            return ListType(self.type_of(tree.body, bound))
        if tree.name != "sortBy":
            self.test(tree.body, bound)
            return ListType(item) if tree.name == "filter" else BOOLEAN
        key = self.type_of(tree.body, bound)
        self.types[tree.name, tree.body.start] = (key,)
        if not is_open(key) and sort_of(key) not in ("integer", *ORDERED):
            return self.wrong_type(tree.body, f"is {kind(key)}; sort by a number or a string")
        return ListType(item)

    def items(self, tree: Expression, bound: _Variables, user: str) -> ValueType:
        """The item type of a part that must be a list. `user` names the operator that needs it."""
        return self.item_of(tree, self.type_of(tree, bound), user)

    def item_of(self, tree: Expression, type: ValueType, user: str) -> ValueType:
        if isinstance(type, ListType):
            return type.item
        if is_open(type):
            return type
        cure = "add `.output`" if isinstance(type, ObjectType) and "output" in type.fields else ""
        return self.wrong_type(tree, f"is {kind(type)}; {cure or f'give {user} a list'}")

    def joined(self, tree: Expression, types: Sequence[ValueType]) -> ValueType:
        """The one type of a list's items, or of the values that a part chooses between."""
        join = Joiner()
        whole: ValueType = NOTHING
        if len(types) > 1 and all(isinstance(type, Literals) for type in types):
            constants = {c.value: c for t in types if isinstance(t, Literals) for c in t.constants}
            return Literals(constants=tuple(constants.values()))  # In one pass, for a long list.
        for type in types:
            if (both := join(whole, type)) is None:
                return self.wrong_type(
                    tree, f"mixes types, {kind(whole)} and {kind(type)}; use one type"
                )
            whole = both
        # In a condition's list, an enum beside other strings is not held to its values.
        is_loose = isinstance(tree, ListOf) and not self.reads_text and isinstance(whole, EnumType)
        return STRING if is_loose and any(type != whole for type in types) else whole

    def comparison(self, tree: Comparison, bound: _Variables) -> None:
        left = self.type_of(tree.first, bound)
        for link, (relation, right) in enumerate(tree.links):
            whole = Span(tree.start, tree.end if link + 1 == len(tree.links) else right.end)
            if relation == "in" and isinstance(right, ListOf):
                others = [self.type_of(item, bound) for item in right.items]
            else:
                others = [type := self.type_of(right, bound)]
                if relation == "in":
                    is_key = isinstance(type, ObjectType) and "ok" not in type.fields
                    others = [STRING if is_key else self.item_of(right, type, "`in`")]
            left = self.read_as(left, others[0]) if others else left
            others = [self.read_as(other, left) for other in others]
            sound = [self.compare(whole, relation, left, other, link > 0) for other in others]
            if others and all(sound) and any(map(_is_read_specially, (left, *others))):
                other = self.joined(right, others)
                self.types[relation, right.start] = (
                    left,
                    ListType(other) if relation == "in" else other,
                )
            left = BOOLEAN if all(sound) else ANYTHING

    def compare(self, at: Span, relation: str, a: ValueType, b: ValueType, chained: bool) -> bool:
        if is_open(a) or is_open(b):
            return False
        if chained and not isinstance(b, BooleanType):
            self.wrong_type(at, "chains comparisons; write `a < b && b < c`")
            return False
        unordered = ListType | ObjectType | EnumType | FileType
        if relation[0] in "<>" and (isinstance(a, unordered) or isinstance(b, unordered)):
            self.wrong_type(at, "orders an enum, list, object or file; use `==`, `in` or `size()`")
            return False
        found = clashes(a, b, reads_text=self.reads_text)
        for clash in found:
            offset = at.start if clash.offset is None else clash.offset
            self.report(clash.code, f"in {self.quote(at)}, {clash.cure}", offset)
        return not found


def _is_read_specially(type: ValueType) -> bool:
    return any(sort_of(part) in WRITTEN_AS_STRINGS for part in parts_of(type))
