"""Set-up shared by the commands that run agents: the events file, and signal handlers."""

import asyncio
import json
import os
import signal
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from rabbet.events import Event, observers

T = TypeVar("T")


@contextmanager
def events_to(path: Path | None) -> Iterator[None]:
    if path is None:
        yield
        return
    with path.open("w", encoding="utf-8", buffering=1) as file:

        def write(event: Event) -> None:
            file.write(json.dumps(event.to_dict()) + "\n")

        unsubscribe = observers.subscribe(write)
        try:
            yield
        finally:
            unsubscribe()


def until_interrupted(work: Coroutine[Any, Any, T]) -> T:
    """Run `work`. SIGTERM and SIGHUP cancel it and raise `KeyboardInterrupt`, as Ctrl-C does."""

    async def main() -> T:
        task = asyncio.current_task()
        assert task is not None
        numbers = (signal.SIGTERM, signal.SIGHUP)
        # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
        on_signals([n for n in numbers if signal.getsignal(n) is not signal.SIG_IGN], task.cancel)
        return await work

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def on_signals(numbers: Iterable[signal.Signals], callback: Callable[[], object]) -> None:
    """Call `callback` on the running loop when this process, but no forked child, gets a signal.

    A child inherits asyncio's handlers, which write to a socket that it shares with its parent.
    The SIGTERM with which `multiprocessing` ends a child would then stop the whole command.
    """
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, callback)
        _handled.add(number)


_handled: set[signal.Signals] = set()
_forking_thread = threading.local()


def _before_fork() -> None:
    """Block the signals, since one can reach the child before it has reset its handlers."""
    numbers = {*_handled, signal.SIGINT} if _handled else set()
    _forking_thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)


def _restore_mask() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking_thread.mask)


def _after_fork_in_child() -> None:
    if _handled:
        signal.set_wakeup_fd(-1)
        for number in _handled - {signal.SIGINT}:
            signal.signal(number, signal.SIG_DFL)
        if callable(signal.getsignal(signal.SIGINT)):  # `asyncio.run` sets a handler of its own.
            signal.signal(signal.SIGINT, signal.default_int_handler)
        _handled.clear()
    _restore_mask()


os.register_at_fork(
    before=_before_fork, after_in_parent=_restore_mask, after_in_child=_after_fork_in_child
)
