"""Each event loop's pool of HTTP connections, which closes when that loop ends.

Requests queue here, first for their provider's `max_in_flight` and then for a descriptor. No
timeout has started at that point.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import ssl
from collections.abc import AsyncGenerator
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection
from msgspec import Struct
from yarl import URL

from rabbet.models.connection_limit import ConnectionLimit
from rabbet.models.endpoint import Endpoint
from rabbet.models.model import ModelError
from rabbet.models.secrets import remember

CONNECT_TIMEOUT = 10
_CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")

_pools: dict[asyncio.AbstractEventLoop, Pool] = {}


class Route(Struct, frozen=True):
    """The parts of a request that depend only on its address, and so are built once."""

    request: aiohttp.ClientRequest
    """The host, the headers, the proxy and the TLS settings."""
    line: str
    timeout: aiohttp.ClientTimeout
    """This applies only to making a connection."""


class _Slots(Struct):
    in_flight: asyncio.Semaphore
    connections: ConnectionLimit

    async def __aenter__(self) -> None:
        await self.in_flight.acquire()
        try:
            await self.connections.acquire()
        except BaseException:
            self.in_flight.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.connections.release()
        self.in_flight.release()


class Pool:
    def __init__(self) -> None:
        self.connector = aiohttp.TCPConnector(limit=0)  # It counts queueing as connect time.
        self._limit = ConnectionLimit()
        self.served: WeakSet[object] = WeakSet()
        """The connections that have carried a reply."""
        self.route = lru_cache(maxsize=256)(_route)
        self._slots: dict[tuple[str, str, int], _Slots] = {}
        self.lifetime = self._close_with_loop()

    def slots(self, endpoint: Endpoint) -> _Slots:
        """Entering it waits until a request may be sent. A provider's models all share it."""
        key = endpoint.provider.name, endpoint.address, endpoint.max_in_flight
        if key not in self._slots:
            self._slots[key] = _Slots(asyncio.Semaphore(endpoint.max_in_flight), self._limit)
        return self._slots[key]

    async def connect(self, route: Route) -> Connection:
        """Reuse an idle connection to the route's server, or make one."""
        idle = self.connector._conns
        if not idle.get(route.request.connection_key):
            # Idle connections to other servers hold descriptors too.
            excess = sum(map(len, idle.values())) - self._limit.unused()
            if excess > 0 and (oldest := next(filter(None, idle.values()), None)):
                oldest.popleft()[0].abort()
                await asyncio.sleep(0)  # The loop closes the socket in its next round.
        return await self.connector.connect(route.request, [], route.timeout)

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        """A loop has no hook for its end, but it does close the generators that it has started."""
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            _pools.pop(loop, None)
            await self.connector.close()


async def current_pool() -> Pool:
    loop = asyncio.get_running_loop()
    if (pool := _pools.get(loop)) is None:
        pool = _pools[loop] = Pool()
        await anext(pool.lifetime)
        for other in tuple(_pools):
            if other.is_closed() and (stale := _pools.pop(other, None)):
                await stale.lifetime.aclose()
    return pool


@atexit.register
def _close_pools() -> None:
    """For loops that were run by hand, and never told to close their generators."""
    for loop, pool in tuple(_pools.items()):
        if loop.is_closed():
            asyncio.run(pool.lifetime.aclose())
        elif not loop.is_running():
            loop.run_until_complete(pool.lifetime.aclose())


def _route(endpoint: Endpoint, address: str, *headers: tuple[str, str]) -> Route:
    url = URL(address)
    proxy = None if endpoint.provider.name == "local" else _proxy_for(url)
    request = aiohttp.ClientRequest("POST", url, headers=headers, proxy=proxy, ssl=_tls_for(url))
    # A proxy is told the whole address, unless it only carries a tunnel.
    target = request.url if proxy and not request.is_ssl() else url.raw_path_qs
    timeout = aiohttp.ClientTimeout(connect=endpoint.idle_timeout, sock_connect=CONNECT_TIMEOUT)
    return Route(request, f"POST {target} HTTP/1.1", timeout)


def _proxy_for(url: URL) -> URL | None:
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


def _tls_for(url: URL) -> ssl.SSLContext | bool:
    file = next(filter(None, map(os.environ.get, _CA_FILE_VARIABLES)), None)
    folder = os.environ.get("SSL_CERT_DIR") or None
    is_custom = url.scheme == "https" and (file or folder)
    return _trusting(file, folder) if is_custom else True


@lru_cache(maxsize=4)
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise ModelError(
            f"the certificates in {file or folder} cannot be read ({error}): "
            f"mend {' or '.join(_CA_FILE_VARIABLES)}"
        ) from None
