"""Compaction: keeping what a model is sent of a long conversation within a number of tokens.

The conversation itself stays whole. Each compaction is a fact of its turn, and a mark on the next
reply, by which later turns know of it wherever the conversation is kept.
"""

from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.facts import Compacted
from rabbet.agent.running import RunningTurn
from rabbet.agent.summaries import BYTES_PER_TOKEN, Summariser, clipped, tokens_in
from rabbet.models import AssistantMessage, Message, Model, ToolMessage, UserMessage, resolve_model
from rabbet.models.messages import Compaction
from rabbet.models.reasoning import objects_in

CLEARED = "(This old result was cleared to save room. The call was made.)"
_MEDIA_TOKENS = 1500
_SHORTEST_CLIP = 200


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
        run: RunningTurn,
    ) -> None:
        self._earlier = earlier
        self._fixed = fixed
        self._run = run
        self._limit = compact.above
        self._model = resolve_model(compact.model) if compact.model else model
        self._instructions = compact.instructions
        self._scale = 1.0
        """How many tokens the server counts for each that is estimated."""
        self._sent = 0
        self._summary = ""
        self._start = 0
        """The messages before this one are in the summary."""
        self._cleared = 0
        """The results before this message are cleared."""
        messages = [*earlier, *run.turn.messages]
        for position, message in enumerate(messages):
            if isinstance(message, AssistantMessage) and message.compaction:
                self._apply(message.compaction, position)
        if run.turn.compaction:
            self._apply(run.turn.compaction, len(messages))

    def _apply(self, compaction: Compaction, position: int) -> None:
        self._cleared = max(position - compaction.intact, self._cleared)
        if compaction.summary:
            self._summary, self._start = compaction.summary, max(position - compaction.kept, 0)

    def counted(self, prompt_tokens: int) -> None:
        self._scale = max(prompt_tokens / max(self._sent, 1), 1.0)

    async def over(self, own: Sequence[Message], *, overflowed: bool = False) -> list[Message]:
        messages = [*self._earlier, *own]
        if overflowed:
            self._limit = min(self._limit, int(self._sent * self._scale * 0.8))
        # The instructions and the tools cannot shrink, so the messages get some room in any case.
        limit = int(self._limit / self._scale)
        room = max(limit - self._fixed, limit // 8)
        view = self._view(messages, self._cleared)
        if _size(view) > room:
            await self._compact(messages, room)
            view = _with_results_clipped(self._view(messages, self._cleared), room)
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
        summariser = Summariser(self._model, self._instructions, room, self._run)
        # A summary of nothing but the user's message would save nothing, since that is kept.
        while self._start < end and (self._start, end) != (turn, turn + 1):
            old = messages[self._start : end]
            summary, count, used = await summariser.extend(self._summary, old)
            compaction = Compaction(
                len(messages) - recent, summary, len(messages) - self._start - count
            )
            await self._run.note(Compacted(used.key, compaction), used)
            self._apply(compaction, len(messages))
        await self._note(messages, recent)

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
