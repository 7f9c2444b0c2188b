"""A response of server-sent events, whose reader may be slow, silent or gone."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing, suppress
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rabbet.server.bodies import HEADERS, to_json

DONE = "data: [DONE]\n\n"
PING_SECONDS = 15
"""Proxies close a connection that is quiet for long, as during a slow tool."""
STALL_SECONDS = 30
"""A reader that takes nothing for this long is dropped. The run goes on."""
_PIECE_BYTES = 2**16


def as_events(items: Iterable[Any]) -> str:
    return "".join(f"data: {to_json(item)}\n\n" for item in items)


class EventStream(Response):
    """It asks `texts` for more only when the reader has taken the last, so nothing piles up."""

    media_type = "text/event-stream"

    def __init__(
        self, texts: AsyncGenerator[str, None], headers: Mapping[str, str] | None = None
    ) -> None:
        self.status_code = 200
        self.background = None
        self.init_headers({**HEADERS, "X-Accel-Buffering": "no", **(headers or {})})
        self._texts = texts
        self._is_writing = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        writing, leaving = tasks = [
            asyncio.create_task(self._write_all(send)),
            asyncio.create_task(_until_gone(receive)),
        ]
        try:
            with suppress(OSError):  # A `TimeoutError` is one too.
                while not (writing.done() or leaving.done()):
                    done, _ = await asyncio.wait(
                        tasks, timeout=PING_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                    if not (done or self._is_writing):
                        await _write(send, b": ping\n\n")
                if writing.done():
                    writing.result()
                    await _write(send, b"")
        finally:
            for task in tasks:
                task.cancel()

    async def _write_all(self, send: Send) -> None:
        async with aclosing(self._texts) as texts:
            async for text in texts:
                data, self._is_writing = text.encode(), True
                for start in range(0, len(data), _PIECE_BYTES):
                    await _write(send, data[start : start + _PIECE_BYTES])
                self._is_writing = False


async def _write(send: Send, data: bytes) -> None:
    """No bytes end the response."""
    async with asyncio.timeout(STALL_SECONDS):
        await send({"type": "http.response.body", "body": data, "more_body": bool(data)})


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
