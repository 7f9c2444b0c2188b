"""The text of the replies that are being written, for the readers of a run's stream.

Everything else in a stream comes from the journal. A reply leaves here just before it goes there.
"""

import asyncio

from msgspec import Struct


class PartialReply(Struct):
    after: int
    """The `seq` of the journal when the reply began. A reader must have come that far first."""
    pieces: list[str] = []


class LiveText:
    """It belongs to the event loop that made it. An agent in a sync tool writes from another."""

    def __init__(self) -> None:
        self.replies: dict[str, PartialReply] = {}
        """By the key of their turn."""
        self.seq = 0
        """How far the journal is known to go."""
        self._loop = asyncio.get_running_loop()
        self._change: asyncio.Future[None] | None = None

    def add(self, key: str, text: str) -> None:
        if key not in self.replies:
            self.replies[key] = PartialReply(self.seq)
        self.replies[key].pieces.append(text)
        self.notify()

    def advance(self, seq: int) -> None:
        self.seq = max(self.seq, seq)
        self.notify()

    def next_change(self) -> asyncio.Future[None]:
        """Done once there is new text or a new fact. It is shared, so nobody may cancel it."""
        self._change = self._change or self._loop.create_future()
        return self._change

    def notify(self) -> None:
        change, self._change = self._change, None
        if change and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(_finish, change)


def _finish(change: asyncio.Future[None]) -> None:
    if not change.done():
        change.set_result(None)
