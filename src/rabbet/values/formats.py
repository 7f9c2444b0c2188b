"""Strings of a set form: dates, times, decimals, and those with a `format` or a `pattern`.

Each reader returns the string as a flow keeps it, or raises `ValueError`.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?(Z|[+-][0-9]{2}:[0-5][0-9])?"
_DECIMAL = r"[+-]?([0-9]{1,1000}(\.[0-9]{0,1000})?|\.[0-9]{1,1000})([eE][+-]?[0-9]{1,3})?"


class Format(NamedTuple):
    noun: str
    example: str
    read: Callable[[str], str]


def _matching(pattern: str, parse: Callable[[str], object] = str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError
        parse(text)
        return text

    return read


def _datetime(text: str) -> str:
    written = text.upper().replace(" ", "T", 1)
    return _matching(f"{_DAY}T{_TIME}", datetime.fromisoformat)(written)


def _decimal(text: str) -> str:
    # Making a `Decimal` and writing it out round nothing, whatever the context's precision.
    return f"{Decimal(_matching(_DECIMAL)(text)):f}"


def _ip_address(version: int) -> Callable[[str], str]:
    def read(text: str) -> str:
        from ipaddress import ip_address

        if ip_address(text).version != version:
            raise ValueError
        return text

    return read


DATE_FORMAT = Format("a date", "2031-01-31", _matching(_DAY, date.fromisoformat))
DATETIME_FORMAT = Format("a date and time", "2031-01-31T09:30:00Z", _datetime)
DECIMAL_FORMAT = Format("a decimal number", "12.50", _decimal)

FORMATS = {
    "time": Format("a time", "09:30:00Z", _matching(_TIME, time.fromisoformat)),
    "email": Format(
        "an email address", "name@example.com", _matching(r"[^@\s]++@[^@\s.]++(\.[^@\s.]++)++")
    ),
    "uri": Format(
        "a URI", "https://example.com/", _matching(r"[A-Za-z][A-Za-z0-9+.-]*+:\S++", urlsplit)
    ),
    "uuid": Format(
        "a UUID",
        "123e4567-e89b-42d3-a456-426614174000",
        _matching(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    ),
    "ipv4": Format("an IPv4 address", "192.0.2.1", _ip_address(4)),
    "ipv6": Format("an IPv6 address", "2001:db8::1", _ip_address(6)),
}
"""The formats of JSON Schema that a string may have, apart from those that are types."""


@lru_cache(1024)
def matcher(pattern: str) -> Callable[[str], bool]:
    """A test of whether a string has a match. Raises `ValueError` if the pattern is invalid.

    Pydantic's engine takes linear time, so that no answer or request can hold the process up.
    """
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError as error:
        raise ValueError(str(error).splitlines()[-1].strip().removeprefix("error: ")) from None
