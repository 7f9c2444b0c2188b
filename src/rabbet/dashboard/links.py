"""The dashboard's own URLs, which begin with the path that it is mounted at."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import quote, unquote, urlencode

from starlette.requests import Request
from starlette.types import Scope

# Not a template's variable, since imported macros do not see those.
_prefix = ContextVar("prefix", default="")


@contextmanager
def under_prefix(scope: Scope) -> Iterator[Scope]:
    """Have links begin with a request's prefix. It gives the request's scope, less the prefix."""
    root, path = scope.get("root_path", ""), scope["path"]
    # `FastAPI(root_path=…)` puts a proxy's prefix in `root_path`, and leaves it out of `path`.
    mount = root.removeprefix(scope.get("app_root_path", root))
    passed = next((each for each in (root, mount) if f"{path}/".startswith(f"{each}/")), "")
    # To a browser, a link that begins with two slashes names another host.
    before = _prefix.set(quote(re.sub("/+", "/", root).rstrip("/")))
    try:
        own = _keeping_segments(path.removeprefix(passed), scope.get("raw_path") or b"")
        yield {**scope, "root_path": "", "path": own, "path_params": {}}
    finally:
        _prefix.reset(before)


def _keeping_segments(path: str, raw_path: bytes) -> str:
    """A run's id may hold a slash, which the server has decoded. This encodes `/` and `%` again."""
    raw, segments = raw_path.decode(errors="replace"), path.split("/")[1:]
    if (whole := unquote(raw)).endswith(path):
        skipped = whole.removesuffix(path).count("/")
        segments = [unquote(each) for each in raw.split("/")[skipped + 1 :]]
    return "".join("/" + each.replace("%", "%25").replace("/", "%2F") for each in segments)


def run_path(run: str) -> str:
    """The path of a run's page, to give to `link`."""
    return f"/runs/{quote(run, safe='')}"


def conversation_path(conversation: str) -> str:
    """The path of a conversation's page, to give to `link`."""
    return f"/conversations/{quote(conversation, safe='')}"


def program_path(program: str) -> str:
    """The path of the form that starts a program, to give to `link`."""
    return f"/playground/{quote(program, safe='')}"


def link(path: str, /, **query: object) -> str:
    """A URL of ours, without the values that are empty."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return _url(path, given)


def same_page(request: Request, **changes: object) -> str:
    """The request's own URL with some values changed, and without the token or any that is None."""
    kept = {name: value for name, value in request.query_params.items() if name != "token"}
    given = {name: value for name, value in (kept | changes).items() if value is not None}
    return _url(request.scope["path"], given)


def _url(path: str, query: dict[str, object]) -> str:
    url = _prefix.get() + quote(path, safe="/%,")
    return f"{url}?{urlencode(query, safe='/')}" if query else url
