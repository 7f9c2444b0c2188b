"""`create_app`: the ASGI app, its routes, and the life of its `Runtime`."""

import asyncio
import contextvars
import os
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, Unpack, get_args

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from rabbet.arguments import MAX_INPUT_BYTES, check_type
from rabbet.durable.options import CommonOptions
from rabbet.models.secrets import remember
from rabbet.runtime.loading import Program
from rabbet.server import openapi, runs
from rabbet.server.auth import TOKEN_VARIABLE, Authenticate, Caller, by_application, by_token
from rabbet.server.bodies import json_response
from rabbet.server.problems import problem_response, shutting_down
from rabbet.server.protocols import ag_ui, openai, vercel
from rabbet.server.service import Busy, Rules, Service

Handler = Callable[[Request, Service, Caller], Awaitable[Response]]

_ROUTES: list[tuple[str, str, Handler]] = [
    ("POST", "/vercel/{name}", vercel.send),
    ("GET", "/vercel/{name}/{chat:path}/stream", vercel.rejoin),
    ("GET", "/vercel/{name}/{chat:path}/messages", vercel.messages),
    ("POST", "/vercel/{name}/{chat:path}/stop", vercel.stop),
    ("POST", "/ag-ui/{name}", ag_ui.send),
    ("POST", "/ag-ui/{name}/{chat:path}/stop", vercel.stop),
    ("POST", "/v1/chat/completions", openai.complete),
    ("GET", "/v1/models", openai.models),
    ("GET", "/v1/models/{name}", openai.model),
    ("POST", "/runs", runs.start),
    ("GET", "/runs/{run}", runs.show),
    ("GET", "/runs/{run}/events", runs.events),
    ("POST", "/runs/{run}/answer", runs.answer),
    ("POST", "/runs/{run}/stop", runs.stop),
    ("POST", "/runs/{run}/resume", runs.resume),
    ("GET", "/openapi.json", openapi.describe),
]


def create_app(
    programs: Iterable[Program],
    *,
    authenticate: Authenticate | None = None,
    token: str | None = None,
    deps: Any = None,
    tree: str | Path | Callable[[dict[str, str]], Any] | None = None,
    busy: Busy = "queue",
    cors: Sequence[str] = (),
    ai_sdk: int = 6,
    max_runs: int = 4000,
    max_body: int = MAX_INPUT_BYTES,
    drain: float = 8,
    **options: Unpack[CommonOptions],
) -> "App":
    """Make the app that `rabbet serve` runs, to mount in an application of your own.

    Args:
        programs: The agents, flows and workflows that requests may start.
        authenticate: A function of the Starlette request, sync or async. It gives the user's id,
            a dict of tags with `user` among them, or None for a 401. A user reaches only their own
            runs, conversations and approvals.
        token: Without `authenticate`, the bearer token that requests must carry. By default,
            `RABBET_SERVE_TOKEN`, or else a random one, which is printed.
        deps: A function of a run's tags, sync or async, that gives its `deps`.
        tree: The folder where built-in tools work, or a function of a run's tags that gives it.
            By default, the server's working directory.
        busy: What a second message does while a turn is under way: "queue", "reject" or
            "interrupt".
        cors: The origins of other sites whose pages may call the server.
        ai_sdk: The major version of the Vercel AI SDK that the pages use. From 7 on, text can be
            taken back, so it streams even where a model might fail over.
        max_runs: The runs that this process may have in hand. More get a 429.
        max_body: The bytes that a request's body may have. More get a 413.
        drain: The seconds that the runs in hand get to end at shutdown.
        **options: For every run, as for `Runtime`: `store`, `model`, `max_usd` and the others.
    """
    if busy not in get_args(Busy):
        raise ValueError(f"busy is 'queue', 'reject' or 'interrupt', not {busy!r}")
    for name, number in (("max_runs", max_runs), ("max_body", max_body), ("ai_sdk", ai_sdk)):
        check_type(name, number, isinstance(number, int), "a whole number")
    check_type(
        "cors", cors, not isinstance(cors, str | bool), 'a list, as in ["https://a.example"]'
    )
    check_type("programs", programs, isinstance(programs, Iterable), "a list of them")
    if authenticate is not None:
        check_type("authenticate", authenticate, callable(authenticate), "a function of a request")
        if token is not None:
            raise ValueError("give `authenticate` or `token`, and not both")
    elif not (token := (token or os.environ.get(TOKEN_VARIABLE, "")).strip()):
        token = secrets.token_urlsafe(24)
        print(f"Requests to Rabbet need `Authorization: Bearer {token}`", file=sys.stderr)
    rules = Rules(
        busy=busy,
        max_runs=max_runs,
        max_body=max_body,
        ai_sdk=ai_sdk,
        tree=tree,
        has_token=bool(token),
    )
    make = partial(Service, list(programs), rules, deps=deps, drain=drain, **options)
    return App(make, authenticate, token, [origin.rstrip("/") for origin in cors])


