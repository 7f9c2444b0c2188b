"""Pauses all of the process's database work for a fork, or for Ctrl-Z.

A connection that crosses a fork corrupts SQLite's locks and PostgreSQL's socket. A process that
is suspended inside a transaction keeps every other process from writing.
"""

from __future__ import annotations

import os
import signal
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

LONGEST_SUSPEND_DELAY = 5
"""Seconds that Ctrl-Z waits for other threads' transactions, which may be stuck themselves."""


class Pausable(Protocol):
    busy: threading.RLock
    """Held while its connection is in use."""

    def disconnect(self) -> None: ...

    def reset(self) -> None:
        """Forget the threads, locks and queued work of the parent process."""


class _ThreadState(threading.local):
    transactions = 0
    suspend_wanted = False
    held_for_fork: ExitStack


_channels: weakref.WeakSet[Pausable] = weakref.WeakSet()
_pausing = threading.RLock()
"""Lets one thread at a time pause the channels, and keeps new ones from starting meanwhile."""
_this_thread = _ThreadState()


def register(channel: Pausable) -> None:
    with _pausing:
        _channels.add(channel)


def handle_ctrl_z() -> None:
    """Suspend only between transactions, unless the program handles or ignores SIGTSTP itself."""
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTSTP) is signal.SIG_DFL:
        signal.signal(signal.SIGTSTP, _on_ctrl_z)


@contextmanager
def delaying_ctrl_z() -> Iterator[None]:
    """The handler runs on the main thread, so it cannot wait for that thread's own transaction."""
    _this_thread.transactions += 1
    try:
        yield
    finally:
        _this_thread.transactions -= 1
        if _this_thread.suspend_wanted:
            _on_ctrl_z()


def _on_ctrl_z(*_: object) -> None:
    _this_thread.suspend_wanted = _this_thread.transactions > 0
    if _this_thread.suspend_wanted:
        return
    deadline = time.monotonic() + LONGEST_SUSPEND_DELAY
    with ExitStack() as held:

        def hold(lock: threading.RLock) -> bool:
            if is_held := lock.acquire(timeout=max(0, deadline - time.monotonic())):
                held.callback(lock.release)
            return is_held

        # An impatient second Ctrl-Z must not suspend the process again after `fg`.
        handler = signal.signal(signal.SIGTSTP, lambda *_: None)
        held.callback(signal.signal, signal.SIGTSTP, handler)
        if hold(_pausing):
            for channel in list(_channels):
                hold(channel.busy)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)  # This returns when the process is continued.


def _before_fork() -> None:
    held = _this_thread.held_for_fork = ExitStack()
    held.enter_context(_pausing)
    for channel in list(_channels):
        held.enter_context(channel.busy)
        channel.disconnect()


def _after_fork_in_parent() -> None:
    _this_thread.held_for_fork.close()


def _after_fork_in_child() -> None:
    global _pausing
    _pausing = threading.RLock()
    for channel in list(_channels):
        channel.reset()
    if signal.getsignal(signal.SIGTSTP) is _on_ctrl_z:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
