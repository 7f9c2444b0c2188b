"""Cutting long values, each with a link to the whole of it.

The link is the page's own URL with the value's hash, so no value needs an address of its own.
"""

import hashlib
from typing import Any

from aiohttp import web
from msgspec import Struct

from rabbet.values.display import as_text, visible

SHOWN = 4000
"""Characters of one value that a page holds."""


class Cut(Struct, frozen=True):
    text: str
    left_out: int = 0
    href: str = ""


class Cutter:
    def __init__(self, request: web.Request) -> None:
        self._url = request.rel_url.without_query_params("token")
        self._wanted = request.query.get("whole")
        self._found: bytes | None = None

    def cut(self, value: Any) -> Cut:
        text = as_text(value)
        if len(text) <= SHOWN:
            return Cut(visible(text))
        data = text.encode(errors="replace")
        name = hashlib.sha256(data).hexdigest()[:16]
        if name == self._wanted:
            self._found = data
        href = str(self._url.update_query(whole=name))
        return Cut(visible(text[:SHOWN]), len(text) - SHOWN, href)

    def whole(self) -> web.Response | None:
        """Once the page is drawn: the value that the request asked for, if it asked for one."""
        if self._wanted is None:
            return None
        if self._found is None:
            raise web.HTTPNotFound(text="That value is no longer on its page.")
        return web.Response(body=self._found, content_type="text/plain", charset="utf-8")
