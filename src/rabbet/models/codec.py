"""JSON for the wires. Half of a surrogate pair is legal in JSON and in `str`, but not in UTF-8."""

import json
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(mended(value))


def decode(data: bytes | str) -> Any:
    """Raises `ValueError`. Lone surrogates are kept: the next delta may hold the other half."""
    try:
        return _decode(data)
    except ValueError:
        text = data if isinstance(data, str) else data.decode(errors="replace")
        return json.loads(text, parse_constant=_decode)  # Which refuses NaN and Infinity.


def is_object(text: str) -> bool:
    try:
        return type(_decode(text)) is dict
    except (ValueError, RecursionError):
        return False


def well_formed(text: str) -> str:
    """`text` with split pairs joined, and U+FFFD for each half that stands alone."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def mended(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {mended(key): mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mended(item) for item in value]
    return value
