"""What JSON leaves out of a value, kept beside it: fields that were not set, and time zones."""

import dataclasses
import itertools
from collections.abc import Callable
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

Extras = dict[str, Any]
"""By the position of a pydantic model or a `datetime` among all those in the value."""


def extras_of(value: Any) -> Extras:
    found: list[Any] = []

    def note(part: Any) -> Any:
        if isinstance(part, datetime):
            found.append(isinstance(part.tzinfo, ZoneInfo) and part.tzinfo.key)
        else:
            found.append(sorted(type(part).model_fields.keys() - part.model_fields_set))
        return part

    _visit(value, note)
    return {str(position): extra for position, extra in enumerate(found) if extra}


def with_extras(value: Any, extras: Extras) -> Any:
    positions = itertools.count()

    def restore(part: Any) -> Any:
        extra = extras.get(str(next(positions)))
        if isinstance(part, datetime):
            return part.astimezone(ZoneInfo(extra)) if isinstance(extra, str) else part
        part.model_fields_set.difference_update(extra if isinstance(extra, list) else ())
        return part

    return _visit(value, restore)


def _visit(value: Any, change: Callable[[Any], Any]) -> Any:
    is_model = hasattr(type(value), "__pydantic_fields_set__")
    if is_model or isinstance(value, datetime):
        value = change(value)
    if type(value) is tuple:
        return tuple(_visit(item, change) for item in value)
    items = getattr(value, "__dict__", {}) if is_model or dataclasses.is_dataclass(value) else value
    if isinstance(items, list | dict):
        for key, item in list(items.items() if isinstance(items, dict) else enumerate(items)):
            if (changed := _visit(item, change)) is not item and isinstance(item, datetime | tuple):
                items[key] = changed
    return value
