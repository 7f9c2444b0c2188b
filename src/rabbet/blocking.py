"""Waiting for a coroutine from code that is not async.

The main thread's calls share one event loop, so that async clients and MCP connections last between
them. Under gevent, one of the greenlets that wait runs it, and hands it on when its own call ends.
Any other thread's call has a loop of its own. So async tools and observers always run on the thread
that made the call, which thread-local data and SQLite connections depend on.
"""

import asyncio
import atexit
import contextvars
import os
import signal
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_ROUNDS_TO_CATCH_UP = 5

_holds_up_shared_loop = contextvars.ContextVar("rabbet_holds_up_shared_loop", default=False)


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
    """Run it to its end, even if this thread has an event loop already, as in a notebook."""
    try:
        refuse_in_workflow("waits for a `_sync` function")
    except BaseException:
        work.close()
        raise
    if not _holds_up_shared_loop.get() and (call := _shared.perform(work)):
        return call.result()
    context = contextvars.copy_context()
    context.run(_holds_up_shared_loop.set, True)
    with outside_event_loop(), asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(work, context=context)


def is_on_shared_loop() -> bool:
    return asyncio.get_running_loop() is _shared.loop


class _Call(Generic[T]):
    def __init__(self, work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> None:
        self.work = work
        self.loop = loop
        self.context = contextvars.copy_context()
        self.thread = threading.get_ident()
        """Under gevent, this tells greenlets apart."""
        self.woken = threading.Event()
        self.task: asyncio.Task[T] | None = None
        self.is_over = False
        self.is_interrupted = False

    async def main(self) -> T:
        # The loop stood still between calls. Let it notice the connections that closed meanwhile.
        for _ in range(_ROUNDS_TO_CATCH_UP):
            await asyncio.sleep(0)
        return await self.work

    def cancel(self) -> None:
        self.loop.call_soon_threadsafe(lambda: self.task and self.task.cancel())

    def result(self) -> T:
        assert self.task
        if self.is_interrupted and self.task.cancelled():
            raise KeyboardInterrupt
        return self.task.result()


class _SharedLoop:
    def __init__(self, native_thread: int | None) -> None:
        self._native_thread = native_thread
        self.loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._calls: list[_Call[Any]] = []
        self._driver: _Call[Any] | None = None
        """The call whose thread is running the loop."""
        self._is_closed = False

    def perform(self, work: Coroutine[Any, Any, T]) -> _Call[T] | None:
        """The ended call, or None if this loop cannot start it."""
        if threading.get_native_id() != self._native_thread:
            return None
        with self._lock:
            if self._is_closed or (self._driver and self._driver.thread == threading.get_ident()):
                return None
            self.loop = self.loop or asyncio.new_event_loop()
            call = _Call(work, self.loop)
        with _cancelling_on_ctrl_c(call):
            call.loop.call_soon_threadsafe(self._start, call)
            try:
                self._wait(call)
            except BaseException:
                call.cancel()
                self._wait(call)
                if call.task and not call.task.cancelled():
                    call.task.exception()  # Or the loop would log it as overlooked.
                raise
        return call

    def _start(self, call: _Call[Any]) -> None:
        def end(_: object) -> None:
            call.work.close()  # It has not begun if it was cancelled at once.
            call.is_over = True
            call.woken.set()
            if self._driver is call:
                call.loop.stop()

        call.task = call.loop.create_task(call.main(), context=call.context)
        call.task.add_done_callback(end)

    def _wait(self, call: _Call[Any]) -> None:
        try:
            self._calls.append(call)
            while True:
                with self._lock:
                    call.woken.clear()
                    if call.is_over:
                        return
                    driver = self._driver = self._driver or call
                if driver is call:
                    self._drive(call.loop)
                else:
                    call.woken.wait()
        finally:
            with self._lock:
                self._calls.remove(call)
                if self._driver is call:
                    self._driver = None
                if self._calls and not self._driver:
                    self._calls[0].woken.set()

    def _drive(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            with outside_event_loop():
                loop.run_forever()
        except SystemExit:
            # In another greenlet no signal raised it. A task did, perhaps of another call,
            # and whatever awaits that task gets it too.
            if threading.current_thread() is threading.main_thread():
                raise

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if not self.loop or self._calls:  # A daemon thread is still at work.
                return
        with outside_event_loop():
            self.loop.run_until_complete(_wind_up())
        self.loop.close()


async def _wind_up() -> None:
    """As `asyncio.run` ends, but without its extra thread, which cannot be started at exit."""
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await asyncio.get_running_loop().shutdown_asyncgens()


@contextmanager
def _cancelling_on_ctrl_c(call: _Call[Any]) -> Iterator[None]:
    """Python's own handler would raise in whichever task is running, even another call's."""

    def interrupt(*_: object) -> None:
        if call.is_interrupted or call.is_over:
            raise KeyboardInterrupt
        call.is_interrupted = True
        call.cancel()

    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if is_main and signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _start_afresh() -> None:
    global _shared
    if _shared.loop:
        abandon((_shared, asyncio.all_tasks(_shared.loop)))
    _shared = _SharedLoop(threading.get_native_id())


_shared = _SharedLoop(threading.main_thread().native_id)
os.register_at_fork(after_in_child=_start_afresh)
atexit.register(lambda: _shared.close())
