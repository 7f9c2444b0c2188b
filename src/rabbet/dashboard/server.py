"""The two ways to serve the dashboard: on a port of its own, or mounted in an application."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.types import ASGIApp

from rabbet.arguments import check_items, check_type
from rabbet.dashboard.app import Dashboard
from rabbet.dashboard.control import ApplicationControl
from rabbet.dashboard.guard import TokenGuard, admit_signed_in
from rabbet.dashboard.playground.launching import ApplicationLauncher, Launcher
from rabbet.dashboard.site import Site, compile_templates
from rabbet.hosting import hosted, url_of
from rabbet.runtime.control import RunControl
from rabbet.runtime.loading import Program
from rabbet.runtime.programs import Source
from rabbet.store import Store, StoreError, open_store

INDEX_SECONDS = 5


@asynccontextmanager
async def serving(
    store: Store,
    control: RunControl,
    listener: socket.socket,
    names: Collection[str] = (),
    *,
    launcher: Launcher | None = None,
    project: Path | None = None,
) -> AsyncIterator[str]:
    """Serve the dashboard while the block lasts, and give the URL that lets a browser in.

    Args:
        store: The store to show.
        control: What answers, resumes and stops runs when a person asks.
        listener: A bound socket to serve on.
        names: Host names by which it may be reached, besides this machine's own.
        launcher: What lists and starts the playground's programs, as `rabbet ui` gives it. By
            default there are none.
        project: The folder in whose eval suites cases may be added. By default none may be.
    """
    address, url = listener.getsockname()[0], url_of(listener)
    guard = TokenGuard(secrets.token_urlsafe(24), address, names)
    compile_templates()
    site = Site(lambda: store, control, launcher=launcher, project=project)
    async with hosted(Dashboard(site, guard.admit), listener):
        indexing = asyncio.create_task(_keep_indexed(store))
        try:
            yield f"{url}/?token={guard.token}"
        finally:
            indexing.cancel()


async def _keep_indexed(store: Store) -> None:
    """So that a search finds little left to index."""
    while True:
        with suppress(StoreError):  # A search would report it.
            await store.update_index()
        await asyncio.sleep(INDEX_SECONDS)


def create_app(
    *,
    authenticate: Callable[[Request], object],
    store: str | Path | Store | None = None,
    control: RunControl | None = None,
    programs: Sequence[Program] = (),
    project: str | Path | None = None,
) -> ASGIApp:
    """The dashboard as an ASGI app, to mount behind an application's own sign-in.

    Whoever is admitted can read and steer every run in the store.

    Args:
        authenticate: A function of Starlette's `Request`, sync or async, that is called for each
            request. A truthy result admits it, and a falsy one gives 401. It may raise
            `HTTPException`, as for a redirect to a sign-in page. It cannot read the body.
        store: The store to show, or its path or URL. By default RABBET_STORE, or else the user's
            own store. It is opened at the first request.
        control: What answers, resumes and stops runs when a person asks. By default, runs go on
            in the application's `Runtime`, and no process is started.
        programs: The agents, flows and workflows that the playground may start and rerun. They
            run in the application's `Runtime`, which must have them too. By default there are none.
        project: The folder in whose eval suites "Add to a suite" may write. By default it is off.
    """
    check_type("authenticate", authenticate, callable(authenticate), "a function of a request")
    check_type("store", store, isinstance(store, str | Path | Store | None), "a path or a URL")
    can_steer = all(callable(getattr(control, name, None)) for name in ("answer", "resume", "stop"))
    wanted = "an object with the async methods `answer`, `resume` and `stop`"
    check_type("control", control, control is None or can_steer, wanted)
    check_items("programs", programs, Source, "a list of agents, flows and workflows")
    check_type(
        "project",
        project,
        project is None or (isinstance(project, str | Path) and Path(project).is_dir()),
        "the path of a folder",
    )

    def opened() -> Store:
        return store if isinstance(store, Store) else open_store(store)

    site = Site(
        opened,
        control or ApplicationControl(opened),
        is_mounted=True,
        launcher=ApplicationLauncher(opened, programs),
        project=None if project is None else Path(project).absolute(),
    )
    return Dashboard(site, partial(admit_signed_in, authenticate))
