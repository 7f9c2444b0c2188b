"""Parses an expression by recursive descent, with CEL's precedence, up to its first mistake."""

import re
from collections.abc import Callable

from rabbet.flow.conditions import syntax_hints
from rabbet.flow.conditions.errors import InvalidCondition, Problem, quoted, syntax_error
from rabbet.flow.conditions.functions import FUNCTIONS
from rabbet.flow.conditions.tokens import RESERVED_WORDS, Token, number, string, tokens
from rabbet.flow.conditions.tree import (
    MACROS,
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
    depth_of,
)
from rabbet.values.notation import MAX_NESTING

_RELATIONS = frozenset({"==", "!=", "<", "<=", ">", ">=", "in"})
_DATE = re.compile(r"\d{4}-\d\d-\d\d\b")
_DEEPEST_TREE = 4 * MAX_NESTING + 8
"""Chains of calls inside brackets could otherwise make a tree too deep for Python's stack."""


def parse(source: str, *, limit_nesting: bool = True) -> Expression:
    """Return the expression's tree, or raise `InvalidCondition`.

    `limit_nesting` is False for a saved run's condition, which met the limit of its own release.
    """
    if not source.strip():
        raise syntax_error("the condition is empty; write a test such as `review.ok`", 0)
    parser = _Parser(source, limit_nesting)
    tree = parser.expression()
    if parser.next.kind != "end":
        raise parser.unexpected("an operator such as `==` or `&&`")
    if limit_nesting and depth_of(tree) > _DEEPEST_TREE:
        raise _too_deep(0)
    return tree


def _too_deep(offset: int) -> InvalidCondition:
    message = f"the expression is nested more than {MAX_NESTING} deep; flatten or split it"
    return InvalidCondition(Problem("too-large", message, offset))


