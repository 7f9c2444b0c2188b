"""The functions on numbers, strings and lists that Python does not do as CEL does."""

import math
import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from rabbet.flow.conditions.errors import NoValue, quoted
from rabbet.flow.conditions.operands import hashable, to_decimal

_INTEGER = re.compile(r"\s*[+-]?[0-9]{1,30}\s*", re.ASCII)
_NUMBER = re.compile(
    r"\s*+[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]{1,4})?\s*", re.ASCII
)
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)
_MOST_PLACES = 100
_DIVIDING = Context(prec=28)


def divide(a: Any, b: Any) -> Any:
    """Integers give an integer, rounded towards zero."""
    if not b:
        raise NoValue("it divides by zero; test the divisor first")
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return _DIVIDING.divide(a, b) if Decimal in (type(a), type(b)) else a / b


def remainder(a: int, b: int) -> Any:
    return a - b * divide(a, b)


def ceil(number: Any) -> Any:
    return type(number)(math.ceil(number))


def floor(number: Any) -> Any:
    return type(number)(math.floor(number))


def rounded(number: Any, places: int = 0) -> Any:
    """A half goes away from zero. A float is rounded as it is written, so 2.675 gives 2.68."""
    if abs(places) > _MOST_PLACES:
        raise NoValue(f"it rounds to more than {_MOST_PLACES} places")
    return type(number)(_ROUNDING.quantize(Decimal(str(number)), Decimal(f"1e{-places}")))


def _candidates(arguments: Sequence[Any]) -> Any:
    if not (values := arguments[0] if len(arguments) == 1 else arguments):
        raise NoValue("the list is empty; test its `size()` first")
    return values


def least(*arguments: Any) -> Any:
    return min(_candidates(arguments))


def greatest(*arguments: Any) -> Any:
    return max(_candidates(arguments))


def total(items: list[Any]) -> Any:
    """`sum` rounds floats differently from one Python to the next, and a replay must not."""
    return math.fsum(items) if any(isinstance(each, float) for each in items) else sum(items)


def _written_as(form: re.Pattern[str], value: Any, what: str) -> Any:
    if isinstance(value, str) and not form.fullmatch(value):
        raise NoValue(f"{quoted(value)} is not {what}")
    return value


def to_int(value: Any) -> int:
    return int(_written_as(_INTEGER, value, "an integer"))


def to_double(value: Any) -> float:
    return float(_written_as(_NUMBER, value, "a number"))


def decimal(value: Any) -> Decimal:
    return to_decimal(_written_as(_NUMBER, value, "a number"))


def to_string(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float):
        return str(value)
    digits = Decimal(repr(value)).normalize(_ROUNDING)
    if -4 <= digits.adjusted() < 6:
        return f"{digits:f}"
    mantissa, _, exponent = f"{digits:e}".partition("e")
    return f"{mantissa}e{int(exponent):+03}"


def lower_ascii(text: str) -> str:
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")


def upper_ascii(text: str) -> str:
    return text.encode(errors="surrogatepass").upper().decode(errors="surrogatepass")


def trim(text: str) -> str:
    return text.strip(_SPACES)


def split(text: str, at: str) -> list[str]:
    return text.split(at) if at else list(text) or [""]


def part(whole: Sequence[Any], start: int, end: int | None = None) -> Sequence[Any]:
    end = len(whole) if end is None else end
    if not 0 <= start <= end <= len(whole):
        cure = "keep within it, as with `math.least(10, size(x))`"
        raise NoValue(f"it takes from {start} to {end}, and the size is {len(whole)}; {cure}")
    return whole[start:end]


def sorted_by(items: list[Any], keys: list[Any]) -> list[Any]:
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]


def distinct(items: list[Any], keys: list[Any]) -> list[Any]:
    firsts: dict[Any, Any] = {}
    for item, key in zip(items, keys, strict=True):
        firsts.setdefault(hashable(key), item)
    return list(firsts.values())


def flatten(lists: list[list[Any]]) -> list[Any]:
    return [item for each in lists for item in each]
