"""Dates with the year last, which are read only where the day and the month cannot be swapped."""

import re

from rabbet.tables.text import preview

_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4})((?:[ T].*)?)")
_MONTHS = range(1, 13)


class DateOrder:
    """Whether one column has the day first or the month, as far as its cells show."""

    def __init__(self) -> None:
        self._shown: dict[bool, str] = {}
        """A cell that has the day first, and one that has not."""

    def learn(self, cell: str) -> None:
        if (found := _YEAR_LAST.fullmatch(cell)) and (order := _is_day_first(found)) is not None:
            self._shown.setdefault(order, cell)

    def year_first(self, cell: str) -> str:
        """The cell with its year first, if it had it last. Raises `ValueError`."""
        if not (found := _YEAR_LAST.fullmatch(cell)):
            return cell
        first, _, second, year, time = found.groups()
        day_first, month_first = (
            f"{year}-{month:0>2}-{day:0>2}{time}"
            for day, month in ((first, second), (second, first))
        )
        order = _is_day_first(found)
        if order is None and int(first) in _MONTHS and int(second) in _MONTHS:
            if len(self._shown) != 1 and day_first != month_first:
                both = " and ".join(map(preview, self._shown.values()))
                why = f"this column has both {both}" if both else "no other row shows which"
                raise ValueError(
                    f"{preview(cell)} could have the day or the month first, and {why}: "
                    f"write {day_first} or {month_first}"
                )
            order = next(iter(self._shown), True)
        return cell if order is None else day_first if order else month_first


def _is_day_first(found: re.Match[str]) -> bool | None:
    first, second = int(found[1]), int(found[3])
    if min(first, second) in _MONTHS and 12 < max(first, second) <= 31:
        return first > second
    return None
