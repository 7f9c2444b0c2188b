"""An application with a sign-in of its own, and the dashboard mounted in it."""

import socket
from contextlib import asynccontextmanager

import aiohttp
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from rabbet.dashboard import create_app
from rabbet.hosting import hosted


async def signed_in(request):
    if "user" not in request.cookies:
        raise HTTPException(303, headers={"Location": "/please-sign-in"})
    return request.cookies["user"]


async def sign_in(request):
    return PlainTextResponse("Welcome.", headers={"Set-Cookie": "user=admin"})


class Client:
    def __init__(self, origin, session):
        self.origin, self.session = origin, session

    async def ask(self, path, status=200, *, form=None, method=None, **headers):
        """The response, with its text as `page`. An event stream gives only its first line."""
        async with self.session.request(
            method or ("GET" if form is None else "POST"),
            self.origin + path,
            data=form,
            headers={"Cookie": "user=admin"} | headers,
            allow_redirects=False,
        ) as response:
            is_stream = response.content_type == "text/event-stream"
            response.page = (
                await (response.content.readline if is_stream else response.read)()
            ).decode()
        assert response.status == status, (path, response.page)
        return response


@asynccontextmanager
async def application(proxy="", *, proxy_in_path=True, **options):
    """With `proxy`, requests arrive as from a proxy that has taken that prefix off.

    Uvicorn's `--root-path` puts the prefix back in the path, and FastAPI's `root_path` does not.
    """
    app = Starlette(routes=[Route("/sign-in", sign_in)])
    app.mount("/admin/rabbet", create_app(**{"authenticate": signed_in} | options))

    async def proxied(scope, receive, send):
        path = scope["path"] if proxy_in_path else scope["path"].removeprefix(proxy)
        await app(scope | {"root_path": proxy, "path": path}, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with hosted(proxied, listener), aiohttp.ClientSession() as session:
            yield Client(origin, session)
