"""Encoding and decoding the JSON that is exchanged with providers.

Half of a surrogate pair is legal in JSON and in `str`, but not in UTF-8, so it is handled here.
"""

import json
from typing import Any

import msgspec

from rabbet.values.numbers import WrittenNumber


def read_float(text: str) -> float:
    """A float that `encode` writes with the same digits again."""
    return number if repr(number := float(text)) == text else WrittenNumber(text)


def _as_written(value: Any) -> msgspec.Raw:
    if not isinstance(value, WrittenNumber):
        raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")
    return msgspec.Raw(value.text)


_encode = msgspec.json.Encoder(enc_hook=_as_written).encode
_decode = msgspec.json.Decoder().decode
_decode_exactly = msgspec.json.Decoder(float_hook=read_float).decode


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(well_formed_data(value))


def decode(data: bytes | str, *, exact: bool = False) -> Any:
    """Parse JSON, or raise `ValueError`. A lone surrogate is kept, as its other half may follow.

    `exact` is for JSON that may hold a call's arguments as an object, whose digits must survive.
    """
    try:
        return _decode_exactly(data) if exact else _decode(data)
    except ValueError:
        text = data if isinstance(data, str) else data.decode(errors="replace")
        # `_decode` refuses NaN and Infinity.
        return json.loads(text, parse_constant=_decode, parse_float=read_float if exact else None)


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
