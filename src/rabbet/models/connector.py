"""Makes Rabbet's own connections, with the proxy and certificates that the environment names."""

from __future__ import annotations

import asyncio
import os
import ssl
from collections import defaultdict
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.request import getproxies, proxy_bypass
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from rabbet.models.connection_limit import ConnectionLimit
from rabbet.models.model import ModelError
from rabbet.models.secrets import remember

_CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")

was_reused = ContextVar("rabbet_connection_was_reused", default=False)
"""Whether the connection that this task was last given had carried a request before."""


class Connector(aiohttp.TCPConnector):
    """Closes idle connections when descriptors are short, since aiohttp counts only busy ones."""

    def __init__(self, limit: ConnectionLimit) -> None:
        super().__init__(limit=0)  # It would count queueing as connect time.
        self._descriptors = limit
        self._latest_uses: defaultdict[object, WeakKeyDictionary[Any, Connection]]
        self._latest_uses = defaultdict(WeakKeyDictionary)

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        uses = self._latest_uses[req.url.scheme, req.url.raw_authority]
        if len(self._latest_uses) > 1 and self._make_room(uses):
            await asyncio.sleep(0)  # The loop closes the socket in its next round.
        connection = await super().connect(req, *args, **kwargs)
        was_reused.set(connection.protocol in uses)
        uses[connection.protocol] = connection
        return connection

    def _make_room(self, own: object) -> bool:
        """Close an idle connection to another server, if there are too many of those."""
        others = [uses for uses in self._latest_uses.values() if uses is not own]
        if sum(map(len, others)) <= (unused := max(self._descriptors.unused(), 0)):
            return False
        idle = [
            protocol.transport
            for uses in others
            for protocol, use in uses.items()
            if use.closed and protocol.transport and not protocol.transport.is_closing()
        ]
        if is_short := len(idle) > unused:
            idle[0].abort()
        return is_short


def proxy_for(url: URL) -> URL | None:
    names = (f"{url.scheme}_proxy", "all_proxy", "no_proxy")
    return _proxy_for(url, *map(os.environ.get, (*names, *map(str.upper, names))))


@lru_cache(maxsize=256)
def _proxy_for(url: URL, *variables: str | None) -> URL | None:
    """The standard library's search is slow, so it is repeated only when the variables change."""
    proxies = getproxies()
    written = proxies.get(url.scheme) or proxies.get("all")
    if not written or url.host == "localhost" or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    proxy = URL(written if "://" in written else f"http://{written}")
    remember(proxy.password or "")
    if proxy.scheme not in ("http", "https"):
        raise ModelError(
            f"a {proxy.scheme} proxy cannot be used: name an HTTP proxy, "
            f"or add {url.host} to NO_PROXY"
        )
    return proxy


def tls_for(url: URL) -> ssl.SSLContext | bool:
    if url.scheme != "https":
        return True
    file = next(filter(None, map(os.environ.get, _CA_FILE_VARIABLES)), None)
    folder = os.environ.get("SSL_CERT_DIR") or None
    return _trusting(file, folder) if file or folder else True


@lru_cache(maxsize=4)
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise ModelError(
            f"the certificates in {file or folder} cannot be read ({error}): "
            f"mend {' or '.join(_CA_FILE_VARIABLES)}"
        ) from None
