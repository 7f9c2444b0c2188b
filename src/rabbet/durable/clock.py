"""A time limit that stands still while the work waits for a person or for its conversation."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Do the work inside `timer`. With `seconds` None, there is no limit."""

    def __init__(self, seconds: float | None) -> None:
        self.timer = asyncio.timeout(seconds)
        self.too_long = f"took longer than {seconds or 0:g} s"
        self._loop = asyncio.get_running_loop()
        self._pauses = 0
        self._left = seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        # An agent inside a sync tool runs on another loop, which cannot move this one's timer.
        step = int(asyncio.get_running_loop() is self._loop)
        self._pause(step)
        try:
            yield
        finally:
            self._pause(-step)

    def _pause(self, step: int) -> None:
        self._pauses += step
        if not step or self._left is None or self.timer.expired():
            return
        if (deadline := self.timer.when()) is not None:
            self._left = deadline - self._loop.time()
        self.timer.reschedule(None if self._pauses else self._loop.time() + self._left)
