"""Compaction: keeping what a model is sent of a long conversation within a number of tokens.

The conversation itself stays whole. Each compaction is a fact of its turn, and a mark on the next
reply, by which later turns know of it wherever the conversation is kept.
"""

from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.facts import Compacted, Consulted
from rabbet.agent.middleware import Middleware
from rabbet.agent.running import RunningTurn
from rabbet.agent.summaries import BYTES_PER_TOKEN, Summariser, clipped, tokens_in
from rabbet.models import (
    AssistantMessage,
    Message,
    Model,
    ToolMessage,
    Usage,
    UserMessage,
    resolve_model,
)
from rabbet.models.messages import Compaction, RequestSize
from rabbet.models.reasoning import objects_in

CLEARED = "(This old result was cleared to save room. The call was made.)"
_MEDIA_TOKENS = 1500
_SHORTEST_CLIP = 200
_SMALL_REQUEST = 1000
"""In a request of about this many tokens, what a server adds outweighs how it counts text."""
_DENSEST = 2
"""The most tokens that new text is expected to have for each that is estimated."""


class Compact(Struct, frozen=True):
    """Keeps an agent's requests small: it clears old tool results, and then summarises.

    Attributes:
        above: The size of a request, in tokens, above which to compact. A request that overflows
            the model's context is compacted whatever its size.
        model: The model that writes summaries. By default, the agent's.
        instructions: What the summaries must keep, besides the usual.
    """

    above: int = 100_000
    model: str | Model | None = None
    instructions: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.above, int) and self.above > 1):
            raise ValueError(f"`above` is a number of tokens, as in 100_000, not {self.above!r}")


def estimate(message: Message) -> int:
    """Its tokens, roughly. No tokenizer would suit every provider."""
    tokens = 4 + tokens_in(message.text)
    if isinstance(message, AssistantMessage):
        tokens += _found_tokens(message.native.data) if message.native else 0
        return tokens + sum(12 + tokens_in(call.name + call.arguments) for call in message.calls)
    return tokens + _MEDIA_TOKENS * len(message.media) + 8 * isinstance(message, ToolMessage)


def _found_tokens(native: object) -> int:
    """Anthropic's search results are sent back with the reply, and are far longer than it."""
    found = (each for each in objects_in(native) if each.get("type") == "web_search_tool_result")
    pages = (page for each in found for page in objects_in(each.get("content")))
    return sum(tokens_in(str(page.get("encrypted_content", ""))) for page in pages)


