"""A model behind an HTTP endpoint. It makes one attempt at a request, and others retry it."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, closing, contextmanager

from rabbet.models.adapting import Adapter, Draft
from rabbet.models.codec import decode, encode
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError, explained, one_line
from rabbet.models.model import Delta, ModelError, Request, Reset, Settings, Text, Usage
from rabbet.models.pace import USUAL_REPLY, tokens_in
from rabbet.models.pieces import Piece, Pieces
from rabbet.models.pool import Pool, current_pool
from rabbet.models.sse import EventParser
from rabbet.models.transport import Body, post
from rabbet.models.wires import Reader
from rabbet.models.wires.reader import MALFORMED

MOST_CONTINUATIONS = 32

_PADDING = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, and the blanks that keep a connection alive.


class RemoteModel:
    def __init__(self, endpoint: Endpoint, name: str, own: Settings | None = None) -> None:
        self.name = f"{endpoint.provider.name}/{name}"
        self._short_name = name
        self._endpoint = endpoint
        self._adapter = Adapter(endpoint, name, own)

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        pool = await current_pool()
        reader: Reader | None = None
        trusts_status = True
        try:
            with _writing():
                draft = self._adapter.draft(request)
            async with pool.place(self._endpoint, self._short_name) as place:
                while True:
                    reader, has_spoken = None, False
                    try:
                        async with place.turn(self._tokens(draft)) as ticket:
                            with _writing():
                                draft = draft.renewed()
                            reader = draft.reader()
                            exchange = self._exchange(pool, draft, reader, trusts_status)
                            async with aclosing(exchange) as pieces:
                                async for piece in pieces:
                                    has_spoken = True
                                    yield piece
                            if ticket.tokens and (usage := reader.lost()):
                                ticket.tokens = usage.tokens.total
                        break
                    except ServerError as refusal:
                        if (following := draft.after(refusal)) is None:
                            raise draft.failed(refusal) from None
                        draft, reason = following, f"{self.name}: {one_line(refusal)}"
                        trusts_status = trusts_status and not refusal.is_in_reply
                    if has_spoken or _lost(reader):  # The refusal came inside a 200.
                        yield Reset(reason, _lost(reader))
            reply = draft.succeeded(reader.reply())
        except ModelError as error:
            raise explained(error, self.name, self._endpoint, _lost(reader)) from None
        except MALFORMED as error:
            garbled = ModelError(f"the reply is not in this API's format ({error})", "transient")
            raise explained(garbled, self.name, self._endpoint, _lost(reader)) from None
        for piece in reader.partial.rest_of(reply.message) if reader.partial else ():
            yield piece
        yield reply

    def _tokens(self, draft: Draft) -> int:
        """The tokens to set aside for a request, if the user has stated a limit on them."""
        if not self._endpoint.tokens_per_minute:
            return 0
        with _writing():
            prompt = tokens_in(encode(draft.body()))
        return prompt + (draft.request.settings.max_tokens or USUAL_REPLY)

    async def _exchange(
        self, pool: Pool, draft: Draft, reader: Reader, trusts_status: bool
    ) -> AsyncGenerator[Piece, None]:
        """Send the draft and read its reply, asking for the rest for as long as that is paused.

        If this server refuses by its status, a 200 already shows that the lessons are right, so
        queued requests can use them before the whole reply has come.
        """
        endpoint = self._endpoint
        for _ in range(MOST_CONTINUATIONS):
            with _writing():
                payload = encode(reader.continued(draft.body()))
            headers = draft.wire.headers(await endpoint.headers())
            with closing(await post(pool, endpoint, draft.url, headers, payload)) as body:
                if trusts_status:
                    draft.accepted()
                incoming = _Incoming(body, reader)
                while (pieces := await incoming.pieces()) is not None:
                    for piece in pieces:
                        yield piece
            if not reader.goes_on():
                return
        raise ModelError(f"the reply was still paused after {MOST_CONTINUATIONS} parts")


def _lost(reader: Reader | None) -> Usage | None:
    return reader.lost() if reader else None


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise ModelError(
            f"the request cannot be written ({error}): check its settings, tools, history and media"
        ) from None


class _Incoming:
    """Passes a body to a reader as it arrives, whether it is a stream of events or one document."""

    __slots__ = ("_body", "_is_over", "_parser", "_reader")

    def __init__(self, body: Body, reader: Reader) -> None:
        self._body = body
        self._reader = reader
        self._parser: EventParser | None = None
        self._is_over = False

    async def pieces(self) -> Iterable[Piece] | None:
        """The pieces of the reply in what arrives next, or None at the end."""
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
            text = self._reader.whole(decode(chunk + await self._body.read_rest(), exact=True))
            return (self._reader.partial or Pieces()).take(text)
        self._is_over = not chunk
        return self._read(self._parser.feed(chunk) if chunk else self._parser.close())

    def _read(self, events: list[bytes]) -> Iterator[Piece]:
        reader, partial = self._reader, self._reader.partial
        for data in events:
            text = reader.event(data)
            if partial:
                yield from partial.take(text)
            elif text:
                yield Text(text)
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
