"""Putting the pages behind the guard, and on a port."""

import secrets
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from rabbet.dashboard import live
from rabbet.dashboard.guard import Guard
from rabbet.dashboard.pages import evals, inbox, overview, run, runs
from rabbet.dashboard.site import CONTROL, STORE, compile_templates, explain_problems
from rabbet.runtime.control import RunControl
from rabbet.store import Store

LARGEST_ANSWER = 10 * 2**20

_STATIC = {file.name: file for file in Path(__file__).with_name("static").iterdir()}


@asynccontextmanager
async def serving(
    store: Store, control: RunControl, listener: socket.socket, names: Collection[str] = ()
) -> AsyncIterator[str]:
    """Serve the dashboard while the block lasts, and give the URL that lets a browser in.

    Args:
        store: The store to show.
        control: What answers, resumes and stops runs when a person asks.
        listener: A bound socket to serve on.
        names: Host names by which it may be reached, besides this machine's own.
    """
    address, port = listener.getsockname()[:2]
    guard = Guard(secrets.token_urlsafe(24), address, names)
    drop_last_slash = web.normalize_path_middleware(append_slash=False, remove_slash=True)
    app = web.Application(
        middlewares=[guard.admit, explain_problems, drop_last_slash],
        client_max_size=LARGEST_ANSWER,
    )
    app[STORE], app[CONTROL] = store, control
    app.on_response_prepare.append(guard.seal)
    for part in (overview, runs, run, inbox, evals, live):
        app.add_routes(part.routes)
    app.router.add_get("/static/{name}", _static)
    # No access log, since a URL may hold the token. Event streams never end, so don't wait.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    compile_templates()
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield f"http://{guard.own_host}:{port}/?token={guard.token}"
    finally:
        await runner.cleanup()


async def _static(request: web.Request) -> web.FileResponse:
    if file := _STATIC.get(request.match_info["name"]):
        return web.FileResponse(file)
    raise web.HTTPNotFound
