"""Waiting for a coroutine from code that is not async."""

import asyncio
import contextvars
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")


@contextmanager
def outside_event_loop() -> Iterator[None]:
    """Hide the running loop and its task, so that the block can run another loop on this thread."""
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


def refuse_in_workflow(what: str) -> None:
    """Fail the workflow whose own code is calling, if one is. Only its event loop has this hook."""
    if refuse := getattr(asyncio._get_running_loop(), "refuse_io", None):
        refuse(what)


def abandon(inherited: object) -> None:
    """Keep a forked child from ever finalising this, which would shut its parent's connections."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run it to its end, on a thread of its own if this one has an event loop, as in a notebook."""
    if asyncio._get_running_loop() is None:
        return asyncio.run(work)
    try:
        refuse_in_workflow("waits for a `_sync` function")
    except BaseException:
        work.close()
        raise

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
