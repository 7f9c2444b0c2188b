"""Reading and comparing numbers so that two different ones never count as the same."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

NOISE = Decimal("1e-6")
"""A float's rounding is overlooked only below this, so a cent or a unit always counts."""

_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def are_equal(one: float, other: float) -> bool:
    """Whether they differ at most in a float's last few bits, as 0.1 + 0.2 and 0.3 do."""
    gap = abs(Decimal(repr(one)) - Decimal(repr(other)))
    return gap == 0 or (gap < NOISE and math.isclose(one, other, rel_tol=1e-15))


def as_float(written: str) -> float:
    """Read a number, or raise `ValueError` if a float would hold another one."""
    number = float(written)
    if math.isfinite(number) and number and abs(Decimal(written) - Decimal(repr(number))) >= NOISE:
        raise ValueError(
            f"{written:.40} has more digits than a float holds: write a whole number with no point "
            "or exponent, and a Decimal in quotes"
        )
    return number


def has_number(text: str, wanted: str) -> bool | None:
    """Whether a number is in the text, and not just as part of another. None if it is no number."""
    if not _NUMERAL.fullmatch(wanted):
        return None
    before = r"(?<!\d)(?<!\d\.)(?<!(?<!\w)[-\N{MINUS SIGN}.])"
    if re.match(r"\d{3}\b", wanted):
        before += r"(?<!\d,)"
    zeros = "0*" if "." in wanted else r"(\.0+)?"
    return bool(re.search(rf"{before}{re.escape(wanted)}{zeros}(?!\d|\.\d|,\d{{3}}\b)", text))


def _by_value(relation: Callable[[Any, Any], bool]) -> Callable[[str, object], Any]:
    def compare(self: str, other: object) -> Any:
        if isinstance(other, bool) or not isinstance(other, str | int | float):
            return NotImplemented
        try:
            return relation(Decimal(self), Decimal(str(other)))
        except InvalidOperation:
            return NotImplemented

    return compare


class DecimalText(str):
    """A `Decimal` in JSON data. As plain text, "100.00" would be less than "20.00"."""

    __slots__ = ()
    __eq__ = _by_value(operator.eq)
    __ne__ = _by_value(operator.ne)
    __lt__, __le__ = _by_value(operator.lt), _by_value(operator.le)
    __gt__, __ge__ = _by_value(operator.gt), _by_value(operator.ge)


def with_decimals(data: Any, typed: Any) -> Any:
    """The JSON `data` of a `typed` value, with a `DecimalText` wherever that has a `Decimal`."""
    if isinstance(data, str) and isinstance(typed, Decimal):
        return DecimalText(data)
    if isinstance(data, list) and isinstance(typed, list | tuple) and len(data) == len(typed):
        return list(map(with_decimals, data, typed))
    if isinstance(data, dict):
        return {key: with_decimals(value, _field(typed, key)) for key, value in data.items()}
    return data


def _field(typed: Any, key: str) -> Any:
    if isinstance(typed, Mapping):
        return typed.get(key)
    declared = getattr(type(typed), "__pydantic_fields__", {})
    aliased = (name for name, field in declared.items() if field.serialization_alias == key)
    return getattr(typed, next(aliased, key), None)
