"""A model behind an HTTP endpoint. It makes one attempt at a request, and others retry it."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import closing

from rabbet.models.codec import decode, encode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError, explained
from rabbet.models.model import Delta, ModelError, Request, Text
from rabbet.models.pool import Pool, current_pool
from rabbet.models.sse import EventParser
from rabbet.models.transport import Body, post
from rabbet.models.wires import Reader, wire_for

MOST_CONTINUATIONS = 32

_PADDING = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, and the blanks that keep a connection alive.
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
                    with closing(await self._send(pool, request, reader)) as body:
                        incoming = _Incoming(body, reader)
                        while (texts := await incoming.texts()) is not None:
                            for text in texts:
                                yield Text(text)
                    if not reader.goes_on():
                        break
                else:
                    raise ModelError(f"the reply was still paused after {MOST_CONTINUATIONS} parts")
            reply = reader.reply()
        except ModelError as error:
            if isinstance(error, ServerError) and self._wire.learn(error):  # It came inside a 200.
                error.trouble, error.retry_after = "transient", 0
            raise explained(error, self.name, self._endpoint, reader.lost()) from None
        except _MALFORMED as error:
            garbled = ModelError(f"the reply is not in this API's format ({error})", "transient")
            raise explained(garbled, self.name, self._endpoint, reader.lost()) from None
        yield reply

    async def _send(self, pool: Pool, request: Request, reader: Reader) -> Body:
        """Send the request. If the wire can adapt it to a refusal, send the adapted one."""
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
        except _MALFORMED as error:
            raise ModelError(
                f"the request cannot be written ({error}): check its settings, history and media"
            ) from None


class _Incoming:
    """Passes a body to a reader as it arrives, whether it is a stream of events or one document."""

    __slots__ = ("_body", "_is_over", "_parser", "_reader")

    def __init__(self, body: Body, reader: Reader) -> None:
        self._body = body
        self._reader = reader
        self._parser: EventParser | None = None
        self._is_over = False

    async def texts(self) -> Iterable[str] | None:
        """The pieces of text in what arrives next, or None at the end."""
        if self._is_over:
            return None
        if self._reader.is_done:
            await self._body.drain()
            return None
        if self._parser:
            chunk = await self._next_chunk()
        elif self._is_event_stream(chunk := await self._first_chunk()):
            self._parser = EventParser()
        else:
            self._is_over = True
            return filter(None, [self._reader.whole(decode(chunk + await self._body.read_rest()))])
        self._is_over = not chunk
        return self._read(self._parser.feed(chunk) if chunk else self._parser.close())

    def _read(self, events: list[bytes]) -> Iterator[str]:
        reader = self._reader
        for data in events:
            if text := reader.event(data):
                yield text
            if reader.is_done:
                return

    async def _first_chunk(self) -> bytes:
        while chunk := await self._body.read():
            if chunk := chunk.lstrip(_PADDING):
                return chunk
        raise ModelError("the reply is empty", "transient")

    async def _next_chunk(self) -> bytes:
        try:
            return await self._body.read()
        except ModelError as error:
            if not self._reader.ending or error.trouble != "transient":
                raise
            return b""  # The model had finished, so at most the usage is lost.

    def _is_event_stream(self, first: bytes) -> bool:
        """Decide by the content type, unless the first byte shows that it is wrong."""
        if first[:1] in b"{[":
            return False
        if "event-stream" in self._body.content_type or first[:1] in b"de:":
            return True
        raise ModelError(
            f"the reply is {self._body.content_type or 'untyped'}, and neither JSON nor an event "
            "stream: check the base URL",
            "transient",
        )
