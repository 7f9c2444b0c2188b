"""Type-checks a parsed condition.

A part that is wrong gets the type `ANYTHING`, so that one mistake does not cause more.
"""

from collections.abc import Callable, Iterable

from rabbet.flow.conditions import address_hints
from rabbet.flow.conditions.comparable import ANYTHING, TEXT_CURE, Literals, clashes, kind
from rabbet.flow.conditions.errors import Code, InvalidCondition, Problem, quoted
from rabbet.flow.conditions.tree import (
    Comparison,
    Constant,
    Expression,
    Has,
    Junction,
    ListOf,
    Not,
    Path,
    Quantifier,
    Size,
    Span,
)
from rabbet.values.types import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    STRING,
    BooleanType,
    EnumType,
    ListType,
    ObjectType,
    StringType,
    TextType,
    ValueType,
)

MAX_REPORTS = 50
"""Checking stops after this many problems, since each may cost a search for a similar name."""

_Variables = dict[str, ValueType]
"""The types of the variables that the enclosing `.all()` and `.exists()` have named."""


def check(
    source: str,
    tree: Expression,
    lookup: Callable[[str], ValueType | None],
    names: Callable[[], Iterable[str]],
) -> None:
    """Raise `InvalidCondition` for wrong types. `compile_condition` has the arguments."""
    checker = _Checker(source, lookup, names)
    checker.test(tree, {})
    if checker.problems:
        raise checker.refusal()


