"""Lays out bar and line charts. Positions are percentages, so the SVG fits any width unscripted."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

_ROUND = (1, 2, 4, 6, 8, 10)
"""The leading digits that the top of an axis may have, chosen so that half of it is round too."""
_LEAST_UNKNOWN = 6
"""The height, in percent, that the mark of an unknown part has even over a full bar."""


class Series(Struct, frozen=True):
    name: str
    tone: Literal["main", "soft", "bad", "gap"]
    values: Sequence[float | None]
    """One value for each slot. None leaves a gap."""


class Slot(Struct, frozen=True):
    """One position on the horizontal axis, with the page that it links to."""

    label: str
    href: str
    note: str = ""
    partly_unknown: bool = False


class Mark(Struct, frozen=True):
    """A bar, point or whisker. Its coordinates are percentages from the top left."""

    tone: str
    x: float
    top: float
    bottom: float


class Chart(Struct, frozen=True, kw_only=True):
    """Everything that the template needs to draw a chart."""

    slots: Sequence[Slot]
    series: Sequence[Series]
    write: Callable[[float], str]
    """Formats a value for the axis and the readings."""
    top: float
    """The value at the top of the vertical axis."""
    bars: Sequence[Mark] = ()
    points: Sequence[Mark] = ()
    whiskers: Sequence[Mark] = ()
    lines: Sequence[tuple[str, str]] = ()
    """Each unbroken line, as its tone and its SVG points."""

    @property
    def step(self) -> float:
        return 100 / len(self.slots)

    @property
    def ticks(self) -> list[str]:
        return [self.write(self.top * share) for share in (1, 0.5, 0)]

    @property
    def labels(self) -> list[str]:
        last = len(self.slots) - 1
        places = (0, last // 2, last) if last > 8 else sorted({0, last})
        return [self.slots[place].label for place in places]

    def reading(self, index: int) -> str:
        """One slot's label and values, as one line of text."""
        values = ((series.name, series.values[index]) for series in self.series)
        figures = [f"{name} {self.write(value)}" for name, value in values if value is not None]
        slot = self.slots[index]
        return " · ".join(filter(None, [slot.label, *figures, slot.note]))


def stacked_bars(
    slots: Sequence[Slot], series: Sequence[Series], write: Callable[[float], str], least: float
) -> Chart:
    """Lay out a stacked bar chart, whose vertical axis goes up to at least `least`.

    A slot that is partly unknown gets a pale bar from its bar to the top.
    """
    columns = list(zip(*(each.values for each in series), strict=True))
    top = round_top(max(least, *(sum(filter(None, column)) for column in columns)))
    bars = []
    for index, column in enumerate(columns):
        below = 0.0
        for each, value in zip(series, column, strict=True):
            if value:
                x = _x(index, slots)
                bars.append(Mark(each.tone, x, _y(below + value, top), _y(below, top)))
                below += value
        if slots[index].partly_unknown:
            bars.append(Mark("unknown", _x(index, slots), 0, max(_y(below, top), _LEAST_UNKNOWN)))
    return Chart(slots=slots, series=series, write=write, top=top, bars=bars)


def lines(
    slots: Sequence[Slot],
    series: Sequence[Series],
    write: Callable[[float], str],
    least: float,
    intervals: Sequence[tuple[float, float] | None] = (),
) -> Chart:
    """Lay out a line chart, with a whisker for each of `intervals`.

    A line breaks at a gap, since joining across it would suggest values that nobody measured.
    """
    top = round_top(max([least, *(value or 0 for each in series for value in each.values)]))
    points: list[Mark] = []
    strokes = []
    for each in series:
        marks = [
            None if value is None else Mark(each.tone, _x(i, slots), _y(value, top), 100)
            for i, value in enumerate(each.values)
        ]
        points += filter(None, marks)
        strokes += [
            (each.tone, " ".join(f"{mark.x},{mark.top}" for mark in filter(None, stretch)))
            for present, stretch in itertools.groupby(marks, bool)
            if present
        ]
    whiskers = [
        Mark("main", _x(index, slots), _y(interval[1], top), _y(interval[0], top))
        for index, interval in enumerate(intervals)
        if interval
    ]
    return Chart(
        slots=slots,
        series=series,
        write=write,
        top=top,
        points=points,
        lines=strokes,
        whiskers=whiskers,
    )


def round_top(highest: float) -> float:
    """The smallest round number that is at least `highest`."""
    unit: float = 10 ** math.floor(math.log10(highest))
    return next((unit * step for step in _ROUND if unit * step >= highest), highest)


def _x(index: int, slots: Sequence[Slot]) -> float:
    return round((index + 0.5) * 100 / len(slots), 2)


def _y(value: float, top: float) -> float:
    return round(100 - value / top * 100, 2)