class App:
    """An ASGI app. Get one from `create_app`.

    Args:
        make_service: Makes its `Runtime`.
        authenticate: The application's sign-in, if it has one.
        token: Otherwise, the bearer token.
        cors: The origins that may call it.
    """

    def __init__(
        self,
        make_service: Callable[[], Service],
        authenticate: Authenticate | None,
        token: str | None,
        cors: Sequence[str],
    ) -> None:
        self.token = token
        """The bearer token, or None if the application has its own sign-in."""
        remember(token or "")
        self._make_service = make_service
        self._authenticate = authenticate
        self._service = make_service()
        if not self._service.programs:
            raise ValueError("there is nothing to serve: give at least one program")
        for name in (name for name in self._service.programs if "/" in name):
            raise ValueError(f"{name!r} cannot be part of a URL: give it a name with no /")
        self._loop: asyncio.AbstractEventLoop | None = None
        routes = [Route(path, self._endpoint(do), methods=[verb]) for verb, path, do in _ROUTES]
        allow = Middleware(
            CORSMiddleware,
            allow_origins=cors,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_credentials="*" not in cors,
        )
        self._app = Starlette(
            routes=[*routes, Route("/healthz", self._health)],
            middleware=[allow] if cors else [],
            exception_handlers={HTTPException: lambda _, error: problem_response(error)},
            lifespan=self.lifespan,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # `FastAPI(root_path=…)` puts a proxy's prefix in `root_path`, and leaves it out of `path`.
        if not scope.get("path", "").startswith(scope.get("root_path", "")):
            scope = {**scope, "path": scope.get("app_root_path", "") + scope["path"]}
        await self._app(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, application: object = None) -> AsyncIterator[None]:
        """Take up stored runs from the start, and drain at the end.

        A mounted app is told of neither, so use this as the outer application's lifespan.

        Args:
            application: Unused. FastAPI and Starlette pass themselves.
        """
        if self._has_closed:
            self._loop = None
        service = self._opened()
        try:
            yield
        finally:
            await service.__aexit__()

    @property
    def _has_closed(self) -> bool:
        return self._loop is asyncio.get_running_loop() and not self._service.is_open

    def _opened(self) -> Service:
        """With no lifespan, the first request on an event loop opens the runtime."""
        if self._has_closed:
            raise shutting_down()
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop, self._service = loop, self._make_service()
            # Its background work must not inherit this request's context variables.
            contextvars.Context().run(self._service.open)
        return self._service

    def _endpoint(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                service = self._opened()
                if self._authenticate:
                    caller = await by_application(request, self._authenticate)
                else:
                    caller = by_token(request, self.token or "")
                return await handler(request, service, caller)
            except Exception as error:
                return problem_response(error)

        return endpoint

    async def _health(self, request: Request) -> Response:
        self._opened()
        return json_response({"ok": True})
