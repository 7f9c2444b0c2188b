"""Refusing a caller's arguments at once, in words that say what to write."""

from collections.abc import Mapping, Sequence
from typing import Any

MAX_INPUT_BYTES = 10 * 1024 * 1024


def check_options(given: Mapping[str, object], declared: Any, *others: str) -> None:
    """For keyword options that are declared once, as a `TypedDict`, for several calls.

    `others` are the keywords that the call takes besides.
    """
    if unknown := given.keys() - declared.__optional_keys__ - {*others}:
        known = ", ".join([*declared.__annotations__, *others])
        raise TypeError(f"unknown option {min(unknown)!r}: the options are {known}")


def check_type(name: str, given: object, is_right: bool, wanted: str) -> None:
    if not is_right:
        raise TypeError(f"{name} cannot be {type(given).__name__}: give {wanted}")


def check_items(name: str, given: object, item: Any, wanted: str) -> None:
    if given != () and not (
        isinstance(given, Sequence) and all(isinstance(x, item) for x in given)
    ):
        raise TypeError(f"{name} must be {wanted}")
