"""What all pages share: the store, the templates, and how a problem is told."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler

from rabbet.dashboard import words
from rabbet.dashboard.calls import call_status
from rabbet.dashboard.truncation import Truncator
from rabbet.errors import Refused
from rabbet.runtime.control import RunControl
from rabbet.store import Store, StoreError, UnknownRun

STORE = web.AppKey("store", Store)
CONTROL: web.AppKey[RunControl] = web.AppKey("control")

Context = dict[str, Any]
View = Callable[[web.Request, Store], Awaitable[Context]]


def link(path: str, /, **query: object) -> str:
    """A URL of ours, without the values that are empty."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, safe='/')}" if given else path


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("rabbet.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update({write.__name__: write for write in words.FILTERS})
_templates.globals.update(link=link, call_status=call_status)


def compile_templates() -> None:
    """Ahead of the first request, which would otherwise wait for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(template: str, context: Context, status: int = 200) -> web.Response:
    html = _templates.get_template(template).render(context)
    body = html.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


def page(template: str) -> Callable[[View], Handler]:
    """Make a live page of a view. Under `/runs/{run}`, only that run's changes refresh it."""

    def decorate(view: View) -> Handler:
        @wraps(view)
        async def handle(request: web.Request) -> web.Response:
            store = request.app[STORE]
            run = await run_of(request) if "run" in request.match_info else None
            # Read first, so that a change made while the page is drawn refreshes it.
            pulse = await store.pulse(run)
            truncator = Truncator(request)
            frame = {
                "events": link("/events", run=run),
                "pulse": pulse,
                "waiting": len(await store.waits()),
                "cut": truncator.cut,
            }
            response = render(template, frame | await view(request, store))
            return truncator.whole() or response

        return handle

    return decorate


async def run_of(request: web.Request) -> str:
    return await request.app[STORE].find(request.match_info["run"])


@web.middleware
async def explain_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPBadRequest as error:
        return _problem(400, "That request will not do", error.text)
    except web.HTTPNotFound as error:
        own_words = error.text != web.HTTPNotFound().text
        return _problem(404, "Not found", error.text if own_words else "There is no such page.")
    except UnknownRun as error:
        return _problem(404, "Not found", str(error))
    except Refused as error:
        return _problem(409, "That was refused", str(error))
    except StoreError as error:
        return _problem(503, "The store cannot be used", str(error))


def _problem(status: int, title: str, message: str | None) -> web.Response:
    return render("problem.html", {"title": title, "message": message}, status)
