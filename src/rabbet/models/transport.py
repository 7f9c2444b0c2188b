"""Sends one HTTP request and reads the reply, with an idle timeout and a size limit.

Every failure is raised as a `ModelError`.

It uses aiohttp's connector, writer and parser without a `ClientSession`, which would build the
same request anew each time and start a task to send it: a quarter of a model call's CPU.
"""

from __future__ import annotations

import asyncio
import errno
from contextlib import suppress

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter

from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError
from rabbet.models.model import ModelError
from rabbet.models.pool import Pool, Route

LARGEST_REPLY = 32 * 2**20
LARGEST_ERROR = 2**18
_DRAIN_SECONDS = 0.25
_MOST_RESENDS = 2
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError)


async def post(
    pool: Pool, endpoint: Endpoint, url: str, headers: dict[str, str], payload: bytes
) -> Body:
    """The body of a successful reply, which the caller must close."""
    route = None
    try:
        route = pool.route(endpoint, url, *headers.items())
        body = await _respond(pool, route, payload, endpoint.idle_timeout)
    except (*_BROKEN, ValueError) as error:
        raise _connection_error(error, endpoint, route) from None
    if body.head.code < 300:
        return body
    try:
        said = await body.read_rest(up_to=LARGEST_ERROR)
    except ModelError:
        said = b""  # The status says enough.
    finally:
        body.close()
    raise ServerError.of_reply(said, body.head.code, body.head.headers)


async def _respond(pool: Pool, route: Route, payload: bytes, idle_timeout: float) -> Body:
    """Servers close idle connections unannounced. That is no failure, so send again at once."""
    resends = _MOST_RESENDS
    while True:
        try:
            connection = await pool.connect(route)
        except TimeoutError:
            raise aiohttp.ConnectionTimeoutError from None
        body = Body(connection, idle_timeout)
        try:
            await body.request(route, payload)
        except BaseException as error:
            was_reused = connection.protocol in pool.served
            body.close()
            if not (resends and was_reused and isinstance(error, aiohttp.ClientConnectionError)):
                raise
            resends -= 1
        else:
            pool.served.add(connection.protocol)
            return body


class Body:
    head: RawResponseMessage

    def __init__(self, connection: Connection, idle_timeout: float) -> None:
        assert connection.protocol is not None
        self._connection = connection
        self._protocol = connection.protocol
        self._content: aiohttp.StreamReader | None = None
        self._idle_timeout = idle_timeout
        self._loop = asyncio.get_running_loop()
        self._size = 0
        self._timer = self._loop.call_later(idle_timeout, self._watch)
        self._waiting_since: float | None = None

    @property
    def content_type(self) -> str:
        return self.head.headers.get("content-type", "")

    async def request(self, route: Route, payload: bytes) -> None:
        """Send the request, and wait for the head of its reply."""
        self._protocol.set_response_params(read_until_eof=True)
        headers, writer = route.request.headers, StreamWriter(self._protocol, self._loop)
        headers["Content-Length"] = str(len(payload))
        await writer.write_headers(route.line, headers)
        await writer.write(payload, drain=False)  # A server may refuse it before reading it all.
        self._waiting_since = self._loop.time()
        while self._content is None:
            self.head, content = await self._protocol.read()
            if self.head.code >= 200:  # Those below only say that a reply is coming.
                self._content = content
        self._waiting_since = None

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
            self._connection.release()
        else:
            self._connection.close()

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
        if self._waiting_since == waiting_since:
            (self._content or self._protocol).set_exception(TimeoutError())
        else:
            self._watch()


def _too_large() -> ModelError:
    return ModelError(f"the reply is over the limit of {LARGEST_REPLY >> 20} MB: set max_tokens")


def _timed_out(seconds: float) -> ModelError:
    return ModelError(
        f"the server sent nothing for {seconds:g} s: if it is only slow, raise RABBET_IDLE_TIMEOUT",
        "transient",
    )


def _connection_error(error: Exception, endpoint: Endpoint, route: Route | None) -> ModelError:
    """aiohttp's own messages are not used, because they can hold the URL and the headers."""
    proxy = route.request.proxy if route else None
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
