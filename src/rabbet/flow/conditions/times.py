"""Dates, times and durations in expressions. All are worked on in UTC."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from rabbet.flow.conditions.errors import NoValue, quoted

_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_PART = r"([0-9]{1,15}(?:\.[0-9]{1,9})?)(ms|us|[dhms])"
_UNITS = {
    "d": "days",
    "h": "hours",
    "m": "minutes",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
}
_MICROSECOND = timedelta(microseconds=1)


def to_timestamp(value: str | datetime) -> datetime:
    """A date is its midnight, and a time with no offset is in UTC."""
    if isinstance(value, datetime):
        return value
    try:
        if _DATE.match(value):
            moment = datetime.fromisoformat(value)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise NoValue(f"{quoted(value)} is not a date or a time, such as `2031-01-31T09:30:00Z`")


def to_date(value: str | datetime) -> datetime:
    return to_timestamp(value).replace(hour=0, minute=0, second=0, microsecond=0)


def to_duration(text: str | timedelta) -> timedelta:
    if isinstance(text, timedelta):
        return text
    if not re.fullmatch(f"[+-]?(?:(?:{_PART})++|0)", text):
        raise NoValue(f"{quoted(text)} is not a duration, such as `30d` or `1h30m`")
    parts = re.findall(_PART, text)
    whole = sum(Decimal(n) * (timedelta(**{_UNITS[unit]: 1}) // _MICROSECOND) for n, unit in parts)
    return _MICROSECOND * int(-whole if text.startswith("-") else whole)


def date_text(moment: datetime) -> str:
    if moment != to_date(moment):
        raise NoValue("a date moves only by whole days; make it a time first, with `timestamp()`")
    return date.isoformat(moment)


def timestamp_text(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def duration_text(span: timedelta) -> str:
    return f"{Decimal(span // _MICROSECOND).scaleb(-6).normalize():f}s"


def count_of(value: Any, unit: str) -> int:
    """The hour of a time, or a duration's whole length in hours; and so for the other units."""
    if isinstance(value, datetime):
        return int(getattr(value, unit))
    whole = abs(value) // timedelta(**{f"{unit}s": 1})
    return int(-whole if value < timedelta() else whole)
