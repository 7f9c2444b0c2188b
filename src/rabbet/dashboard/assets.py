"""The dashboard's own scripts, styles and icon, which are kept in memory."""

import hashlib
from functools import cache
from importlib.resources import files

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.dashboard.site import Routes

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

routes = Routes()


@cache
def _texts() -> dict[str, str]:
    folder = files("rabbet.dashboard") / "static"
    ours = (file for file in folder.iterdir() if file.name.rpartition(".")[2] in _TYPES)
    return {file.name: file.read_text("utf-8") for file in ours}


def asset(name: str) -> str:
    """One file, or several as one: `base,run.css`. Each request delays a page's first paint."""
    stems, _, suffix = name.rpartition(".")
    return "\n".join(_texts()[f"{stem}.{suffix}"] for stem in dict.fromkeys(stems.split(",")))


@routes.get("/static/{name}")
async def static(request: Request) -> Response:
    name = request.path_params["name"]
    try:
        body = asset(name).encode()
    except KeyError:
        raise HTTPException(404) from None
    tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
    headers = {"Cache-Control": "private, no-cache", "ETag": tag}
    if tag in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=_TYPES[name.rpartition(".")[2]])
