"""JSON as HTML whose objects and arrays fold.

The HTML's text is the indented JSON, and is valid even where there was no room for all of it.
"""

import json
from html import escape
from typing import Any

from markupsafe import Markup

from rabbet.dashboard.typed_json import unrepeated
from rabbet.values.display import counted, visible

DEEPEST = 40
_LINE_COST = 4
"""A line counts as this many characters more than it has, for the elements that it needs."""


class _Number(str):
    """A number as it was written, since a float would round it."""


def parsed(value: Any) -> dict[str, Any] | list[Any] | None:
    """The object or array that a value is, or that its text holds."""
    if not isinstance(value, str):
        return value if isinstance(value, dict | list) else None
    if not value.lstrip().startswith(("{", "[")):
        return None
    try:
        data: dict[str, Any] | list[Any] = json.loads(
            value, parse_float=_Number, parse_int=_Number, object_pairs_hook=unrepeated
        )
    except (ValueError, RecursionError):
        return None
    return data


class JsonTree:
    """Draws about `room` characters of a value. What does not fit is left out by whole members."""

    def __init__(self, value: Any, room: float) -> None:
        self._room = room
        self._parts: list[str] = []
        self.is_whole = True
        self._add(value, "", "", 0)
        self.html = Markup(visible("".join(self._parts)))

    def _add(self, value: Any, label: str, comma: str, depth: int) -> None:
        start = "  " * depth + label
        self._room -= len(start) + _LINE_COST
        if not (value and isinstance(value, dict | list)):
            self._parts.append(f"<div>{start}{self._leaf(value)}{comma}\n</div>")
            return
        is_object = isinstance(value, dict)
        opening, closing = "{}" if is_object else "[]"
        folded = f"{counted(len(value), 'key' if is_object else 'item')} {closing}{comma}"
        self._parts.append(
            f'<details open><summary><span data-folded="{folded}">{start}{opening}</span>\n'
            "</summary>"
        )
        left_out = self._members(value, depth + 1) if depth < DEEPEST else len(value)
        if left_out:
            self.is_whole = False
            self._parts.append(f'<div data-more="{"  " * (depth + 1)}… {left_out:,} more"></div>')
        self._parts.append(f"<div>{'  ' * depth}{closing}{comma}\n</div></details>")

    def _members(self, value: dict[str, Any] | list[Any], depth: int) -> int:
        """Add those that fit, and give the number of the others."""
        members = value.items() if isinstance(value, dict) else ((None, each) for each in value)
        for count, (key, member) in enumerate(members, 1):
            label = "" if key is None else f"<b>{self._string(str(key))}</b>: "
            self._add(member, label, ",", depth)
            if count == len(value) or self._room <= 0:
                before, _, after = self._parts[-1].rpartition(",")
                self._parts[-1] = before + after
                break
        return len(value) - count

    def _leaf(self, value: Any) -> str:
        if isinstance(value, str) and not isinstance(value, _Number):
            return self._string(value)
        text = value if isinstance(value, _Number) else json.dumps(value)
        self._room -= len(text)
        return f"<i>{text}</i>"

    def _string(self, text: str) -> str:
        if len(text) > (room := max(self._room, 200)):
            text, self.is_whole = text[: int(room)] + "…", False
        self._room -= len(text)
        lines = (json.dumps(line, ensure_ascii=False)[1:-1] for line in text.split("\n"))
        # The style sheet breaks the line there, so that a script can be read.
        return '"' + "\\n<s></s>".join(escape(line, quote=False) for line in lines) + '"'
