"""Reads the query parameters of a URL. A bad value gives a 400 that says what is allowed."""

import re
import time
from collections.abc import Collection
from datetime import datetime, timedelta

from starlette.exceptions import HTTPException
from starlette.requests import Request

HOUR, DAY = 3600, 86400

RANGES = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "all": None}
"""The time ranges that a page offers, with how many seconds back each one reaches."""


def start_of(range: str | None) -> int | None:
    """When one of `RANGES` begins. It is a whole minute, since the overview has no finer sums."""
    span = RANGES[range or "all"]
    return span and int(time.time() - span) // 60 * 60


def day(name: str, date: str | None, later_by: int = 0) -> float | None:
    """When the date that a parameter gave begins in the server's time zone, or a later day does."""
    if date is None:
        return None
    try:
        begins = datetime.strptime(date, "%Y-%m-%d")
    except ValueError:
        raise _bad(name, "a date such as 2026-01-31", date) from None
    # A year that is half typed, such as 0020, has no Unix time.
    within = min(max(begins, datetime(1971, 1, 1)), datetime(9000, 1, 1))
    return (within + timedelta(later_by)).timestamp()


def text(request: Request, name: str) -> str | None:
    return request.query_params.get(name, "").strip() or None


def choice(request: Request, name: str, choices: Collection[str]) -> str | None:
    if (value := text(request, name)) and value not in choices:
        raise _bad(name, f"one of {', '.join(choices)}", value)
    return value


def whole(request: Request, name: str) -> int | None:
    """A parameter that must be a whole number, or None if it is absent."""
    value = matching(request, name, r"[0-9]{1,10}", "a whole number")
    return None if value is None else int(value)


def matching(request: Request, name: str, pattern: str, wanted: str) -> str | None:
    if (value := text(request, name)) and not re.fullmatch(pattern, value):
        raise _bad(name, wanted, value)
    return value


def _bad(name: str, wanted: str, value: str) -> HTTPException:
    return HTTPException(400, f"`{name}` is {wanted}, not {value[:80]!r}")
