"""Where conversations are kept between turns."""

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Protocol

from rabbet.models.messages import Message


class Conversations(Protocol):
    async def load(self, id: str, /) -> list[Message]:
        """All of its messages; none for an id that is new."""

    async def extend(self, id: str, messages: Sequence[Message], /) -> None: ...


class MemoryConversations:
    def __init__(self) -> None:
        self._messages: dict[str, list[Message]] = {}

    async def load(self, id: str, /) -> list[Message]:
        return list(self._messages.get(id, ()))

    async def extend(self, id: str, messages: Sequence[Message], /) -> None:
        self._messages.setdefault(id, []).extend(messages)


_default: Conversations | None = None


def use_by_default(conversations: Conversations | None) -> None:
    """Set the keeper for agents that name none. With None, each keeps its own in memory."""
    global _default
    _default = conversations


def default_conversations() -> Conversations | None:
    return _default


_last_in_line: dict[tuple[int, str], Future[None]] = {}
_line_lock = threading.Lock()


@asynccontextmanager
async def one_turn_at_a_time(keeper: Conversations, conversation: str) -> AsyncIterator[None]:
    """Queue behind the conversation's other turns, on whatever thread or event loop they run."""
    line = (id(keeper), conversation)
    mine: Future[None] = Future()
    mine.set_running_or_notify_cancel()  # So that a waiter who gives up cannot cancel it.
    with _line_lock:
        ahead = _last_in_line.get(line)
        _last_in_line[line] = mine

    def leave(_: object = None) -> None:
        with _line_lock:
            if _last_in_line.get(line) is mine:
                del _last_in_line[line]
        mine.set_result(None)

    try:
        if ahead:
            await asyncio.wrap_future(ahead)
        yield
    finally:
        if ahead:
            ahead.add_done_callback(leave)
        else:
            leave()
