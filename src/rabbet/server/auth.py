"""Who is calling: the holder of the server's token, or one of an application's users."""

import hmac
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote
from uuid import UUID

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request

from rabbet.durable.approvals import call_back
from rabbet.store import RunSummary

TOKEN_VARIABLE = "RABBET_SERVE_TOKEN"

Authenticate = Callable[[Request], Any]


class Caller(Struct, frozen=True):
    tags: Mapping[str, str] = {}
    """What `authenticate` vouches for. With none, the caller is trusted with every run."""

    @property
    def user(self) -> str | None:
        return self.tags.get("user")

    def own(self, id: str) -> str:
        """The stored form of an id that the caller chose, which no other user's can equal."""
        return id if self.user is None else f"{quote(self.user, safe='@')}:{id}"

    def tags_with(self, asked: Mapping[str, str]) -> dict[str, str]:
        """Tags choose `deps`, memories and budgets, so those that a user sends are set apart."""
        if self.user is None:
            return dict(asked)
        return {**{f"client.{name}": value for name, value in asked.items()}, **self.tags}

    def may_see(self, run: RunSummary) -> bool:
        return self.user is None or run.tags.get("user") == self.user


def by_token(request: Request, token: str) -> Caller:
    if not hmac.compare_digest(_bearer(request).encode("latin-1"), token.encode()):
        why = f"send `Authorization: Bearer TOKEN`, with {TOKEN_VARIABLE} or the printed token"
        raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
    # The token's holder may act for one of its own users, as a front end's server does.
    user = unquote(request.headers.get("x-rabbet-user", ""))
    return Caller({"user": user} if user else {})


async def by_application(request: Request, authenticate: Authenticate) -> Caller:
    _refuse_forms(request)
    given = await call_back(authenticate, request)
    tags = given if isinstance(given, Mapping) else {"user": given}
    if (user := tags.get("user")) is None or user is False or user == "":
        raise HTTPException(401, "sign in first")
    return Caller({name: _as_tag(value) for name, value in tags.items() if value is not None})


def _as_tag(value: object) -> str:
    # The text of any other object might be the same for two users.
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise TypeError(
            f"`authenticate` gave a {type(value).__name__}: return the user's id (a string, an "
            'integer or a UUID), a dict of tags with "user" among them, or None'
        )
    return str(value)


def _refuse_forms(request: Request) -> None:
    """Another site's page can post with the user's cookies, but cannot say that it sends JSON."""
    headers = request.headers
    is_json = headers.get("content-type", "").partition(";")[0].strip().lower() == _JSON
    if request.method == "POST" and "origin" in headers and not (is_json or _bearer(request)):
        raise HTTPException(415, f"send `Content-Type: {_JSON}`, even with no body")


def _bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


_JSON = "application/json"