class _Checker:
    def __init__(
        self,
        source: str,
        lookup: Callable[[str], ValueType | None],
        names: Callable[[], Iterable[str]],
    ) -> None:
        self.source = source
        self.lookup = lookup
        self.names = names
        self.problems: dict[str, Problem] = {}
        self.reports = 0
        self.unknown_steps: set[tuple[str, ...]] = set()

    def refusal(self) -> InvalidCondition:
        return InvalidCondition(*sorted(self.problems.values(), key=lambda each: each.offset))

    def report(self, code: Code, message: str, offset: int) -> ValueType:
        self.problems.setdefault(message, Problem(code, message, offset))
        self.reports += 1
        if self.reports == MAX_REPORTS:
            raise self.refusal()
        return ANYTHING

    def wrong_type(self, part: Span, what: str) -> ValueType:
        return self.report("condition-type", f"{self.quote(part)} {what}", part.start)

    def quote(self, part: Span) -> str:
        return quoted(self.source[part.start : part.end])

    def test(self, tree: Expression, bound: _Variables) -> ValueType:
        """Check a part that must be true or false."""
        type = self.type_of(tree, bound)
        if isinstance(type, BooleanType):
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
            case Constant():
                return BOOLEAN if isinstance(tree.value, bool) else NUMBER
            case Path():
                type = self.follow(tree, bound)
                if isinstance(type, TextType):
                    return self.wrong_type(tree, f"is text: {TEXT_CURE}")
                return type
            case ListOf():
                return ListType(item=self.item_of(tree, bound))
            case Size():
                return self.size(tree, bound)
            case Not():
                return self.test(tree.operand, bound)
            case Has():
                self.follow(tree.path, bound)
            case Junction():
                for operand in tree.operands:
                    self.test(operand, bound)
            case Quantifier():
                item = self.items(tree.over, bound, f"`.{tree.name}()`")
                self.test(tree.test, {**bound, tree.variable: item})
            case Comparison():
                self.comparison(tree, bound)
        return BOOLEAN

    def follow(self, path: Path, bound: _Variables) -> ValueType:
        type = bound.get(path.names[0]) or self.lookup(path.names[0])
        if type is None:
            return self.unknown_step(path, [], bound)
        owners: list[ValueType] = []
        for field in path.names[1:]:
            if type is ANYTHING or isinstance(type, TextType):
                break
            owners.append(type)
            if not isinstance(type, ObjectType) or field not in type.fields:
                return self.unknown_step(path, owners, bound)
            type = type.fields[field].type
        if isinstance(type, TextType) and len(owners) + 1 < len(path.names):
            text = Span(path.start, path.offsets[len(owners)] + len(path.names[len(owners)]))
            return self.wrong_type(text, f"is text: {TEXT_CURE}")
        return type

    def unknown_step(self, path: Path, owners: list[ValueType], bound: _Variables) -> ValueType:
        """Report an unknown name or field, once however many addresses repeat it."""
        depth = len(owners)
        if path.names[: depth + 1] in self.unknown_steps:
            return ANYTHING
        self.unknown_steps.add(path.names[: depth + 1])
        if owners:
            message = address_hints.about_field(path.names, depth, owners)
        else:
            message = address_hints.about_name(path.names[0], [*bound, *self.names()])
        return self.report("condition-unknown-address", message, path.offsets[depth])

    def size(self, tree: Size, bound: _Variables) -> ValueType:
        type = self.type_of(tree.operand, bound)
        if type is ANYTHING or isinstance(type, ListType | StringType | EnumType):
            return INTEGER
        return self.wrong_type(tree.operand, f"is {kind(type)}; give `size()` a list or a string")

    def items(self, tree: Expression, bound: _Variables, user: str) -> ValueType:
        """The item type of a part that must be a list. `user` names the operator that needs it."""
        type = self.type_of(tree, bound)
        if isinstance(type, ListType):
            return type.item
        if type is ANYTHING:
            return type
        cure = "add `.output`" if isinstance(type, ObjectType) and "output" in type.fields else ""
        return self.wrong_type(tree, f"is {kind(type)}; {cure or f'give {user} a list'}")

    def item_of(self, tree: ListOf, bound: _Variables) -> ValueType:
        """The item type of a list literal."""
        types = [self.type_of(item, bound) for item in tree.items]
        if not types or any(type is ANYTHING for type in types):
            return ANYTHING
        written = [type for type in types if isinstance(type, Literals)]
        if len(written) == len(types):
            constants = {each.value: each for type in written for each in type.constants}
            return Literals(constants=tuple(constants.values()))
        model = next(type for type in types if not isinstance(type, Literals))
        for type in types:
            if kind(type) != kind(model) or (kind(type) != "a string" and _unlike(type, model)):
                return self.wrong_type(tree, "mixes types; give its items one type")
        return model if kind(model) != "a string" or all(t == model for t in types) else STRING

    def comparison(self, tree: Comparison, bound: _Variables) -> None:
        left = self.type_of(tree.first, bound)
        for link, (relation, right) in enumerate(tree.links):
            whole = Span(tree.start, tree.end if link + 1 == len(tree.links) else right.end)
            if relation != "in":
                others = [self.type_of(right, bound)]
            elif isinstance(right, ListOf):
                others = [self.type_of(item, bound) for item in right.items]
            else:
                others = [self.items(right, bound, "`in`")]
            sound = [self.compare(whole, relation, left, other, link > 0) for other in others]
            left = BOOLEAN if all(sound) else ANYTHING

    def compare(self, at: Span, relation: str, a: ValueType, b: ValueType, chained: bool) -> bool:
        if a is ANYTHING or b is ANYTHING:
            return False
        if chained and not isinstance(b, BooleanType):
            self.wrong_type(at, "chains comparisons; write `a < b && b < c`")
            return False
        unordered = ListType | ObjectType | EnumType
        if relation[0] in "<>" and (isinstance(a, unordered) or isinstance(b, unordered)):
            self.wrong_type(at, "orders an enum, list or object; use `==`, `in` or `size()`")
            return False
        found = clashes(a, b)
        for clash in found:
            offset = at.start if clash.offset is None else clash.offset
            self.report(clash.code, f"in {self.quote(at)}, {clash.cure}", offset)
        return not found


def _unlike(a: ValueType, b: ValueType) -> bool:
    """Whether two types are too different to be the items of one list."""
    if isinstance(a, ListType) and isinstance(b, ListType):
        return (a.item is ANYTHING) != (b.item is ANYTHING) or _unlike(a.item, b.item)
    return kind(a) != kind(b) or (isinstance(a, ObjectType) and a != b)
