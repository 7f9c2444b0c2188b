"""The pages as one ASGI app, behind a guard."""

import re
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Match
from starlette.types import Message, Receive, Scope, Send

from rabbet.dashboard import assets, export, live
from rabbet.dashboard.guard import HEADERS
from rabbet.dashboard.links import link, under_prefix
from rabbet.dashboard.pages import (
    comparison,
    conversations,
    evals,
    inbox,
    new_case,
    overview,
    playground,
    run,
    runs,
)
from rabbet.dashboard.site import Site, render
from rabbet.errors import Refused
from rabbet.store import StoreError, UnknownRun

Admit = Callable[[Request], Awaitable[str | None]]
"""Raises `HTTPException` to refuse a request. It may give a cookie for the response to set."""


class Dashboard:
    """Serves the requests that `admit` lets in. Even a refusal has the security headers."""

    def __init__(self, site: Site, admit: Admit) -> None:
        self._admit = admit
        looking = (overview, runs, run, export, comparison, conversations, evals, live, assets)
        parts = (*looking, inbox, playground, new_case)
        routes = [route for part in parts for route in part.routes]
        self._pages = Starlette(
            routes=routes,
            exception_handlers=dict.fromkeys(
                (HTTPException, UnknownRun, Refused, StoreError), _explain
            ),
        )
        self._pages.router.redirect_slashes = False  # Its redirects would guess scheme and host.
        self._pages.state.site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":  # No route takes a WebSocket, so Starlette closes it.
            await self._pages(scope, receive, send)
            return
        cookie = None

        async def send_sealed(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", "no-store")
                if cookie:
                    headers.append("Set-Cookie", cookie)
            await send(message)

        try:
            cookie = await self._admit(Request(scope))
        except HTTPException as refusal:
            await _plain(refusal)(scope, receive, send_sealed)
            return
        with under_prefix(scope) as inner:
            await self._pages(inner, receive, send_sealed)


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=400):
            return _problem(400, "That request will not do", error.detail)
        case HTTPException(status_code=404, detail="Not Found"):
            found = _tidied(request) or await _run_with_slashes(request)
            return found or _problem(404, "Not found", "There is no such page.")
        case HTTPException(status_code=404):
            return _problem(404, "Not found", error.detail)
        case HTTPException():
            return _plain(error)
        case UnknownRun():
            return _problem(404, "Not found", str(error))
        case Refused():
            return _problem(409, "That was refused", str(error))
    return _problem(503, "The store cannot be used", str(error))


def _tidied(request: Request) -> Response | None:
    """A redirect, if the path would be a page's without its doubled or last slashes."""
    path = re.sub("/+", "/", request.scope["path"]).rstrip("/") or "/"
    scope = {**request.scope, "path": path}
    is_page = any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)
    if path == request.scope["path"] or not is_page:
        return None
    query = request.scope["query_string"].decode("latin-1")
    return RedirectResponse(f"{link(path)}?{query}" if query else link(path), 308)


async def _run_with_slashes(request: Request) -> Response | None:
    """The page of a run whose id has slashes that a person or a proxy has left unencoded."""
    before, _, id = request.scope["path"].partition("/runs/")
    if before or not id or request.method != "GET":
        return None
    try:
        return await run.run(Request({**request.scope, "path_params": {"run": id}}))
    except (UnknownRun, HTTPException):
        return None


def _problem(status: int, title: str, message: str) -> Response:
    return render("problem.html", {"title": title, "message": message}, status)


def _plain(error: HTTPException) -> Response:
    return PlainTextResponse(str(error.detail), error.status_code, error.headers)
