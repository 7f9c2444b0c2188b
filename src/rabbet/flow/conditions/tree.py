"""The syntax tree of an expression.

Chains (`a.b.c`, `a && b && c`, `a + b + c`) are flat, so that a long one does not make a tree deep.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import Struct

from rabbet.values.types import ValueType

Types = Mapping[tuple[str, int], tuple[ValueType, ...]]
"""What evaluation must know of the operands' types, by operator or function, and its place.

JSON alone does not say that `3` is a `number`, or that a string is a date. The place of a function
is that of its name, and the place of an operator is that of its right operand. The
type of a result comes last.
"""


class Span(Struct, frozen=True):
    """Where a part starts and ends, in characters from the start of the expression."""

    start: int
    end: int


class Constant(Span, frozen=True):
    value: str | int | float | bool


class ListOf(Span, frozen=True):
    items: tuple[Expression, ...]


class MapOf(Span, frozen=True):
    entries: tuple[tuple[str, Expression], ...]


class Path(Span, frozen=True):
    """A name and its fields, or, with `of`, the fields of another value."""

    names: tuple[str, ...]
    offsets: tuple[int, ...]
    of: Expression | None = None
    """If set, `names[0]` is only its text, for messages."""


class Has(Span, frozen=True):
    path: Path


class OrValue(Span, frozen=True):
    """`a.?b.c.orValue(default)`."""

    path: Path
    required: int
    """How many of the path's names come before the `.?`."""
    default: Expression


class Index(Span, frozen=True):
    of: Expression
    index: Expression


class Call(Span, frozen=True):
    name: str
    """A key of `FUNCTIONS`. A method's starts with a dot, and its owner is the first argument."""
    at: int
    """Where the name is."""
    arguments: tuple[Expression, ...]


class Arithmetic(Span, frozen=True):
    """A chain of operators of one precedence, which group from the left."""

    first: Expression
    links: tuple[tuple[str, Expression], ...]


class Conditional(Span, frozen=True):
    test: Expression
    then: Expression
    otherwise: Expression


class Not(Span, frozen=True):
    operand: Expression


class Comparison(Span, frozen=True):
    """A chain of comparisons, which group from the left: `a < b == c` is `(a < b) == c`."""

    first: Expression
    links: tuple[tuple[str, Expression], ...]


class Junction(Span, frozen=True):
    operator: str
    """`&&` or `||`."""
    operands: tuple[Expression, ...]


class Macro(Span, frozen=True):
    """`over.name(variable, body)`, which evaluates `body` for each item of a list."""

    name: str
    over: Expression
    variable: str
    body: Expression


MACROS = ("all", "exists", "exists_one", "filter", "map", "sortBy")

Expression = (
    Constant
    | ListOf
    | MapOf
    | Path
    | Has
    | OrValue
    | Index
    | Call
    | Arithmetic
    | Conditional
    | Not
    | Comparison
    | Junction
    | Macro
)


def children(tree: Expression) -> tuple[Expression, ...]:
    match tree:
        case Constant():
            return ()
        case Path():
            return (tree.of,) if tree.of else ()
        case ListOf(items=parts) | Call(arguments=parts) | Junction(operands=parts):
            return parts
        case MapOf():
            return tuple(value for _, value in tree.entries)
        case Has(path=part) | Not(operand=part):
            return (part,)
        case OrValue():
            return tree.path, tree.default
        case Index():
            return tree.of, tree.index
        case Arithmetic() | Comparison():
            return tree.first, *(operand for _, operand in tree.links)
        case Conditional():
            return tree.test, tree.then, tree.otherwise
        case Macro():
            return tree.over, tree.body


def depth_of(tree: Expression) -> int:
    depth, level = 0, [tree]
    while level:
        depth, level = depth + 1, [child for part in level for child in children(part)]
    return depth


def addresses_in(
    tree: Expression, bound: frozenset[str] = frozenset()
) -> Iterator[tuple[Path, bool]]:
    """Each path that starts outside the expression, and whether `has()` or `.?` guards it."""
    match tree:
        case Path(of=None):
            yield from () if tree.names[0] in bound else [(tree, False)]
        case Has(path=Path(of=None)) | OrValue(path=Path(of=None)):
            yield from () if tree.path.names[0] in bound else [(tree.path, True)]
            for default in children(tree)[1:]:
                yield from addresses_in(default, bound)
        case Macro():
            yield from addresses_in(tree.over, bound)
            yield from addresses_in(tree.body, bound | {tree.variable})
        case _:
            for child in children(tree):
                yield from addresses_in(child, bound)
