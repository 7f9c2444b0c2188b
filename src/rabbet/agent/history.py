"""What a model is sent of its conversation, where a user's hook trims it."""

import inspect
from collections.abc import Awaitable, Callable, Sequence

from rabbet.models.messages import AssistantMessage, Message, ToolMessage, UserMessage

Trim = Callable[[list[Message], bool], Sequence[Message] | Awaitable[Sequence[Message]]]
"""Gets the history before each request, and whether it has just overflowed. Gives what to keep."""


def whole(messages: Sequence[Message]) -> list[Message]:
    """`messages` as a strict server takes them: a user first, and one result for every call."""
    kept: list[Message] = []
    for position, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            continue
        if not kept and isinstance(message, AssistantMessage):
            kept.append(UserMessage("(The conversation before this point was left out.)"))
        kept.append(message)
        if isinstance(message, AssistantMessage):
            following = messages[position + 1 : position + 1 + len(message.calls)]
            results = {m.call_id: m for m in following if isinstance(m, ToolMessage)}
            kept += (
                results.get(call.id) or ToolMessage(call.id, call.name, "(left out)")
                for call in message.calls
            )
    return kept


def _with_their_call(kept: list[Message], messages: list[Message]) -> list[Message]:
    """If the cut fell between a reply and its results, move it back before the reply."""
    cut = next((at for at, each in enumerate(messages) if kept and each is kept[0]), 0)
    start = cut
    while start and isinstance(messages[start], ToolMessage):
        start -= 1
    return [*messages[start:cut], *kept]


def _last_prompt(messages: list[Message]) -> int:
    return max(at for at, message in enumerate(messages) if isinstance(message, UserMessage))


def size(messages: Sequence[Message]) -> int:
    return sum(len(repr(message)) for message in messages)


class Window:
    """The earlier conversation and a turn's own messages, less what has been trimmed away."""

    __slots__ = ("_kept", "_seen", "_trim")

    def __init__(self, earlier: Sequence[Message], trim: Trim | None) -> None:
        self._kept = earlier
        self._seen = 0
        self._trim = trim

    async def over(self, own: Sequence[Message], *, overflowed: bool = False) -> list[Message]:
        messages = [*self._kept, *own[self._seen :]]
        if self._trim:
            trimmed = self._trim(list(messages), overflowed)
            kept = list(await trimmed if inspect.isawaitable(trimmed) else trimmed)
            messages = whole(_with_their_call(kept, messages) or messages[_last_prompt(messages) :])
            self._kept, self._seen = messages, len(own)
        return messages
