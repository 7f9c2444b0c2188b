"""The private event loop that a workflow's function runs on.

It has no sockets, threads or clock of its own, so it is idle exactly when every task awaits a
step or a timer. What it does depends only on the outcomes that it is given, and on their order.
"""

import asyncio
import contextvars
import itertools
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, NoReturn, Protocol

import msgspec

from rabbet.blocking import outside_event_loop

CLOSING_ROUNDS = 100

_NEEDS_IO = (
    *("run_in_executor", "call_soon_threadsafe", "getaddrinfo", "getnameinfo", "add_reader"),
    *("add_writer", "add_signal_handler", "create_connection", "create_unix_connection"),
    *("create_server", "create_unix_server", "create_datagram_endpoint", "subprocess_exec"),
    *("subprocess_shell", "connect_read_pipe", "connect_write_pipe", "sock_connect", "sock_recv"),
    *("sock_recv_into", "sock_sendall", "sock_accept", "start_tls", "sendfile"),
)

_never_ending: list[asyncio.Task[Any]] = []
"""Tasks that caught every cancellation. Collecting them would run their code at a random moment."""


class Owner(Protocol):
    """The walk, which turns timers into visits."""

    now: float

    def start_timer(self, handle: asyncio.TimerHandle, is_sleep: bool) -> None: ...

    def cancel_timer(self, handle: asyncio.TimerHandle) -> None: ...

    def refuse_io(self, what: str) -> NoReturn: ...


class _Numbered:
    """asyncio keeps tasks in sets. Hashed by address, they would come out in a different order."""

    number: int

    def __hash__(self) -> int:
        return self.number


class _Future(_Numbered, asyncio.Future[Any]):
    def __init__(self, loop: "StepLoop") -> None:
        self.number = next(loop.numbers)
        super().__init__(loop=loop)


class _Task(_Numbered, asyncio.Task[Any]):
    def __init__(self, work: Any, loop: "StepLoop", **options: Any) -> None:
        self.number = next(loop.numbers)
        super().__init__(work, loop=loop, **options)


class StepLoop(asyncio.AbstractEventLoop):
    def __init__(self, owner: Owner) -> None:
        self.numbers = itertools.count()
        self._owner = owner
        self._ready: deque[asyncio.Handle] = deque()
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._unordered: list[tuple[tuple[int, bytes], asyncio.Handle]] = []
        self._positions: tuple[object, dict[int, int]] = None, {}
        self._failed: list[asyncio.Task[Any]] = []
        self._is_draining = False

    def drain(self, should_stop: Callable[[], object] = lambda: False) -> None:
        """Run callbacks until every task waits, or until `should_stop`."""
        hooks = sys.get_asyncgen_hooks()
        with outside_event_loop():
            asyncio._set_running_loop(self)
            sys.set_asyncgen_hooks(firstiter=None, finalizer=self._close_generator)
            self._is_draining = True
            try:
                while self._ready and not should_stop():
                    if not (handle := self._ready.popleft()).cancelled():
                        handle._run()
                    self._order_tasks()
            finally:
                self._is_draining = False
                sys.set_asyncgen_hooks(*hooks)
                asyncio._set_running_loop(None)

    def cancel_tasks(self) -> None:
        """End every task now, so that no `finally` of the user's runs later, inside other work."""
        for _ in range(CLOSING_ROUNDS):
            if not (tasks := [task for task in self._tasks if not task.done()]):
                break
            for task in tasks:
                task.cancel()
            left = itertools.count(len(tasks) * CLOSING_ROUNDS, -1)
            self.drain(lambda left=left: not next(left))  # type: ignore[misc]
        else:
            _never_ending.extend(tasks)

    def unseen_errors(self) -> list[BaseException]:
        unseen = (task for task in self._failed if task._log_traceback)
        return [error for task in unseen if (error := task.exception())]

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if task._log_traceback:
            self._failed = [*(each for each in self._failed if each._log_traceback), task][-100:]

    def _order_tasks(self) -> None:
        self._ready.extend(handle for _, handle in sorted(self._unordered, key=lambda e: e[0]))
        self._unordered.clear()

    def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        if self._is_draining:
            self.create_task(generator.aclose())

    # What asyncio asks of a loop

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        is_sleep = getattr(callback, "__name__", "") == "_set_result_unless_cancelled"
        self._owner.start_timer(handle, is_sleep)
        return handle

    def fire(self, handle: asyncio.TimerHandle) -> None:
        self._ready.append(handle)

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        self._owner.cancel_timer(handle)

    def time(self) -> float:
        return self._owner.now

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        options.pop("eager_start", None)
        task = _Task(coro, self, **options)
        if (given := _given_to_as_completed()) is not None:
            if not self._unordered or given is not self._positions[0]:
                ordered = given if isinstance(given, list | tuple) else ()
                self._positions = given, {id(each): at for at, each in enumerate(ordered)}
            order = self._positions[1].get(id(coro), 0), _arguments_of(coro)
            self._unordered.append((order, self._ready.pop()))
        self._tasks[task] = None
        task.add_done_callback(self._forget, context=contextvars.Context())
        return task

    def refuse_io(self, what: str) -> NoReturn:
        self._owner.refuse_io(what)

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def get_debug(self) -> bool:
        return False

    def get_task_factory(self) -> None:
        return None

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """A task's error that nobody awaited is dropped, since each replay would log it again."""


def _refusing(name: str) -> Callable[..., NoReturn]:
    def refuse(self: StepLoop, *args: Any, **kwargs: Any) -> NoReturn:
        self.refuse_io("uses a thread" if name in _NEEDS_IO[:2] else "does I/O")

    return refuse


for _name in _NEEDS_IO:
    setattr(StepLoop, _name, _refusing(_name))


def _given_to_as_completed() -> object:
    """`as_completed` puts its coroutines in a set, and so starts them in a different order."""
    frame = sys._getframe(2).f_back
    while frame and frame.f_globals.get("__name__") == "asyncio.tasks":
        if frame.f_code.co_name == "as_completed":
            return frame.f_locals["fs"]
        frame = frame.f_back
    return None


def _arguments_of(work: Coroutine[Any, Any, Any]) -> bytes:
    """What tells a coroutine that has not begun from the others, alike in every process."""
    frame = getattr(work, "cr_frame", None)
    code = frame and frame.f_code
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars) if code else ()
    parts = [getattr(work, "__qualname__", "").encode()]
    for value in (frame.f_locals.get(name) for name in names if frame):
        try:
            parts.append(msgspec.json.encode(getattr(value, "signature", value), enc_hook=vars))
        except (TypeError, ValueError, RecursionError):
            parts.append(b"")
    return b"\0".join(parts)
