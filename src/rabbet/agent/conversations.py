"""Where conversations are kept between turns, and how their turns queue."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Protocol
from weakref import WeakKeyDictionary

from rabbet.contexts import asynccontextmanager
from rabbet.models.messages import Message


class Conversations(Protocol):
    """Keeps conversations. Pass any object with these two methods as `conversations=`."""

    async def load(self, id: str, /) -> list[Message]:
        """All of a conversation's messages, in order; none for an id that is new.

        Args:
            id: The conversation's id.
        """

    async def extend(self, id: str, messages: Sequence[Message], /) -> None:
        """Add messages at the end of a conversation.

        Args:
            id: The conversation's id.
            messages: What a turn has added.
        """


class MemoryConversations:
    """Keeps conversations for as long as the process lives."""

    def __init__(self) -> None:
        self._messages: dict[str, list[Message]] = {}

    async def load(self, id: str, /) -> list[Message]:
        """All of a conversation's messages.

        Args:
            id: The conversation's id.
        """
        return list(self._messages.get(id, ()))

    async def extend(self, id: str, messages: Sequence[Message], /) -> None:
        """Add messages at the end of a conversation.

        Args:
            id: The conversation's id.
            messages: What a turn has added.
        """
        self._messages.setdefault(id, []).extend(messages)


class SharedConversations(ABC):
    """Conversations that several processes use, so that a queue in this one is not enough."""

    @abstractmethod
    def hold(self, id: str, /) -> AbstractAsyncContextManager[None]:
        """Wait until no other turn has the conversation, and keep the others out."""

    @abstractmethod
    async def note_tags(self, id: str, tags: Mapping[str, str], /) -> None:
        """Note the tags of a turn that is about to add to the conversation."""


_tagged: WeakKeyDictionary[MemoryConversations, dict[tuple[str, str], set[str]]]
_tagged = WeakKeyDictionary()


async def note_tags(conversations: Conversations, id: str, tags: Mapping[str, str]) -> None:
    """Note whose a conversation is, so that erasing by a tag finds it."""
    if isinstance(conversations, SharedConversations):
        await conversations.note_tags(id, tags)
    elif isinstance(conversations, MemoryConversations):
        for tag in tags.items():
            _tagged.setdefault(conversations, {}).setdefault(tag, set()).add(id)


def forget_in_memory(tag: tuple[str, str]) -> list[str]:
    """Delete the conversations with this tag that the process keeps, and give their ids."""
    forgotten = []
    for conversations, ids in list(_tagged.items()):
        for id in ids.pop(tag, ()):
            conversations._messages.pop(id, None)
            forgotten.append(id)
    return forgotten


_default: Conversations | None = None


def use_by_default(conversations: Conversations | None) -> None:
    """Set where agents keep conversations if they name no place. With None, each in its memory."""
    global _default
    _default = conversations


def default_conversations() -> Conversations | None:
    return _default


def hold(conversations: Conversations, id: str) -> AbstractAsyncContextManager[None]:
    if isinstance(conversations, SharedConversations):
        return conversations.hold(id)
    return one_turn_at_a_time(conversations, id)


def saved_part(stored: Sequence[Message], position: int, turn: Sequence[Message]) -> int:
    """How many of a turn's messages an earlier process added to the conversation.

    If other turns have come in the middle of it, none count, and the turn is added again whole.
    """
    there = list(stored[position : position + len(turn)])
    return len(there) if there == list(turn[: len(there)]) else 0


_queues: dict[tuple[int, str], list[Future[None]]] = {}
_queues_lock = threading.Lock()


def is_awaited(conversations: Conversations, conversation: str) -> bool:
    """Whether a turn in this process waits behind the one that has the conversation."""
    return len(_queues.get((id(conversations), conversation), ())) > 1


def is_taken(conversations: object, conversation: str) -> bool:
    """Whether a turn in this process has the conversation, or waits for it."""
    return (id(conversations), conversation) in _queues


@asynccontextmanager
async def one_turn_at_a_time(conversations: object, conversation: str) -> AsyncIterator[None]:
    """Queue behind the conversation's other turns, on whatever thread or event loop they run."""
    name = (id(conversations), conversation)
    my_turn: Future[None] = Future()
    my_turn.set_running_or_notify_cancel()  # So that giving up on it does not cancel it.
    with _queues_lock:
        queue = _queues.setdefault(name, [])
        queue.append(my_turn)
        is_first = len(queue) == 1
    try:
        if not is_first:
            await asyncio.wrap_future(my_turn)
        yield
    finally:
        with _queues_lock:
            was_first = queue[0] is my_turn
            queue.remove(my_turn)
            if not queue:
                del _queues[name]
            elif was_first:
                queue[0].set_result(None)
