"""The signals that unwind a visit without being failures.

They are not `Exception`s, so that `except Exception` in a user's tool does not swallow them.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from rabbet.durable.facts import Wait

T = TypeVar("T")


class Halt(BaseException):
    """The visit cannot go on now. Its facts so far stay in the journal."""


class Waiting(Halt):
    """The visit is parked until one of `waits` is over. This is also a visit's third outcome.

    There are several only if a program inside the visit has several.
    """

    def __init__(self, *waits: Wait) -> None:
        super().__init__("the run waits")
        self.waits = waits


class Stopped(Halt):
    """The run was stopped, or the tool call that this work belongs to was given up."""

    def __init__(self) -> None:
        super().__init__("the run was stopped")


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Do `work` to its end, however often the caller is cancelled. Then raise the cancellation."""
    task, cancellation = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
    return task.result()
