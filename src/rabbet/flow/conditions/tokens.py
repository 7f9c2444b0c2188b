"""Splits a condition into tokens, and reads its numbers and strings by CEL's rules."""

import math
import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from rabbet.flow.conditions.errors import quoted, syntax_error

RESERVED_WORDS = frozenset(
    {
        *("true", "false", "null", "in", "as", "break", "const", "continue", "else", "for"),
        *("function", "if", "import", "let", "loop", "package", "namespace", "return", "var"),
        *("void", "while"),
    }
)

_TOKEN = re.compile(
    r"""
      (?P<space>  \s+ | //[^\n]* )
    | (?P<string> [rR] (?: "{3}.*?"{3} | '{3}.*?'{3} | "[^"\n\r]*" | '[^'\n\r]*' )
                | "{3} (?:\\.|[^\\])*? "{3} | '{3} (?:\\.|[^\\])*? '{3}
                | " (?:\\.|[^"\\\n\r])*+ " | ' (?:\\.|[^'\\\n\r])*+ ' )
    | (?P<number> 0[xX][0-9a-fA-F]+ | (?:[0-9]*\.[0-9]+|[0-9]+) (?:[eE][+-]?[0-9]+)? )
    | (?P<word>   [^\W\d]\w* )
    | (?P<symbol> [=!]==? | [<>]= | =[<>] | <> | && | \|\| | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = r"\\(?:([0-3][0-7]{2})|([xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(.))"
_ESCAPED = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))


class Token(Struct, frozen=True):
    kind: Literal["string", "number", "word", "symbol", "end"]
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokens(source: str) -> Iterator[Token]:
    """Yield the tokens, and then one of kind `end`.

    An unknown character is yielded as a symbol, since the parser can give the better message for
    it.
    """
    for match in _TOKEN.finditer(source):
        if match.lastgroup != "space":
            yield Token(match.lastgroup, match[0], match.start())  # type: ignore[arg-type]
    yield Token("end", "", len(source.rstrip()))


def number(token: Token, *, negative: bool) -> int | float:
    text, sign = token.text.lower(), -1 if negative else 1
    if text.startswith("0x") or text.isdigit():
        digits = text.removeprefix("0x").lstrip("0")[:20] or "0"  # Twenty digits overflow anyway.
        whole = sign * int(digits, 10 if text.isdigit() else 16)
        if -(2**63) <= whole < 2**63:
            return whole
    elif math.isfinite(float(text)):
        return sign * float(text)
    raise syntax_error(f"{quoted(token.text)} is too large; write a smaller number", token.start)


def string(token: Token) -> str:
    raw = token.text[0] in "rR"
    opening = token.text[raw : raw + 3]
    quotes = 3 if opening in ('"""', "'''") else 1
    body = token.text[raw + quotes : -quotes]

    def unescaped(escape: re.Match[str]) -> str:
        octal, hexadecimal, letter = escape.groups()
        if letter in _ESCAPED:
            return _ESCAPED[letter]
        if not letter:
            code = int(octal, 8) if octal else int(hexadecimal[1:], 16)
            if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
                return chr(code)
        message = f"{quoted(escape[0])} is not an escape; for a backslash, write `\\\\`"
        raise syntax_error(message, token.start + quotes + escape.start())

    return body if raw else re.sub(_ESCAPE, unescaped, body, flags=re.DOTALL)
