"""Template filters that format numbers, costs and times.

They all return plain text, which the templates escape.
"""

import re
import shlex
import time
from collections.abc import Callable

from rabbet.events import Spend
from rabbet.store.opening import default_path
from rabbet.values.display import as_text, brief, counted, dollars, visible

NOTHING = "–"


def figure(number: float) -> str:
    return f"{number:,.0f}"


def compact(number: float) -> str:
    """Write a number to three significant figures, as in `950`, `1.23k` and `40M`."""
    number = float(f"{number:.3g}")
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:g}{suffix}"
    return f"{number:g}"


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    # A share that is only close to 0% or 100% must not be rounded to it.
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{round(share * 100, 1):g}%"


def interval(bounds: tuple[float, float] | None) -> str:
    return f"{bounds[0] * 100:.0f}–{bounds[1]:.0%}" if bounds else NOTHING


def cost(spend: Spend) -> str:
    return f"{'≥ ' if spend.partial and spend.usd else ''}{dollars(spend.cost)}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return NOTHING
    if milliseconds < 999.5:
        return "<1 ms" if 0 < milliseconds < 1 else f"{milliseconds:.0f} ms"
    if milliseconds < 59_950:
        return f"{milliseconds / 1000:.3g} s"
    seconds = round(milliseconds / 1000)
    minutes, hours = seconds // 60, seconds // 3600
    if hours >= 24:
        return f"{hours // 24}d {hours % 24}h"
    return f"{hours}h {minutes % 60}m" if hours else f"{minutes}m {seconds % 60}s"


def moment(when: float) -> str:
    """Write a time in the server's time zone, with the year only if it is not this one."""
    local = time.localtime(when)
    year = "" if local.tm_year == time.localtime().tm_year else f" {local.tm_year}"
    return time.strftime(f"%b {local.tm_mday}{year}, %H:%M:%S", local)


def instant(when: float) -> str:
    """Write a time in ISO 8601."""
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(when))


def short_id(run: str) -> str:
    """Only a random id is told by its start. Those of a batch's row differ at their ends."""
    return run[:8] if re.fullmatch("[0-9a-f]{16,}", run) else visible(run)


def store_setting(target: str) -> str:
    """The line that a shell needs before its commands use this store. The default needs none."""
    is_default = target == str(default_path().resolve())
    return "" if is_default else f"export RABBET_STORE={shlex.quote(target)}\n"


FILTERS: list[Callable[..., str]] = [
    figure,
    counted,
    compact,
    percent,
    interval,
    dollars,
    cost,
    duration,
    moment,
    instant,
    short_id,
    store_setting,
    as_text,
    visible,
    brief,
]
