"""What a model is sent of its conversation, where a user's hook trims it."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import islice, takewhile

from rabbet.models.messages import AssistantMessage, Message, ToolMessage, UserMessage
from rabbet.models.model import Usage

Trim = Callable[[list[Message], bool], Sequence[Message] | Awaitable[Sequence[Message]]]
"""Gets the history before each request, and whether it has just overflowed. Gives what to keep."""

_NO_RESULT = "This call has no result. It may or may not have taken effect."


def whole(messages: Sequence[Message], *, trimmed: bool = False) -> list[Message]:
    """`messages` as a strict server takes them: a user first, and one result for every call.

    A call with no result gets an error, unless its result is missing because it was `trimmed`.
    """
    kept: list[Message] = []
    missing = "(left out)" if trimmed else _NO_RESULT
    for position, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            continue
        if not kept and isinstance(message, AssistantMessage):
            kept.append(UserMessage("(The conversation before this point was left out.)"))
        kept.append(message)
        if isinstance(message, AssistantMessage) and message.calls:
            following = takewhile(
                lambda each: not isinstance(each, AssistantMessage),
                islice(messages, position + 1, None),
            )
            results = {m.call_id: m for m in following if isinstance(m, ToolMessage)}
            kept += (
                results.get(call.id) or ToolMessage(call.id, call.name, missing, not trimmed)
                for call in message.calls
            )
    return kept


def _with_their_call(kept: list[Message], messages: Sequence[Message]) -> list[Message]:
    """If the cut fell between a reply and its results, move it back before the reply."""
    cut = next((at for at, each in enumerate(messages) if kept and each is kept[0]), 0)
    start = cut
    while start and isinstance(messages[start], ToolMessage):
        start -= 1
    return [*messages[start:cut], *kept]


def _around(
    own: Sequence[Message], kept: list[Message], earlier: Sequence[Message]
) -> tuple[list[Message], list[Message]]:
    """What a hook kept or added before the turn in hand, and the notes that it added after it."""
    if len(kept) == len(earlier) + len(own) and all(
        type(one) is type(other) for one, other in zip(kept, [*earlier, *own], strict=True)
    ):
        # It rewrote the messages one for one, unless it swapped some for a note of its own.
        start = len(earlier)
        if not any(each is own[0] for each in kept[:start]):
            return kept[:start], []
    old, new = set(map(id, earlier)), set(map(id, own))
    calls = [each.calls for each in own if isinstance(each, AssistantMessage) and each.calls]

    def is_own(message: Message) -> bool:
        if id(message) in old or id(message) in new:
            return id(message) in new
        return message in own or (isinstance(message, AssistantMessage) and message.calls in calls)

    places = [at for at, each in enumerate(kept) if is_own(each)]
    if not places:
        return kept, []
    # A copy of an earlier "yes" equals this turn's "yes", so the turn starts at the last of them.
    starts = [at for at in places if kept[at] == own[0]]
    first = next((at for at in places if kept[at] is own[0]), starts[-1] if starts else places[0])
    before = [*kept[:first], *(each for each in kept[first:] if id(each) in old)]
    added = (each for each in kept[places[-1] + 1 :] if id(each) not in old)
    return before, [each for each in added if isinstance(each, UserMessage)]


def _checked(returned: Sequence[Message]) -> list[Message]:
    kept = list(returned) if isinstance(returned, Iterable) else None
    if kept is None or not all(isinstance(each, Message) for each in kept):
        raise TypeError(
            f"`trim` returned {returned!r:.80}: return a list of the messages to send, with any "
            "note of your own as a UserMessage"
        )
    return kept


def size(messages: Sequence[Message]) -> int:
    return sum(len(repr(message)) for message in messages)


class Window:
    """The earlier conversation, less what has been trimmed away, and a turn's own messages.

    The turn's own are never trimmed: a model that does not see a call's result makes it again.
    """

    __slots__ = ("_after_overflow", "_earlier", "_trim")

    def __init__(self, earlier: Sequence[Message], trim: Trim | None) -> None:
        self._earlier = earlier
        self._trim = trim
        self._after_overflow: list[Message] | None = None

    def counted(self, reply: AssistantMessage, usage: Usage) -> AssistantMessage:
        """Only a window that compacts has a use for the server's count of the last request."""
        return reply

    async def over(self, own: Sequence[Message], *, overflowed: bool = False) -> list[Message]:
        messages = [*self._earlier, *own]
        if not self._trim:
            return messages
        trimmed = self._trim(messages, overflowed)
        kept = _checked(await trimmed if inspect.isawaitable(trimmed) else trimmed)
        before, after = _around(own, kept, self._earlier)
        before = whole(_with_their_call(before, self._earlier), trimmed=True)
        if self._after_overflow is not None:  # Any more would overflow again at every step.
            before = min(before, self._after_overflow, key=size)
        if overflowed:
            self._after_overflow = before
        return [*before, *own, *after]
