"""Fits values to a page, and links each one that is too long to its full text.

The link is the page's own URL with the value's hash, so no value needs a route of its own.
"""

import hashlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from rabbet.dashboard.json_tree import JsonTree, parsed
from rabbet.dashboard.links import same_page
from rabbet.dashboard.markdown import markdown_html
from rabbet.values.display import as_text, visible

WHOLE, START = 30_000, 4000
"""A value of up to `WHOLE` characters is shown whole. Of a longer one, `START` are shown."""
PAGE = 300_000
"""Once a page has this many characters of values, it shows only the start of each."""


class Shown:
    """A value as the macro `value` draws it: as JSON, as Markdown or as plain text."""

    def __init__(self, value: Any, room: float, link_to: Callable[[str], str]) -> None:
        whole, data = as_text(value), parsed(value)
        self.size = len(whole)
        fits = self.size <= max(room, START)
        tree = None if data is None else JsonTree(data, math.inf if fits else START)
        self.json = tree and tree.html
        self.text = visible(whole if fits else whole[:START])
        is_whole = tree.is_whole if tree else fits
        self.href = "" if is_whole else link_to(whole)
        """Where all of it is, if some is left out."""

    @cached_property
    def markdown(self) -> Markup | None:
        return markdown_html(self.text) if len(self.text) <= WHOLE else None


def uncut(value: Any) -> Shown:
    """All of a value, for a page that has no server to link to."""
    shown = Shown(value, math.inf, lambda _: "#")
    if shown.href:  # It is nested too deeply to fold.
        shown.json, shown.href = None, ""
    return shown


class Truncator:
    """Truncates the values of one request, and finds the one that `?whole=` asks for."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._wanted = request.query_params.get("whole")
        self._found: bytes | None = None
        self._used = 0

    def cut(self, value: Any) -> Shown:
        shown = Shown(value, WHOLE if self._used < PAGE else START, self._link_to)
        self._used += len(shown.text)
        return shown

    def _link_to(self, text: str) -> str:
        data = text.encode(errors="replace")
        name = hashlib.sha256(data).hexdigest()[:16]
        if name == self._wanted:
            self._found = data
        return same_page(self._request, whole=name)

    def whole(self) -> Response | None:
        """The full value that the request asked for, if any. Call it after rendering."""
        if self._wanted is None:
            return None
        if self._found is None:
            raise HTTPException(404, "That value is no longer on its page.")
        return PlainTextResponse(self._found)
