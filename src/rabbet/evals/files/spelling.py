"""Reading YAML's unquoted numbers as they were spelled, where their value would lose something."""

from collections.abc import Sequence
from typing import Any

from rabbet.flow.read import Written
from rabbet.tables.cells import as_float


def as_spelled(written: Written, lines: Sequence[str]) -> Any:
    """The value, with numbers as text, so that `3.10` is not `3.1` and `007` is not `7`."""
    if isinstance(written.value, list):
        return [as_spelled(item, lines) for item in written.value]
    text = _spelling(written, lines) if isinstance(written.value, int | float) else ""
    return text or written.plain()


def check_digits(written: Written, lines: Sequence[str]) -> None:
    """Raise `ValueError` if a number anywhere in the value was rounded as it was read."""
    value = written.value
    if isinstance(value, float) and (text := _spelling(written, lines))[-1:].isdigit():
        as_float(text)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_digits(item, lines)


def _spelling(written: Written, lines: Sequence[str]) -> str:
    """A scalar's text, or "" if an anchor or a tag comes before it."""
    text = lines[written.line - 1][written.column - 1 :][: written.size]
    return "" if text.startswith(("&", "*", "!")) else text
