"""Waiting for a coroutine from code that is not async."""

import asyncio
import contextvars
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run it to its end, on a thread of its own if this one has an event loop, as in a notebook."""
    if asyncio._get_running_loop() is None:
        return asyncio.run(work)

    task: Future[asyncio.Task[T]] = Future()

    async def main() -> None:
        task.set_result(asyncio.create_task(work))
        await asyncio.wait([task.result()])

    ended = threading.Event()

    def serve() -> None:
        try:
            asyncio.run(main())
        finally:
            ended.set()

    threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True).start()
    try:
        ended.wait()
    except KeyboardInterrupt:
        with suppress(RuntimeError):  # The loop has just closed.
            task.result().get_loop().call_soon_threadsafe(task.result().cancel)
        ended.wait()
        raise
    return task.result().result()