class _Parser:
    def __init__(self, source: str, limit_nesting: bool) -> None:
        self.source = source
        self.limit_nesting = limit_nesting
        self.rest = tokens(source)
        self.last = self.next = next(self.rest)
        self.nesting = 0

    def take(self) -> Token:
        self.last, self.next = self.next, next(self.rest, self.next)
        return self.last

    def accept(self, text: str) -> bool:
        if found := self.next.text == text:
            self.take()
        return found

    def expect(self, text: str) -> int:
        if not self.accept(text):
            raise self.unexpected(f"`{text}`")
        return self.last.end

    def unexpected(self, wanted: str) -> InvalidCondition:
        token = self.last if self.last.text.lower() == "not" else self.next
        return syntax_error(syntax_hints.about_token(token, wanted), token.start)

    def nested(self, rule: Callable[[], Expression]) -> Expression:
        if self.limit_nesting and self.nesting == MAX_NESTING:
            raise _too_deep(self.last.start)
        self.nesting += 1
        inner = rule()
        self.nesting -= 1
        return inner

    def expression(self) -> Expression:
        start, test = self.next.start, self.either()
        if not self.accept("?"):
            return test
        then = self.nested(self.either)
        self.expect(":")
        otherwise = self.nested(self.expression)
        return Conditional(start, self.last.end, test, then, otherwise)

    def either(self) -> Expression:
        return self.junction("||", lambda: self.junction("&&", self.comparison))

    def junction(self, operator: str, operand: Callable[[], Expression]) -> Expression:
        start, operands = self.next.start, [operand()]
        while self.accept(operator):
            operands.append(operand())
        if len(operands) == 1:
            return operands[0]
        return Junction(start, self.last.end, operator, tuple(operands))

    def comparison(self) -> Expression:
        start, first, links = self.next.start, self.arithmetic(), []
        while self.next.text in _RELATIONS:
            links.append((self.take().text, self.arithmetic()))
        return Comparison(start, self.last.end, first, tuple(links)) if links else first

    def arithmetic(self, operators: tuple[str, ...] = ("+", "-")) -> Expression:
        def operand() -> Expression:
            return self.arithmetic(("*", "/", "%")) if "+" in operators else self.negation()

        start, first, links = self.next.start, operand(), []
        while self.next.text in operators:
            links.append((self.take().text, operand()))
        return Arithmetic(start, self.last.end, first, tuple(links)) if links else first

    def negation(self) -> Expression:
        start = self.next.start
        if self.accept("!"):
            operand = self.nested(self.negation)
            return Not(start, self.last.end, operand)
        if not self.accept("-"):
            return self.member(start, self.primary())
        if self.next.kind == "number":
            value = number(self.take(), negative=True)
            return self.member(start, Constant(start, self.last.end, value))
        operand = self.nested(self.negation)
        return Call(start, self.last.end, "negate", start, (operand,))

    def member(self, start: int, value: Expression) -> Expression:
        """`value` with the fields, indexes and calls that follow it."""
        for _ in range(MAX_NESTING + 1):
            fields, optional, method = self.fields()
            value = self.select(start, value, fields)
            if optional is not None:
                if not (method and method.text == "orValue" and isinstance(value, Path)):
                    raise syntax_error(syntax_hints.OPTIONAL, fields[optional].start)
                required, default = (
                    len(value.names) - len(fields) + optional,
                    self.nested(self.expression),
                )
                value = OrValue(start, self.expect(")"), value, required, default)
            elif method:
                value = self.method(start, value, method)
            elif self.accept("["):
                index = self.nested(self.expression)
                value = Index(start, self.expect("]"), value, index)
            else:
                return value
        raise _too_deep(self.last.start)

    def fields(self) -> tuple[list[Token], int | None, Token | None]:
        """The next fields, the index of the first after a `.?`, and a method that ends them."""
        fields: list[Token] = []
        optional = None
        while self.accept("."):
            is_optional = self.accept("?")
            if self.next.kind != "word":
                raise self.unexpected("a field's name")
            name = self.take()
            if not is_optional and self.accept("("):
                return fields, optional, name
            if is_optional and optional is None:
                optional = len(fields)
            fields.append(name)
        return fields, optional, None

    def select(self, start: int, value: Expression, fields: list[Token]) -> Expression:
        if not fields:
            return value
        if not isinstance(value, Path):
            value = Path(start, value.end, (self.source[value.start : value.end],), (start,), value)
        names = (*value.names, *(field.text for field in fields))
        offsets = (*value.offsets, *(field.start for field in fields))
        return Path(value.start, fields[-1].end, names, offsets, value.of)

    def method(self, start: int, value: Expression, name: Token) -> Expression:
        if isinstance(value, Path) and f"{'.'.join(value.names)}.{name.text}" in FUNCTIONS:
            return self.call(start, f"{value.names[0]}.{name.text}", name)
        if name.text not in MACROS:
            return self.call(start, f".{name.text}", name, value)
        variable = self.take()
        if variable.kind != "word" or variable.text in RESERVED_WORDS or not self.accept(","):
            usage = (
                f"takes a name for the item and an expression, as in `list.{name.text}(x, x.ok)`"
            )
            raise syntax_error(f"`.{name.text}()` {usage}", variable.start)
        body = self.nested(self.expression)
        if name.text == "map" and self.accept(","):
            value = Macro(start, body.end, "filter", value, variable.text, body)
            body = self.nested(self.expression)
        return Macro(start, self.expect(")"), name.text, value, variable.text, body)

    def call(self, start: int, function: str, name: Token, *owner: Expression) -> Expression:
        if function not in FUNCTIONS or function == "negate":
            raise syntax_error(syntax_hints.about_function(function), name.start)
        arguments = (*owner, *self.items(")"))
        return Call(start, self.last.end, function, name.start, arguments)

    def primary(self) -> Expression:
        token = self.next
        if self.accept("("):
            inner = self.nested(self.expression)
            self.expect(")")
            return inner
        if self.accept("["):
            items = self.items("]")
            return ListOf(token.start, self.last.end, items)
        if self.accept("{"):
            return self.map_of(token)
        if token.kind == "word" and token.text not in RESERVED_WORDS:
            self.take()
            if self.accept("("):
                return self.function(token)
            return Path(token.start, token.end, (token.text,), (token.start,))
        value = self.constant()
        return Constant(token.start, self.last.end, value)

    def constant(self) -> str | int | float | bool:
        if date := _DATE.match(self.source, self.next.start):  # It would be read as a subtraction.
            message = f"a date is written `date('{date[0]}')`"
            raise syntax_error(message, self.next.start)
        if self.next.kind == "number":
            return number(self.take(), negative=False)
        if self.next.kind == "string":
            return string(self.take())
        if self.next.text in ("true", "false"):
            return self.take().text == "true"
        raise self.unexpected("a value or an address")

    def items(self, closing: str) -> tuple[Expression, ...]:
        items = []
        while not self.accept(closing):
            items.append(self.nested(self.expression))
            if not self.accept(",") and self.next.text != closing:
                raise self.unexpected(f"`,` or `{closing}`")
        return tuple(items)

    def map_of(self, opening: Token) -> Expression:
        entries: dict[str, Expression] = {}
        while not self.accept("}"):
            if self.next.text == "{":
                raise syntax_error(syntax_hints.about_token(opening, ""), opening.start)
            if self.next.kind != "string":
                raise self.unexpected("a key in quotes, as in `{'name': x.name}`,")
            if (key := string(self.take())) in entries:
                raise syntax_error(
                    f"the key {quoted(key)} is written twice; keep one", self.last.start
                )
            self.expect(":")
            entries[key] = self.nested(self.expression)
            if not self.accept(",") and self.next.text != "}":
                raise self.unexpected("`,` or `}`")
        return MapOf(opening.start, self.last.end, tuple(entries.items()))

    def function(self, name: Token) -> Expression:
        if name.text.lower() == "not":
            raise syntax_error(syntax_hints.about_token(name, "`!`"), name.start)
        if name.text != "has":
            return self.call(name.start, name.text, name)
        operand = self.nested(self.expression)
        end = self.expect(")")
        if not isinstance(operand, Path) or len(operand.names) == 1:
            message = "`has()` takes an address that ends in a field, as in `has(sort.output.note)`"
            raise syntax_error(message, operand.start)
        return Has(name.start, end, operand)
