"""Runs blocking functions on threads, so that they do not block the event loop.

The standard pool will not do: it runs only a few at once, and the process cannot exit while one
of its threads is stuck. These threads are daemons, started as needed and kept for a while.

The limit is on the calls that an event loop is waiting for, and not on threads. A call that hung
and was given up therefore holds up no other, and neither does a call that waits for a nested one.
"""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_MOST_CALLS = 256
_IDLE_SECONDS = 30

_Outcome = tuple[Any, BaseException | None]
_Job = tuple[Callable[[], Any], "asyncio.Future[_Outcome]"]

_is_nested = contextvars.ContextVar("rabbet_inside_blocking_call", default=False)


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._unfinished = 0

    def submit(self, job: _Job) -> None:
        with self._lock:
            if self._unfinished >= self._threads:
                threading.Thread(target=self._work, name="rabbet-tool", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                self._run(*self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return

    def _run(self, function: Callable[[], Any], future: "asyncio.Future[_Outcome]") -> None:
        outcome: _Outcome
        try:
            outcome = (None if future.cancelled() else function(), None)
        except BaseException as error:
            outcome = (None, error)
        with self._lock:  # Before the caller wakes, so that its next call reuses this thread.
            self._unfinished -= 1
        with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
            future.get_loop().call_soon_threadsafe(_settle, future, outcome)


def _settle(future: "asyncio.Future[_Outcome]", outcome: _Outcome) -> None:
    if not future.cancelled():
        future.set_result(outcome)


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)


class _Limit:
    def __init__(self) -> None:
        self.semaphore = asyncio.Semaphore(_MOST_CALLS)
        self.callers = 0


_limits: dict[asyncio.AbstractEventLoop, _Limit] = {}


@contextmanager
def _semaphore_of(loop: asyncio.AbstractEventLoop) -> Iterator[asyncio.Semaphore]:
    limit = _limits.get(loop) or _limits.setdefault(loop, _Limit())
    limit.callers += 1
    try:
        yield limit.semaphore
    finally:
        limit.callers -= 1
        if not limit.callers:  # The entry would keep a finished loop alive.
            del _limits[loop]


async def off_loop(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call `function` on a thread, with this task's context variables.

    If the caller is cancelled, a function that has started runs on and its result is dropped.
    """
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    context.run(_is_nested.set, True)
    with _semaphore_of(loop) as semaphore:
        async with nullcontext() if _is_nested.get() else semaphore:
            future: asyncio.Future[_Outcome] = loop.create_future()
            _pool.submit((partial(context.run, function, *args, **kwargs), future))
            result, error = await future
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]
