"""Sends a slow page's head early, so that the browser gets scripts and styles while it waits."""

import asyncio
from collections.abc import AsyncIterator
from functools import wraps

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from rabbet.dashboard.site import Handler, html_of, run_of
from rabbet.store import StoreError

PATIENCE_SECONDS = 0.05
_TITLE = b"<title>"
"""All pages are the same up to here."""


def head_start(handle: Handler) -> Handler:
    """For a run's page. Only a browser that opens it is served so, since the status goes first."""

    @wraps(handle)
    async def handle_early(request: Request) -> Response:
        if request.headers.get("Sec-Fetch-Mode") != "navigate" or "whole" in request.query_params:
            return await handle(request)
        await run_of(request)  # An unknown run gets its 404.
        drawing = asyncio.ensure_future(handle(request))
        await asyncio.wait([drawing], timeout=PATIENCE_SECONDS)
        if drawing.done():
            return drawing.result()
        return StreamingResponse(_in_two_parts(drawing), media_type="text/html")

    return handle_early


async def _in_two_parts(drawing: asyncio.Future[Response]) -> AsyncIterator[bytes]:
    yield _problem("").partition(_TITLE)[0]
    try:
        html = bytes((await drawing).body)
    except StoreError as error:
        html = _problem(str(error))
    yield html[html.index(_TITLE) :]


def _problem(message: str) -> bytes:
    return html_of("problem.html", {"title": "The run cannot be shown", "message": message})
