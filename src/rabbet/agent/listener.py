"""Bringing what happens inside a tool call, such as its progress, to the reader of a stream."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import suppress
from typing import Any

from rabbet.agent.result import DelegateChunk, Progress
from rabbet.durable.live import ProgressChunk
from rabbet.models import Reset, Text


class Listener:
    """It belongs to the event loop of the stream. A sync tool reports from another thread."""

    def __init__(self, *, wants_progress: bool, wants_delegates: bool) -> None:
        self._wants_progress = wants_progress
        self._wants_delegates = wants_delegates
        self._queue: asyncio.Queue[Progress | None] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()

    def progress(self, chunk: ProgressChunk) -> None:
        if self._wants_progress:
            self._send(chunk)

    def delegate(self, agent: str, turn: str, chunk: object) -> None:
        if self._wants_delegates and isinstance(chunk, Text | Reset):
            self._send(DelegateChunk(agent, turn, chunk))

    def _send(self, chunk: Progress | None) -> None:
        with suppress(RuntimeError):  # The tool's thread has outlived the loop.
            self._loop.call_soon_threadsafe(self._queue.put_nowait, chunk)

    async def during(self, work: Coroutine[Any, Any, None]) -> AsyncGenerator[Progress, None]:
        """Do `work`, and meanwhile yield what it sends."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._send(None))
        try:
            while chunk := await self._queue.get():
                yield chunk
        except BaseException:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            raise
        task.result()
