"""Reads a provider's address, key and limits from its settings and the environment."""

from __future__ import annotations

import base64
import inspect
import os
import re
from functools import lru_cache
from importlib import import_module
from typing import Any, ClassVar
from urllib.parse import parse_qsl, unquote, urlsplit

from rabbet.models.model import ModelError, ModelUnavailable
from rabbet.models.providers import VENDOR_DOMAINS, Provider
from rabbet.models.secrets import remember

_LIMIT_VARIABLES = (
    "RABBET_RETRIES",
    "RABBET_IDLE_TIMEOUT",
    "RABBET_MAX_IN_FLIGHT",
    "RABBET_REQUESTS_PER_MINUTE",
    "RABBET_TOKENS_PER_MINUTE",
)
_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|sig|code", re.IGNORECASE)


def find_endpoint(provider: Provider, model: str = "") -> Endpoint:
    """Read the environment. The same values give the same, cached, `Endpoint`."""
    if provider.cloud:
        cloud = import_module(f"rabbet.models.clouds.{provider.cloud}")
        endpoint: Endpoint = cloud.endpoint_for(provider, model)
        return endpoint
    return _endpoint(provider, *read_environment(provider))


def read_environment(provider: Provider) -> tuple[Any, ...]:
    """The base URL, the key and the limits, as `Endpoint` takes them."""
    read = os.environ.get
    base_url = read(provider.base_url_variable, "").strip() or provider.base_url.strip()
    key = provider.api_key.strip()
    for variable in provider.key_variables:
        key = key or read(variable, "").strip()
    return base_url, key, *map(read, _LIMIT_VARIABLES)


class Endpoint:
    key_headers: ClassVar[dict[str, str]] = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}
    """The header for the key, for each wire that does not take it as a bearer token."""

    def __init__(self, provider: Provider, base_url: str, key: str, *limits: str | None) -> None:
        self.provider = provider
        self.address_setting = provider.base_url_variable or "base_url"
        self.key_setting = next(iter(provider.key_variables), "api_key")
        if provider.api_key or provider.token:
            self.key_setting = "the token callback" if provider.token else "api_key"
        self._headers = {"content-type": "application/json", "user-agent": "rabbet"}
        host = self._read_address(base_url)
        self._read_key(key, host)
        retries, idle, in_flight, requests, tokens = zip(_LIMIT_VARIABLES, limits, strict=True)
        self.retries = int(_limit(provider.retries, *retries, default=2, least=0))
        self.idle_timeout = _limit(provider.idle_timeout, *idle, default=300, least=0.001)
        self.max_in_flight = int(_limit(provider.max_in_flight, *in_flight, default=4000, least=1))
        self.requests_per_minute = self.tokens_per_minute = 0.0
        if provider.name != "local":
            self.requests_per_minute = _limit(
                provider.requests_per_minute, *requests, default=0, least=0
            )
            self.tokens_per_minute = _limit(provider.tokens_per_minute, *tokens, default=0, least=0)
        self.account = hash((self.address, *self._headers.values()))
        """The same for endpoints with the same address and key, which share their rate limits."""

    def url(self, path: str) -> str:
        """The URL of `path`, less its API version if the base URL already ends in one."""
        if re.search(r"/v\d\w*$", self.address):
            path = re.sub(r"^/v\d\w*", "", path)
        joiner = "&" if "?" in path else "?"
        return f"{self.address}{path}{joiner + self._query if self._query else ''}"

    async def headers(self) -> dict[str, str]:
        if not self.provider.token:
            return self._headers
        try:
            given = self.provider.token()
            token = (await given if inspect.isawaitable(given) else given).strip()
        except Exception as error:
            raise ModelError(f"the token callback failed with {error!r}") from None
        remember(token)
        return self._headers | {"authorization": f"Bearer {_sendable(token, 'the token')}"}

    async def authorized(
        self, url: str, headers: dict[str, str], payload: bytes
    ) -> tuple[str, dict[str, str]]:
        """The URL and headers to send. A cloud adds its credentials, which may sign the payload."""
        return url, headers

    def _read_address(self, base_url: str) -> str:
        if not base_url:
            raise ModelUnavailable(
                f"{self.provider.name} has no default address: set {self.address_setting}"
            )
        try:
            url = urlsplit(base_url)
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError
        except ValueError:
            raise ModelUnavailable(
                f"{self.address_setting} is not a URL: write it as http://HOST:PORT/PATH or https://…"
            ) from None
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
        """Without the login or query that the base URL may have, so it is safe to show."""
        self._query = url.query
        for name, value in parse_qsl(url.query):
            if _SECRET_NAME.search(name):
                remember(value)
        if url.username or url.password:
            user, password = unquote(url.username or ""), unquote(url.password or "")
            login = base64.b64encode(f"{user}:{password}".encode()).decode()
            self._headers["authorization"] = f"Basic {login}"
            for secret in (login, password or user, url.password or ""):
                remember(secret)
        return url.hostname

    def _read_key(self, key: str, host: str) -> None:
        provider, headers = self.provider, self._headers
        header = "api-key" if "api_key_header" in provider.quirks else None
        header = header or self.key_headers.get(provider.wire, "authorization")
        remember(key)
        if key and not provider.token:
            key = _sendable(key, self.key_setting)
            headers.setdefault(header, f"Bearer {key}" if header == "authorization" else key)
        for name, value in provider.headers.items():
            headers[name.lower()] = _sendable(value.strip(), f"the header {name}")
            if _SECRET_NAME.search(name):
                remember(value.strip().rpartition(" ")[2])
        self.has_key = bool(provider.token) or header in headers or "authorization" in headers
        if not self.has_key and (provider.needs_key or f".{host}".endswith(VENDOR_DOMAINS)):
            raise ModelUnavailable(f"{provider.name} needs a key: set {self.key_setting}")


_endpoint = lru_cache(maxsize=256)(Endpoint)


def _sendable(value: str, what: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise ModelUnavailable(
            f"{what} holds a line break or a character that is not ASCII: copy it again"
        )
    return value


def _limit(
    given: float | None, variable: str, written: str | None, *, default: float, least: float
) -> float:
    """The value given in code, else the one in the environment, else the default."""
    source = variable if given is None else variable.removeprefix("RABBET_").lower()
    try:
        value = float(((written or "").strip() or default) if given is None else given)
        if least <= value < float("inf"):
            return value
    except ValueError:
        pass
    shown = written if given is None else given
    raise ModelUnavailable(f"{source} must be a number, {least} or more, and is {shown!r}")
