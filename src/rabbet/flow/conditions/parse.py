"""Parses a condition by recursive descent, with CEL's precedence, up to its first mistake."""

from collections.abc import Callable

from rabbet.flow.conditions import syntax_hints
from rabbet.flow.conditions.errors import InvalidCondition, Problem, quoted, syntax_error
from rabbet.flow.conditions.tokens import RESERVED_WORDS, Token, number, string, tokens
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
)
from rabbet.values.notation import MAX_NESTING

_RELATIONS = frozenset({"==", "!=", "<", "<=", ">", ">=", "in"})


def parse(source: str, *, limit_nesting: bool = True) -> Expression:
    """Return the condition's tree, or raise `InvalidCondition`.

    `limit_nesting` is False for a saved run's condition, which met the limit of its own release.
    """
    if not source.strip():
        raise syntax_error("the condition is empty; write a test such as `review.ok`", 0)
    parser = _Parser(source, limit_nesting)
    tree = parser.expression()
    if parser.next.kind != "end":
        raise parser.unexpected("an operator such as `==` or `&&`")
    return tree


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
            message = f"the condition is nested more than {MAX_NESTING} deep; flatten or split it"
            raise InvalidCondition(Problem("too-large", message, self.last.start))
        self.nesting += 1
        inner = rule()
        self.nesting -= 1
        return inner

    def expression(self) -> Expression:
        return self.junction("||", lambda: self.junction("&&", self.comparison))

    def junction(self, operator: str, operand: Callable[[], Expression]) -> Expression:
        start, operands = self.next.start, [operand()]
        while self.accept(operator):
            operands.append(operand())
        if len(operands) == 1:
            return operands[0]
        return Junction(start, self.last.end, operator, tuple(operands))

    def comparison(self) -> Expression:
        start, first, links = self.next.start, self.negation(), []
        while self.next.text in _RELATIONS:
            links.append((self.take().text, self.negation()))
        return Comparison(start, self.last.end, first, tuple(links)) if links else first

    def negation(self) -> Expression:
        start = self.next.start
        if not self.accept("!"):
            return self.member()
        operand = self.nested(self.negation)
        return Not(start, self.last.end, operand)

    def member(self) -> Expression:
        start, value = self.next.start, self.primary()
        fields: list[Token] = []
        while self.accept("."):
            if self.next.kind != "word":
                raise self.unexpected("a field's name")
            name = self.take()
            if self.accept("("):
                value, fields = self.method(start, self.select(value, fields), name), []
            else:
                fields.append(name)
        return self.select(value, fields)

    def select(self, value: Expression, fields: list[Token]) -> Expression:
        if not fields:
            return value
        if not isinstance(value, Path):
            raise self.no_member(value, fields[0])
        names = (*value.names, *(field.text for field in fields))
        offsets = (*value.offsets, *(field.start for field in fields))
        return Path(value.start, fields[-1].end, names, offsets)

    def no_member(self, value: Expression, name: Token) -> InvalidCondition:
        owner = quoted(self.source[value.start : value.end])
        message = f"{owner} has no {quoted(name.text)}; remove it, or put an address before it"
        return InvalidCondition(Problem("condition-type", message, name.start))

    def method(self, start: int, value: Expression, name: Token) -> Expression:
        if name.text not in ("size", "all", "exists"):
            raise syntax_error(syntax_hints.about_function(name.text), name.start)
        if not isinstance(value, Path | ListOf | Constant):
            raise self.no_member(value, name)
        if name.text == "size":
            return Size(start, self.expect(")"), value)
        variable = self.take()
        if variable.kind != "word" or variable.text in RESERVED_WORDS or not self.accept(","):
            usage = f"takes a name for the item and a test, as in `list.{name.text}(x, x.ok)`"
            raise syntax_error(f"`.{name.text}()` {usage}", variable.start)
        test = self.nested(self.expression)
        return Quantifier(start, self.expect(")"), name.text, value, variable.text, test)

    def primary(self) -> Expression:
        token = self.next
        if self.accept("("):
            inner = self.nested(self.expression)
            self.expect(")")
            return inner
        if self.accept("["):
            return self.list_of(token.start)
        if token.kind == "word" and token.text not in RESERVED_WORDS:
            self.take()
            if self.accept("("):
                return self.function(token)
            return Path(token.start, token.end, (token.text,), (token.start,))
        value = self.constant()
        return Constant(token.start, self.last.end, value)

    def constant(self) -> str | int | float | bool:
        negative = self.accept("-")
        if self.next.kind == "number":
            return number(self.take(), negative=negative)
        if negative:
            raise syntax_error(syntax_hints.about_token(self.last, "a number"), self.last.start)
        if self.next.kind == "string":
            return string(self.take())
        if self.next.text in ("true", "false"):
            return self.take().text == "true"
        raise self.unexpected("a value or an address")

    def list_of(self, start: int) -> Expression:
        items = []
        while self.next.text != "]":
            items.append(self.nested(self.expression))
            if not self.accept(",") and self.next.text != "]":
                raise self.unexpected("`,` or `]`")
        return ListOf(start, self.take().end, tuple(items))

    def function(self, name: Token) -> Expression:
        if name.text.lower() == "not":
            raise syntax_error(syntax_hints.about_token(name, "`!`"), name.start)
        if name.text not in ("size", "has"):
            raise syntax_error(syntax_hints.about_function(name.text), name.start)
        operand = self.nested(self.expression)
        end = self.expect(")")
        if name.text == "size":
            return Size(name.start, end, operand)
        if not isinstance(operand, Path) or len(operand.names) == 1:
            message = "`has()` takes an address that ends in a field, as in `has(sort.output.note)`"
            raise syntax_error(message, operand.start)
        return Has(name.start, end, operand)
