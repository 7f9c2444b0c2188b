"""Truncates long values on a page, and links each to its full text.

The link is the page's own URL with the value's hash, so no value needs a route of its own.
"""

import hashlib
from typing import Any

from aiohttp import web
from msgspec import Struct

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

    def __init__(self, request: web.Request) -> None:
        self._url = request.rel_url.without_query_params("token")
        self._wanted = request.query.get("whole")
        self._found: bytes | None = None

    def cut(self, value: Any) -> Truncated:
        text = as_text(value)
        if len(text) <= SHOWN:
            return Truncated(visible(text))
        data = text.encode(errors="replace")
        name = hashlib.sha256(data).hexdigest()[:16]
        if name == self._wanted:
            self._found = data
        href = str(self._url.update_query(whole=name))
        return Truncated(visible(text[:SHOWN]), len(text) - SHOWN, href)

    def whole(self) -> web.Response | None:
        """The full value that the request asked for, if any. Call it after rendering."""
        if self._wanted is None:
            return None
        if self._found is None:
            raise web.HTTPNotFound(text="That value is no longer on its page.")
        return web.Response(body=self._found, content_type="text/plain", charset="utf-8")
