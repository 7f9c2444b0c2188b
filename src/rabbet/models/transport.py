"""One HTTP exchange with a provider, bounded in silence and in size. Faults are `ModelError`s."""

from __future__ import annotations

import asyncio
import errno
import io
from contextlib import suppress

import aiohttp

from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError
from rabbet.models.model import ModelError
from rabbet.models.pool import Pool, Route, was_reused

LARGEST_REPLY = 32 * 2**20
LARGEST_ERROR = 2**18
_LINGER = 0.25
_MOST_RESENDS = 2
_LARGEST_INLINE_BODY = 2**20  # aiohttp wants more than this as a file.


async def post(
    pool: Pool, endpoint: Endpoint, url: str, headers: dict[str, str], payload: bytes
) -> Body:
    """The body of a successful reply, which the caller must close."""
    route = None
    try:
        route = pool.route(url, endpoint.provider.name == "local")
        async with asyncio.timeout(endpoint.idle_timeout):
            response = await _respond(pool, route, headers, payload)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise _unreached(error, endpoint, route) from None
    body = Body(response, endpoint.idle_timeout)
    if response.status < 300:
        return body
    try:
        said = await body.read_rest(up_to=LARGEST_ERROR)
    except ModelError:
        said = b""  # The status says enough.
    finally:
        body.close()
    raise ServerError.of_reply(said, response.status, response.headers)


async def _respond(
    pool: Pool, route: Route, headers: dict[str, str], payload: bytes
) -> aiohttp.ClientResponse:
    """Servers close idle connections unannounced. That is no failure, so send again at once."""
    resends = _MOST_RESENDS
    while True:
        try:
            return await pool.session.post(
                route.url,
                data=payload if len(payload) < _LARGEST_INLINE_BODY else io.BytesIO(payload),
                headers=headers,
                proxy=route.proxy,
                ssl=route.tls,
                allow_redirects=False,
            )
        except aiohttp.ClientConnectionError:
            if not (resends and was_reused.get()):
                raise
            resends -= 1


class Body:
    __slots__ = ("_loop", "_patience", "_response", "_size", "_timer", "_waiting_since")

    def __init__(self, response: aiohttp.ClientResponse, patience: float) -> None:
        self._response = response
        self._patience = patience
        self._loop = asyncio.get_running_loop()
        self._size = 0
        self._timer: asyncio.TimerHandle | None = None
        self._waiting_since: float | None = None

    @property
    def content_type(self) -> str:
        return self._response.headers.get("content-type", "")

    async def read(self) -> bytes:
        """What has arrived, or nothing at the end."""
        content = self._response.content
        if self._timer is None and not content.is_eof():
            if (self._response.content_length or 0) > LARGEST_REPLY:
                raise _too_large()
            self._timer = self._loop.call_later(self._patience, self._watch)
        self._waiting_since = self._loop.time()
        try:
            chunk = await content.readany()
        except TimeoutError:
            raise _silent(self._patience) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, RuntimeError):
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
        if not self._response.content.is_eof():
            self._patience = _LINGER
            self._stop_watching()
            with suppress(ModelError):
                await self.read()

    def close(self) -> None:
        self._stop_watching()
        self._response.release()  # This closes the connection unless the body was read to its end.

    def _stop_watching(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _watch(self) -> None:
        """One timer for the whole body. Only time spent waiting for the server counts."""
        waited = 0 if self._waiting_since is None else self._loop.time() - self._waiting_since
        if waited < self._patience:
            self._timer = self._loop.call_later(self._patience - waited, self._watch)
        else:
            # Bytes may have come while the loop was blocked: let the reader take them first.
            self._timer = self._loop.call_later(0, self._give_up, self._waiting_since)

    def _give_up(self, waiting_since: float | None) -> None:
        if self._waiting_since == waiting_since:
            self._response.content.set_exception(TimeoutError())
        else:
            self._watch()


def _too_large() -> ModelError:
    return ModelError(f"the reply is over the limit of {LARGEST_REPLY >> 20} MB: set max_tokens")


def _silent(seconds: float) -> ModelError:
    return ModelError(
        f"the server sent nothing for {seconds:g} s: if it is only slow, raise RABBET_IDLE_TIMEOUT",
        "transient",
    )


def _unreached(error: Exception, endpoint: Endpoint, route: Route | None) -> ModelError:
    """Worded here, because aiohttp's own messages can hold the URL and the headers."""
    via = f" through the proxy at {route.proxy.origin()}" if route and route.proxy else ""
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
        return _silent(endpoint.idle_timeout)
    if isinstance(error, ValueError):
        return ModelError(f"the request cannot be sent: check the headers, the proxy and {setting}")
    return ModelError(f"the connection{via} broke before a reply came", "transient")
