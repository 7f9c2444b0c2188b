"""Sends one HTTP request and reads the reply, with an idle timeout and a size limit.

Every failure is raised as a `ModelError`.
"""

from __future__ import annotations

import asyncio
import errno
import io
from contextlib import suppress
from functools import lru_cache
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from rabbet.models.connector import proxy_for, tls_for, was_reused
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError
from rabbet.models.model import ModelError
from rabbet.models.pool import Pool

LARGEST_REPLY = 32 * 2**20
LARGEST_ERROR = 2**18
_LARGEST_SINGLE_WRITE = 2**20
_DRAIN_SECONDS = 0.25
_MOST_RESENDS = 2
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)
_ALWAYS = {
    "allow_redirects": False,
    "raise_for_status": False,
    "auto_decompress": True,
    "timeout": aiohttp.ClientTimeout(sock_connect=10),
}
"""These hold in a user's session too, whose usual timeout would cut a long reply short."""

_parsed = lru_cache(maxsize=256)(URL)


async def post(
    pool: Pool, endpoint: Endpoint, url: str, headers: dict[str, str], payload: bytes
) -> Body:
    """The body of a successful reply, which the caller must close."""
    url, headers = await endpoint.authorized(url, headers, payload)
    session, proxy = pool.session(endpoint), None
    try:
        address = _parsed(url)
        options: dict[str, Any] = {"url": address, "headers": headers, **_ALWAYS}
        if endpoint.provider.session is None and endpoint.provider.name != "local":
            options["proxy"] = proxy = proxy_for(address)
            options["ssl"] = tls_for(address)
        body = await _respond(session, options, payload, endpoint.idle_timeout)
    except (*_BROKEN, ValueError) as error:
        raise _connection_error(error, endpoint, proxy) from None
    except RuntimeError:
        if session is not endpoint.provider.session:
            raise
        raise ModelError(
            "the session is closed, or belongs to another event loop: "
            "give `session` a function that makes one"
        ) from None
    if body.head.status < 300:
        return body
    try:
        said = await body.read_rest(up_to=LARGEST_ERROR)
    except ModelError:
        said = b""  # The status says enough.
    finally:
        body.close()
    raise ServerError.of_reply(said, body.head.status, body.head.headers)


async def _respond(
    session: aiohttp.ClientSession, options: dict[str, Any], payload: bytes, idle_timeout: float
) -> Body:
    """Servers close idle connections unannounced. That is no failure, so send again at once."""
    resends = _MOST_RESENDS
    while True:
        was_reused.set(False)
        body = Body(idle_timeout)
        try:
            await body.request(session, options, payload)
            return body
        except BaseException as error:
            body.close()
            if not (
                resends and was_reused.get() and isinstance(error, aiohttp.ClientConnectionError)
            ):
                raise
            resends -= 1


