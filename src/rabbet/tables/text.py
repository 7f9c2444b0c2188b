"""Comparing text as a reader would, and quoting it in messages."""

import json
import unicodedata
from typing import Any


def preview(value: Any, width: int = 120) -> str:
    """A value as JSON for a message, cut to `width` characters."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= width else text[: width - 1] + "…"


def comparable(text: str, ignore_case: bool = False) -> str:
    """Normalise what a reader cannot see: Unicode forms, line endings and space at the ends."""
    return folded(text, ignore_case).strip()


def folded(text: str, ignore_case: bool = False) -> str:
    """Like `comparable`, but keeping the space at the ends."""
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n"))
    # Folding splits some letters from their accents, and "j" would then be found in "ǰ".
    return unicodedata.normalize("NFC", text.casefold()) if ignore_case else text
