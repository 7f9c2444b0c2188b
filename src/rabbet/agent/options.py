"""Keyword options that are declared once, as a `TypedDict`, for all the calls that take them."""

from collections.abc import Mapping
from typing import Any


def check_options(given: Mapping[str, object], declared: Any) -> None:
    if unknown := given.keys() - declared.__optional_keys__:
        known = ", ".join(declared.__annotations__)
        raise TypeError(f"unknown option {min(unknown)!r}: the options are {known}")
