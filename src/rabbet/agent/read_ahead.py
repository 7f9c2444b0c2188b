"""Keeping a stream that nobody reads from holding up its conversation."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 0.5


async def reading_ahead(
    chunks: AsyncGenerator[T, None], is_awaited: Callable[[], bool]
) -> AsyncGenerator[T, None]:
    """Yield `chunks` as they are asked for, until the reader pauses while another turn waits.

    The turn then runs to its end without the reader, who finds the rest of it in a queue.
    """
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[tuple[T] | None] = asyncio.Queue()
    ahead: asyncio.Task[None] | None = None

    timer: asyncio.TimerHandle

    async def read_on() -> None:
        try:
            async for chunk in chunks:
                queue.put_nowait((chunk,))
        finally:
            queue.put_nowait(None)

    def on_pause() -> None:
        nonlocal ahead, timer
        if is_awaited():
            ahead = loop.create_task(read_on())
        else:
            timer = loop.call_later(PATIENCE_SECONDS, on_pause)

    async with aclosing(chunks):
        try:
            async for chunk in chunks:
                timer = loop.call_later(PATIENCE_SECONDS, on_pause)
                try:
                    yield chunk
                finally:
                    timer.cancel()
                if ahead:
                    while item := await queue.get():
                        yield item[0]
                    await ahead
                    return
        finally:
            if ahead:
                ahead.cancel()
                await asyncio.gather(ahead, return_exceptions=True)
