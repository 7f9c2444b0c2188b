"""Formatting values and numbers for people, in the same way in terminals, pages and reports."""

import json
import re
from typing import Any

# This matches control characters other than tab and newline, text direction overrides, characters
# that UTF-8 or XML cannot hold, and tag characters, which can spell a whole text that has no width.
# Their one proper use is in three flags.
_FLAGS = [
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in f"gb{nation}\x7f")
    for nation in ("eng", "sct", "wls")
]
_UNSEEN = re.compile(
    f"{'|'.join(_FLAGS)}|"
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
    "\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """Escape the characters that a terminal or browser would hide or act on.

    The escapes are JSON's own, so JSON text keeps its meaning.
    """
    return _UNSEEN.sub(lambda found: _escaped(found[0]), text.replace("\r\n", "\n"))


def _escaped(found: str) -> str:
    if found in _FLAGS:
        return found
    return f"\\u{ord(found):04x}" if found <= "\uffff" else json.dumps(found)[1:-1]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def brief(value: Any, length: int = 120) -> str:
    """The start of a value, on one line."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    line = " ".join(visible(text[: length * 4]).split())
    return line if len(line) <= length else line[: length - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float | None, partial: bool = False) -> str:
    """Format a cost, so that neither an unknown amount nor a tiny one is shown as zero."""
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001 and not partial:
        return "<$0.0001"
    digits = 2 if amount >= 1 or amount == round(amount, 2) else 4
    return f"{'at least ' if partial else ''}${amount:,.{digits}f}"