class Body:
    head: aiohttp.ClientResponse

    def __init__(self, idle_timeout: float) -> None:
        self._content: aiohttp.StreamReader | None = None
        self._head_timeout = asyncio.timeout(None)
        self._idle_timeout = idle_timeout
        self._loop = asyncio.get_running_loop()
        self._size = 0
        self._timer = self._loop.call_later(idle_timeout, self._watch)
        self._waiting_since: float | None = None

    @property
    def content_type(self) -> str:
        return self.head.headers.get("content-type", "")

    async def request(
        self, session: aiohttp.ClientSession, options: dict[str, Any], payload: bytes
    ) -> None:
        """Send the request, and wait for the head of its reply."""
        data = payload if len(payload) <= _LARGEST_SINGLE_WRITE else io.BytesIO(payload)
        self._waiting_since = self._loop.time()
        async with self._head_timeout:
            self.head = await session.post(data=data, **options)
        self._content, self._waiting_since = self.head.content, None

    async def read(self) -> bytes:
        """What has arrived, or nothing at the end."""
        assert self._content is not None
        if not self._size and int(self.head.headers.get("content-length", 0)) > LARGEST_REPLY:
            raise _too_large()
        self._waiting_since = self._loop.time()
        try:
            chunk = await self._content.readany()
        except TimeoutError:
            raise _timed_out(self._idle_timeout) from None
        except (*_BROKEN, RuntimeError):
            raise ModelError("the connection broke in mid-reply", "transient") from None
        self._waiting_since = None
        self._size += len(chunk)
        if self._size > LARGEST_REPLY:
            raise _too_large()
        return chunk

    async def read_rest(self, up_to: int = LARGEST_REPLY) -> bytes:
        chunks = []
        while self._size <= up_to and (chunk := await self.read()):
            chunks.append(chunk)
        return b"".join(chunks)

    async def drain(self) -> None:
        """The reply is whole. Wait a little for the end of the body, to keep the connection."""
        if not self._has_arrived():
            self._timer.cancel()
            self._idle_timeout = _DRAIN_SECONDS
            self._timer = self._loop.call_later(_DRAIN_SECONDS, self._watch)
            with suppress(ModelError):
                await self.read()

    def close(self) -> None:
        self._timer.cancel()
        if self._has_arrived():
            self.head.release()
        elif self._content is not None:
            self.head.close()

    def _has_arrived(self) -> bool:
        return self._content is not None and self._content.is_eof()

    def _watch(self) -> None:
        """One timer for the whole exchange. Only time spent waiting for the server counts."""
        waited = 0 if self._waiting_since is None else self._loop.time() - self._waiting_since
        if waited < self._idle_timeout:
            self._timer = self._loop.call_later(self._idle_timeout - waited, self._watch)
        else:
            # Bytes may have come while the loop was blocked: let the reader take them first.
            self._timer = self._loop.call_later(0, self._time_out, self._waiting_since)

    def _time_out(self, waiting_since: float | None) -> None:
        if self._waiting_since != waiting_since:
            self._watch()
        elif self._content is None:
            self._head_timeout.reschedule(self._loop.time())
        else:
            self._content.set_exception(TimeoutError())


def _too_large() -> ModelError:
    return ModelError(f"the reply is over the limit of {LARGEST_REPLY >> 20} MB: set max_tokens")


def _timed_out(seconds: float) -> ModelError:
    return ModelError(
        f"the server sent nothing for {seconds:g} s: if it is only slow, raise RABBET_IDLE_TIMEOUT",
        "transient",
    )


def _connection_error(error: Exception, endpoint: Endpoint, proxy: URL | None) -> ModelError:
    """aiohttp's own messages are not used, because they can hold the URL and the headers."""
    via = f" through the proxy at {proxy.origin()}" if proxy else ""
    setting = "the proxy variables" if via else endpoint.address_setting
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return ModelError(
            f"the server's certificate is not trusted ({error.certificate_error}): "
            "set SSL_CERT_FILE to its authority's certificate"
        )
    if isinstance(error, aiohttp.ClientSSLError):
        return ModelError(f"the TLS handshake failed{via}: check http or https in {setting}")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return ModelError(f"cannot connect{via}, which answered {error.status}: check {setting}")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        cause = (
            "no such host" if isinstance(error, aiohttp.ClientConnectorDNSError) else "no answer"
        )
        if isinstance(error, aiohttp.ClientConnectorError) and error.errno == errno.EMFILE:
            return ModelError(
                "too many open files: raise `ulimit -n`, or lower RABBET_MAX_IN_FLIGHT", "transient"
            )
        return ModelError(
            f"cannot connect{via} ({cause}): start the server, or check {setting}", "transient"
        )
    if isinstance(error, TimeoutError):
        return _timed_out(endpoint.idle_timeout)
    if isinstance(error, ValueError):
        return ModelError(f"the request cannot be sent: check the headers, the proxy and {setting}")
    return ModelError(f"the connection{via} broke before a reply came", "transient")
