"""Keeps model connections within half of the process's limit on open files (`ulimit -n`).

The other half is for the store, for imports and for tools. All providers and all event loops share
the limit. A loop may always have one connection, so that it never waits for another loop, which
could be waiting for it. Each loop therefore wakes only its own waiters.
"""

import asyncio
import os
import resource
import sys
from collections import deque

from rabbet.models.prices import preload_prices

_active: set["ConnectionLimit"] = set()
"""The limits of the event loops that have a request in flight."""
os.register_at_fork(after_in_child=_active.clear)


class ConnectionLimit:
    """One event loop's part of the limit: a semaphore whose size depends on the other loops."""

    def __init__(self) -> None:
        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most = sys.maxsize if open_files == resource.RLIM_INFINITY else open_files // 2
        self._loop = asyncio.get_running_loop()
        self._in_use = 0
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._has_queued = False

    def unused(self) -> int:
        """How many more connections this loop may use now. Busy loops get equal shares."""
        others = [each._in_use for each in tuple(_active) if each is not self and each._is_live()]
        share = min(self._most // (len(others) + 1), self._most - sum(others))
        return max(share, 1) - self._in_use

    async def __aenter__(self) -> None:
        if not self._in_use or (not self._waiters and self.unused() > 0):
            self._take()
            return
        if not self._has_queued:
            self._has_queued = True
            preload_prices()  # Descriptors are getting short, and the replies may need pricing.
        waiter = self._loop.create_future()
        self._waiters.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():  # It was given its turn just before it was cancelled.
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        self._in_use -= 1
        while self._waiters and self.unused() > 0:
            if not (waiter := self._waiters.popleft()).cancelled():
                self._take()
                waiter.set_result(None)
        if not self._in_use:
            _active.discard(self)

    def _take(self) -> None:
        self._in_use += 1
        _active.add(self)

    def _is_live(self) -> bool:
        """A loop that was closed in mid-request never releases its connections."""
        if self._loop.is_closed():
            _active.discard(self)
        return self in _active
