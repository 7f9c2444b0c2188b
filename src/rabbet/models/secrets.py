"""Keeping API keys out of text that is shown, stored or sent to a model."""

import os
import threading

from rabbet.models.providers import KEY_VARIABLES, PROVIDERS

SHORTEST_KEY = 8
"""Anything shorter is a placeholder such as "EMPTY", and hiding it would mangle ordinary words."""
MOST_REMEMBERED = 1024

_given: dict[str, None] = {}
_lock = threading.Lock()


def remember(key: str) -> None:
    """Hide this key from now on. Tokens rotate, so only the most recently used are kept."""
    if len(key) < SHORTEST_KEY:
        return
    with _lock:
        _given.pop(key, None)
        _given[key] = None
        if len(_given) > MOST_REMEMBERED:
            del _given[next(iter(_given))]


def _known() -> list[str]:
    keys = [os.environ.get(variable, "").strip() for variable in tuple(KEY_VARIABLES)]
    keys += [provider.api_key.strip() for provider in tuple(PROVIDERS.values())]
    with _lock:
        keys += _given
    return [key for key in keys if len(key) >= SHORTEST_KEY]


def provider_key_variables() -> set[str]:
    """The names of the environment variables that hold providers' keys, or a copy of one."""
    keys = set(_known())
    return KEY_VARIABLES | {name for name, value in os.environ.items() if value.strip() in keys}


def redact(text: str) -> str:
    """Replace each provider's key with `[redacted]`, whether it came from the environment or code.

    Args:
        text: Any text that is about to be shown, stored or sent to a model.
    """
    if len(text) < SHORTEST_KEY:
        return text
    found = [key for key in _known() if key in text]
    for key in sorted(found, key=len, reverse=True):  # One key may contain another.
        text = text.replace(key, "[redacted]")
    return text
