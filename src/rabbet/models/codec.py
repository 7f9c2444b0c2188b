"""Encoding and decoding the JSON that is exchanged with providers.

Half of a surrogate pair is legal in JSON and in `str`, but not in UTF-8, so it is handled here.
"""

import json
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(well_formed_data(value))


def decode(data: bytes | str) -> Any:
    """Parse JSON, or raise `ValueError`. A lone surrogate is kept, as its other half may follow."""
    try:
        return _decode(data)
    except ValueError:
        text = data if isinstance(data, str) else data.decode(errors="replace")
        return json.loads(text, parse_constant=_decode)  # `_decode` refuses NaN and Infinity.


def is_object(text: str) -> bool:
    try:
        return type(_decode(text)) is dict
    except (ValueError, RecursionError):
        return False


def well_formed(text: str) -> str:
    """Join the surrogate pairs in `text`, and replace each half that stands alone with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def well_formed_data(value: Any) -> Any:
    """Apply `well_formed` to every string in some JSON data."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {well_formed_data(key): well_formed_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [well_formed_data(item) for item in value]
    return value
