"""Truncates long values on a page, and links each to its full text.

The link is the page's own URL with the value's hash, so no value needs a route of its own.
"""

import hashlib
from typing import Any

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from rabbet.dashboard.links import same_page
from rabbet.values.display import as_text, visible

SHOWN = 4000
"""The most characters of one value that a page shows."""


class Truncated(Struct, frozen=True):
    """The part of a value that is shown, how many characters are left out, and the link to all."""

    text: str
    left_out: int = 0
    href: str = ""


class Truncator:
    """Truncates the values of one request, and finds the one that `?whole=` asks for."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._wanted = request.query_params.get("whole")
        self._found: bytes | None = None

    def cut(self, value: Any) -> Truncated:
        text = as_text(value)
        if len(text) <= SHOWN:
            return Truncated(visible(text))
        data = text.encode(errors="replace")
        name = hashlib.sha256(data).hexdigest()[:16]
        if name == self._wanted:
            self._found = data
        href = same_page(self._request, whole=name)
        return Truncated(visible(text[:SHOWN]), len(text) - SHOWN, href)

    def whole(self) -> Response | None:
        """The full value that the request asked for, if any. Call it after rendering."""
        if self._wanted is None:
            return None
        if self._found is None:
            raise HTTPException(404, "That value is no longer on its page.")
        return PlainTextResponse(self._found)