class CompactWindow:
    """A `Window` that compacts. `fixed` is the tokens of the instructions and the tools."""

    def __init__(
        self,
        compact: Compact,
        earlier: Sequence[Message],
        fixed: int,
        model: Model,
        middleware: Sequence[Middleware],
        run: RunningTurn,
    ) -> None:
        self._earlier = earlier
        self._fixed = fixed
        self._run = run
        self._middleware = middleware
        self._above = compact.above
        self._ceiling = compact.above
        """In estimated tokens. An overflow lowers it."""
        self._model = resolve_model(compact.model) if compact.model else model
        self._instructions = compact.instructions
        self._last: RequestSize | None = None
        self._sent = 0
        self._summary = ""
        self._start = 0
        """The messages before this one are in the summary."""
        self._cleared = 0
        """The results before this message are cleared."""
        messages = [*earlier, *run.turn.messages]
        for position, message in enumerate(messages):
            if isinstance(message, AssistantMessage):
                self._last = message.request_size
                if message.compaction:
                    self._apply(message.compaction, position)
        if run.turn.compaction:
            self._apply(run.turn.compaction, len(messages))

    def _apply(self, compaction: Compaction, position: int) -> None:
        self._cleared = max(position - compaction.intact, self._cleared)
        if compaction.summary:
            self._summary, self._start = compaction.summary, max(position - compaction.kept, 0)

    def counted(self, reply: AssistantMessage, usage: Usage) -> AssistantMessage:
        """The reply carries the server's count, so that later turns and resumes know it."""
        # With searches, the count adds up several readings of the prompt.
        if self._sent and (tokens := usage.tokens.prompt) and not usage.searches:
            self._last = RequestSize(self._sent, tokens) if tokens > self._sent else None
        return replace(reply, request_size=self._last) if self._last else reply

    async def over(self, own: Sequence[Message], *, overflowed: bool = False) -> list[Message]:
        messages = [*self._earlier, *own]
        if overflowed:
            self._ceiling = min(self._ceiling, self._sent * 4 // 5)
        # The instructions and the tools cannot shrink, so the messages get some room in any case.
        limit = min(self._ceiling, _as_estimate(self._above, self._last))
        room = max(limit - self._fixed, limit // 8)
        view = self._view(messages, self._cleared)
        if _size(view) > room:
            await self._compact(messages, room)
            view = _with_fewer_media(self._view(messages, self._cleared), room)
            view = _with_results_clipped(view, room)
        self._sent = self._fixed + _size(view)
        return view

    async def _compact(self, messages: list[Message], room: int) -> None:
        """Go well below `room`, so that many steps share a summary and the provider's cache."""
        goal, recent = room * 2 // 3, self._start_of_recent(messages, room // 3)
        if _size(self._view(messages, recent)) <= goal:
            await self._note(messages, recent)
            return
        turn = len(self._earlier)
        is_turn_small = _size(_with_results_cleared(messages[turn:], recent - turn)) <= room // 2
        end = min(recent, turn) if is_turn_small else recent
        summariser = Summariser(self._model, self._instructions, room, self._middleware, self._run)
        if summariser.is_too_long(self._summary):  # An agent with a larger context wrote it.
            summary, used = await summariser.condense(self._summary)
            await self._note_summary(messages, recent, summary, self._start, used)
        # A summary of nothing but the user's message would save nothing, since that is kept.
        while self._start < end and (self._start, end) != (turn, turn + 1):
            old = messages[self._start : end]
            summary, count, used = await summariser.extend(self._summary, old)
            await self._note_summary(messages, recent, summary, self._start + count, used)
        await self._note(messages, recent)

    async def _note_summary(
        self, messages: list[Message], cleared: int, summary: str, start: int, used: Consulted
    ) -> None:
        compaction = Compaction(len(messages) - cleared, summary, len(messages) - start)
        await self._run.note(Compacted(used.key, compaction), used)
        self._apply(compaction, len(messages))

    async def _note(self, messages: list[Message], cleared: int) -> None:
        if any(isinstance(each, ToolMessage) for each in messages[self._cleared : cleared]):
            compaction = Compaction(len(messages) - cleared)
            await self._run.note(Compacted(self._run.scope.key, compaction))
            self._apply(compaction, len(messages))

    def _start_of_recent(self, messages: list[Message], tokens: int) -> int:
        """Where the newest messages that fit begin. The newest reply's results are among them."""
        positions = range(len(messages) - 1, self._start - 1, -1)
        totals = accumulate(estimate(messages[position]) for position in positions)
        start = None
        for position, total in zip(positions, totals, strict=True):
            if total > tokens and start is not None:
                break
            if not isinstance(messages[position], ToolMessage):
                start = position
        return self._start if start is None else start

    def _view(self, messages: list[Message], cleared: int) -> list[Message]:
        kept = _with_results_cleared(messages[self._start :], cleared - self._start)
        if not self._summary:
            return kept
        summary = f"<summary_of_earlier_messages>\n{self._summary}\n</summary_of_earlier_messages>"
        if self._start <= len(self._earlier):
            return [UserMessage(summary), *kept]
        # The summary reaches into the turn in hand, whose request is always sent word for word.
        return [messages[len(self._earlier)], UserMessage(summary), *kept]


def _as_estimate(tokens: int, last: RequestSize | None) -> int:
    """The estimate at which the server would count `tokens`, going by the last request.

    Part of its count does not grow with the text, such as its own prompt or a PDF's pages.
    """
    if last is None or not 0 < last.estimated < last.counted:
        return tokens
    if last.counted >= tokens:
        return tokens * last.estimated // last.counted
    scale = (last.counted + _SMALL_REQUEST) / (last.estimated + _SMALL_REQUEST)
    return last.estimated + int((tokens - last.counted) / min(scale, _DENSEST))


def _size(messages: Sequence[Message]) -> int:
    return sum(map(estimate, messages))


def _with_results_cleared(messages: list[Message], before: int) -> list[Message]:
    return [
        replace(each, text=CLEARED, media=())
        if position < before and isinstance(each, ToolMessage) and _is_worth_clearing(each)
        else each
        for position, each in enumerate(messages)
    ]


def _is_worth_clearing(result: ToolMessage) -> bool:
    """An error stays, since it may say that the call was not made."""
    return not result.is_error and bool(result.media or len(result.text) > len(CLEARED))


def _with_fewer_media(view: list[Message], room: int) -> list[Message]:
    """Where the newest results have more images than fit, the last of them are left out."""
    if _size(view) <= room:
        return view
    shown, left = [], max(room * 2 // 3 // _MEDIA_TOKENS, 1)
    for each in view:
        if isinstance(each, ToolMessage):
            kept, left = each.media[:left], max(left - len(each.media), 0)
            if lost := len(each.media) - len(kept):
                note = f"(The last {lost} of its files are left out to save room.)"
                each = replace(each, text=f"{each.text}\n{note}", media=kept)
        shown.append(each)
    return shown


def _with_results_clipped(view: list[Message], room: int) -> list[Message]:
    """The last resort, where the newest results are too large by themselves."""
    results = [each for each in view if isinstance(each, ToolMessage)]
    longest = max((len(each.text) for each in results), default=0)
    shown, length = view, min(longest * 4 // 5, room * BYTES_PER_TOKEN)
    while _size(shown) > room and length >= _SHORTEST_CLIP:
        shown = [
            replace(each, text=clipped(each.text, length)) if each in results else each
            for each in view
        ]
        length = length * 4 // 5
    return shown
