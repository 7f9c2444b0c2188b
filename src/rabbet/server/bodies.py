"""Reading a request's JSON, and writing a response's."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from rabbet.values import load_json

T = TypeVar("T")

# ASCII alone, so that half of a surrogate pair can be written and no character ends a line.
to_json = json.JSONEncoder(separators=(",", ":"), default=str).encode

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

# An escaped backslash, a whole surrogate pair, or half of one.
_ESCAPE = re.compile(r"\\(?i:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>ud[89a-f][0-9a-f]{2}))")


def json_response(
    body: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(body), status, {**HEADERS, **(headers or {})}, "application/json")


async def read_body(
    request: Request, shape: type[T], limit: int, load: Callable[[str], Any] = load_json
) -> T:
    too_large = HTTPException(413, f"the body is over the server's limit of {limit:,} bytes")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > limit:
                raise too_large
        data = load(_without_half_pairs(body.decode("utf-8-sig")))
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(400, f"the body must be JSON in UTF-8: {error}") from None
    return converted(data, shape)


def _without_half_pairs(text: str) -> str:
    """A page that cuts an emoji in two sends that half again with every later message."""
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda escape: "\ufffd" if escape["half"] else escape[0], text)


def converted(data: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise HTTPException(422, f"the body does not have the right shape: {error}"[:500]) from None
