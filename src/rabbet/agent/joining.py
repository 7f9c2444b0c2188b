"""A turn's part in its conversation: waiting for it, reading it, and adding its messages once."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress

from rabbet.agent.conversations import (
    Conversations,
    MemoryConversations,
    hold,
    note_tags,
    saved_part,
)
from rabbet.agent.facts import ConversationJoined
from rabbet.agent.running import RunningTurn
from rabbet.contexts import asynccontextmanager
from rabbet.errors import StoreError
from rabbet.models import Message


async def join(
    conversations: Conversations, id: str, run: RunningTurn, stack: AsyncExitStack, *, is_held: bool
) -> list[Message]:
    """The messages before the turn's. Its own are added when `stack` closes."""
    if not is_held:
        with run.scope.off_the_clock():
            await stack.enter_async_context(hold(conversations, id))
    if run.scope.tags:
        await note_tags(conversations, id, run.scope.tags)
    adding = _adding_durably if run.scope.durable else _adding
    return await stack.enter_async_context(adding(conversations, id, run))


@asynccontextmanager
async def _adding(
    conversations: Conversations, id: str, run: RunningTurn
) -> AsyncIterator[list[Message]]:
    stored, leaves_no_trace = await conversations.load(id), False
    try:
        yield stored
    except Exception:
        # A turn that no model answered can then simply be made again.
        leaves_no_trace = not run.turn.exchanges
        raise
    finally:
        if not leaves_no_trace:
            await conversations.extend(id, run.turn.messages)
            if isinstance(conversations, MemoryConversations):
                # Its tag may have been erased in mid-turn. Erasing again must find these.
                await note_tags(conversations, id, run.scope.tags)


@asynccontextmanager
async def _adding_durably(
    conversations: Conversations, id: str, run: RunningTurn
) -> AsyncIterator[list[Message]]:
    """A durable turn may be run several times, and must add each of its messages once."""
    turn, stored = run.turn, await conversations.load(id)
    saved = 0 if turn.position is None else saved_part(stored, turn.position, turn.messages)
    # A write raises if this process no longer holds the run, so one comes before each `save`.
    is_new = not saved and turn.position != len(stored)
    await run.note(*[ConversationJoined(run.scope.key, len(stored))] * is_new)

    async def save() -> None:
        nonlocal saved
        if new := turn.final_messages[saved:]:
            saved += len(new)
            await conversations.extend(id, new)

    await save()
    try:
        yield stored[: turn.position]
    except BaseException:
        with suppress(StoreError):  # A resume, or the conversation's next turn, adds them.
            if turn.final_messages[saved:]:
                await run.note()
                await save()
        raise
    await save()
