"""A model behind an HTTP endpoint: one attempt at a request, in whichever wire it speaks."""

from collections.abc import AsyncGenerator
from contextlib import suppress

from rabbet.models.codec import decode, encode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError, explained
from rabbet.models.model import Delta, ModelError, Request, Text
from rabbet.models.pool import Pool, current_pool
from rabbet.models.sse import EventParser
from rabbet.models.transport import Body, post
from rabbet.models.wires import Reader, wire_for

MOST_CONTINUATIONS = 32
LINGER = 0.25
"""Seconds to wait for the end of a body whose reply is whole."""

_LEAD = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, and the blanks that keep a connection alive.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class RemoteModel:
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        self.name = f"{endpoint.provider.name}/{name}"
        self._endpoint = endpoint
        self._wire = wire_for(endpoint, name)
        self._url = endpoint.url(self._wire.path)

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        pool, reader = await current_pool(), self._wire.reader(request)
        try:
            async with pool.slots(self._endpoint):
                for _ in range(MOST_CONTINUATIONS):
                    body = await self._send(pool, request, reader)
                    try:
                        chunk = await _first_chunk(body)
                        if not _is_event_stream(body, chunk):
                            if text := reader.whole(decode(chunk + await body.read_rest())):
                                yield Text(text)
                        else:
                            parser, on_event = EventParser(), reader.event
                            while not reader.is_done:
                                for data in parser.feed(chunk) if chunk else parser.close():
                                    if text := on_event(data):
                                        yield Text(text)
                                    if reader.is_done:
                                        break
                                if not chunk:
                                    break
                                chunk = await _next_chunk(body, reader)
                    finally:
                        body.close()
                    if not reader.goes_on():
                        break
                else:
                    raise ModelError(f"the reply was still paused after {MOST_CONTINUATIONS} parts")
            reply = reader.reply()
        except ModelError as error:
            raise explained(error, self.name, self._endpoint, reader.lost()) from None
        except _MALFORMED as error:
            garbled = ModelError(f"the reply is not in this API's format ({error})", "transient")
            raise explained(garbled, self.name, self._endpoint, reader.lost()) from None
        yield reply

    async def _send(self, pool: Pool, request: Request, reader: Reader) -> Body:
        """Send the request, and again whenever a refusal teaches the wire to put it otherwise."""
        wire, endpoint = self._wire, self._endpoint
        payload = self._payload(request, reader)
        while True:
            headers = wire.headers(await endpoint.headers())
            try:
                return await post(pool, endpoint, self._url, headers, payload)
            except ServerError as refusal:
                wire.learn(refusal)
                refused, payload = payload, self._payload(request, reader)
                if payload == refused:
                    raise

    def _payload(self, request: Request, reader: Reader) -> bytes:
        try:
            return encode(reader.continued(self._wire.body(request)))
        except (TypeError, RecursionError) as error:
            raise ModelError(f"the request cannot be written as JSON: {error}") from None


async def _first_chunk(body: Body) -> bytes:
    while chunk := await body.read():
        if chunk := chunk.lstrip(_LEAD):
            return chunk
    raise ModelError("the reply is empty", "transient")


def _is_event_stream(body: Body, first: bytes) -> bool:
    """By the content type, unless the first byte shows that the label is wrong."""
    if first[:1] in b"{[":
        return False
    if "event-stream" in body.content_type or first[:1] in b"de:":
        return True
    raise ModelError(
        f"the reply is {body.content_type or 'untyped'}, and neither JSON nor an event stream: "
        "check the base URL",
        "transient",
    )


async def _next_chunk(body: Body, reader: Reader) -> bytes:
    if not reader.is_done:
        try:
            return await body.read()
        except ModelError as error:
            if not reader.ending or error.trouble != "transient":
                raise
            return b""  # The model had finished, so at most the usage is lost.
    body.expect_end(LINGER)
    with suppress(ModelError):
        await body.read()
    return b""
