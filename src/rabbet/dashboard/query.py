"""Reads the query parameters of a URL. A bad value gives a 400 that says what is allowed."""

import re
from collections.abc import Collection

from starlette.exceptions import HTTPException
from starlette.requests import Request

HOUR, DAY = 3600, 86400

RANGES = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "all": None}
"""The time ranges that a page offers, with how many seconds back each one reaches."""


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
