"""What a tool returned or raised, in a form that can be stored and shown to a model."""

from typing import Any

import msgspec

from rabbet.errors import Blocked, RunFailure
from rabbet.models import redact
from rabbet.tools import ToolError
from rabbet.values import load_json
from rabbet.values.json_data import result_as_json


def explain(error: BaseException) -> str:
    """An exception in words that are safe to show and to store."""
    try:
        text = str(error)
    except Exception:  # The class's own `__str__` is broken.
        text = ""
    if not isinstance(error, ToolError | RunFailure | Blocked):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return redact(text.encode(errors="replace").decode())


def result_text(result: Any) -> str:
    """A tool's result as a model reads it."""
    return result if isinstance(result, str) else msgspec.json.encode(result).decode()


def storable(tool: str, returned: Any) -> Any:
    """What a tool returned, as JSON data with no provider's key in it."""
    try:
        value = result_as_json(returned)
    except ValueError as error:
        raise ToolError(f"{tool} returned something that cannot be serialised: {error}") from None
    text = result_text(value)
    redacted = redact(text)
    if redacted == text:
        return value
    return redacted if isinstance(value, str) else load_json(redacted)
