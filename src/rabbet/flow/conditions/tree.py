"""The syntax tree of a condition.

Chains (`a.b.c`, `a && b && c`) are flat, so a tree is only as deep as its brackets and `!`s.
"""

from __future__ import annotations

from msgspec import Struct


class Span(Struct, frozen=True):
    """Where a part starts and ends, in characters from the start of the condition."""

    start: int
    end: int


class Constant(Span, frozen=True):
    value: str | int | float | bool


class ListOf(Span, frozen=True):
    items: tuple[Expression, ...]


class Path(Span, frozen=True):
    names: tuple[str, ...]
    offsets: tuple[int, ...]


class Has(Span, frozen=True):
    path: Path


class Size(Span, frozen=True):
    operand: Expression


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


class Quantifier(Span, frozen=True):
    name: str
    """`all` or `exists`."""
    over: Expression
    variable: str
    test: Expression


Expression = Constant | ListOf | Path | Has | Size | Not | Comparison | Junction | Quantifier
