"""A run as one HTML file, which needs no server and fetches nothing."""

import hashlib
from base64 import b64encode
from importlib.metadata import version
from urllib.parse import quote

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from rabbet.dashboard.assets import asset
from rabbet.dashboard.media import embedded
from rabbet.dashboard.pages.run import view_of
from rabbet.dashboard.site import Routes, html_of, run_of, site_of
from rabbet.dashboard.truncation import uncut
from rabbet.store import Store

routes = Routes()


@routes.get("/runs/{run}/export")
async def download(request: Request) -> Response:
    run = await run_of(request)
    saved_as = f"attachment; filename*=UTF-8''run-{quote(run, safe='')}.html"
    page = await run_as_html(site_of(request).store(), run)
    return HTMLResponse(page, headers={"Content-Disposition": saved_as})


async def run_as_html(store: Store, run: str) -> bytes:
    """The run's page with every visit, and with every value whole."""
    style = asset("base,parts,tables,run,text,chat,inbox.css")
    script = 'document.documentElement.classList.add("scripted");\n' + asset("text.js")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; form-action 'none'; base-uri 'none'"
    )
    frame = {
        "policy": policy,
        "style": Markup(style),
        "script": Markup(script),
        "cut": uncut,
        "attachment": embedded,
        "visit_link": lambda path: f"#visit-{quote(path)}",
        "is_export": True,
        "version": version("rabbet"),
    }
    return html_of("export.html", await view_of(store, run, None, is_whole=True) | frame)


def _source(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
