"""What all pages share: the store, the templates, and the way that routes are declared."""

from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jinja2
from msgspec import Struct, field
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from rabbet.dashboard import media, transcript, words
from rabbet.dashboard.calls import approval_of, call_status
from rabbet.dashboard.links import conversation_path, link, program_path, run_path
from rabbet.dashboard.needs import Needs, Refusals
from rabbet.dashboard.playground.launching import Launcher, Listed
from rabbet.dashboard.pulses import Subject
from rabbet.dashboard.truncation import Truncator
from rabbet.runtime.control import RunControl
from rabbet.store import Store

Context = dict[str, Any]
View = Callable[[Request, Store], Awaitable[Context]]
Handler = Callable[[Request], Awaitable[Response]]


class Site(Struct, frozen=True):
    """What one dashboard shows, and what steers its runs."""

    store: Callable[[], Store]
    control: RunControl
    is_mounted: bool = False
    refusals: Refusals = field(default_factory=Refusals)
    launcher: Launcher | None = None
    project: Path | None = None
    """The folder in which suites may be written."""

    def programs(self) -> Mapping[str, Listed]:
        return self.launcher.programs() if self.launcher else {}


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


class Routes(list[Route]):
    """A module's routes, with decorators that add to them."""

    def get(self, path: str, *, allow_head: bool = True) -> Callable[[Handler], Handler]:
        return self._adding(path, {"GET", "HEAD"} if allow_head else {"GET"})

    def post(self, path: str) -> Callable[[Handler], Handler]:
        return self._adding(path, {"POST"})

    def _adding(self, path: str, methods: set[str]) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            route = Route(path, handler)
            route.methods = methods  # Its constructor would add HEAD to every GET.
            self.append(route)
            return handler

        return add


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("rabbet.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update({write.__name__: write for write in words.FILTERS})
_templates.globals.update(
    link=link, run_path=run_path, program_path=program_path, call_status=call_status
)
_templates.globals.update({each.__name__: each for each in transcript.FUNCTIONS})
_templates.globals.update(
    approval_of=approval_of, conversation_path=conversation_path, attachment=media.served
)


def compile_templates() -> None:
    """Ahead of the first request, which would otherwise wait for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def html_of(template: str, context: Context) -> bytes:
    return _templates.get_template(template).render(context).encode(errors="replace")


def render(template: str, context: Context, status: int = 200) -> Response:
    return HTMLResponse(html_of(template, context), status)


def page(template: str) -> Callable[[View], Handler]:
    """Make a live page of a view. Under `/runs/{run}`, only that run's changes refresh it."""

    def decorate(view: View) -> Handler:
        @wraps(view)
        async def handle(request: Request) -> Response:
            store = site_of(request).store()
            run = await run_of(request) if "run" in request.path_params else None
            conversation = unquote(request.path_params.get("conversation", ""))
            # Read first, so that a change made while the page is drawn refreshes it.
            pulse = await Subject(run, conversation).pulse(store)
            needs = request.state.needs = await Needs.read(store, site_of(request).refusals)
            truncator = Truncator(request)
            frame = {
                "events": link("/events", run=run, conversation=conversation),
                "pulse": pulse,
                "waiting": len(needs.all),
                "changes_in": needs.changes_in,
                "cut": truncator.cut,
            }
            response = render(template, frame | await view(request, store))
            return truncator.whole() or response

        return handle

    return decorate


async def run_of(request: Request) -> str:
    """An action needs the whole id, since a pruned run's `order-1` is a prefix of `order-12`."""
    store, given = site_of(request).store(), unquote(request.path_params["run"])
    if request.method == "POST":
        return (await store.summary(given)).run
    return await store.find(given)
