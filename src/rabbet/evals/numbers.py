"""Comparing numbers so that two different ones never count as the same."""

import math
import operator
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

from rabbet.tables.cells import NOISE


def are_equal(one: float, other: float) -> bool:
    """Whether they differ at most in a float's last few bits, as 0.1 + 0.2 and 0.3 do."""
    gap = abs(Decimal(repr(one)) - Decimal(repr(other)))
    return gap == 0 or (gap < NOISE and math.isclose(one, other, rel_tol=1e-15))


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
