"""`Redact`: middleware that keeps text of given patterns from the model, the store and readers."""

import re
from collections.abc import AsyncIterator, Iterator
from typing import Any

from msgspec.structs import replace

from rabbet.agent.middleware import Middleware, ProceedToModel, ProceedToTool, ToolRequest, TryAgain
from rabbet.durable.call_results import explain, storable
from rabbet.durable.tool_errors import unknown_in
from rabbet.errors import Blocked, StoreError
from rabbet.middleware.cuts import Cuts
from rabbet.middleware.patterns import READY, Pattern, replaced
from rabbet.middleware.streams import JsonStream, TextStream
from rabbet.models import (
    Arguments,
    AssistantMessage,
    Delta,
    Message,
    ModelError,
    Native,
    Reasoning,
    Reply,
    Request,
    Reset,
    Text,
)
from rabbet.tools import Context, OutcomeUnknown, ToolError
from rabbet.tools.media import set_media_aside
from rabbet.values import load_json

_OPAQUE = frozenset(
    {
        "id",
        "signature",
        "thoughtSignature",
        "thought_signature",
        "encrypted_content",
        "encrypted_index",
    }
)
"""The fields of native parts that are no text, and that a pattern for keys would often match."""


class Redact(Middleware):
    """Puts a label such as `[card]` in place of each match, wherever it enters a turn.

    That is the user's message, the model's replies and calls, and the tools' results, errors and
    progress. Text still streams. Put it first in the list, so that it covers the others too.

    Args:
        *patterns: Any of "card", "email", "iban", "phone" and "ssn", and compiled regexes.
        label: What takes the place of a match. By default a ready pattern's name in brackets, and
            `[redacted]` for a regex.
    """

    def __init__(self, *patterns: str | re.Pattern[str], label: str | None = None) -> None:
        if not patterns:
            raise TypeError('Redact needs a pattern, as in Redact("card")')
        if not isinstance(label, str | None):
            raise TypeError(f"label cannot be {type(label).__name__}: give a string")
        self.patterns, self.label = patterns, label
        self._patterns = [_pattern(each, label) for each in patterns]
        self._cuts = Cuts(each.regex for each in self._patterns)

    def text(self, text: str) -> str:
        """The text with its matches replaced, for what no middleware sees: a flow's input, say.

        Args:
            text: Any text.
        """
        return replaced(self._patterns, text)

    def check_input(self, text: str, context: Context[Any]) -> str:
        return self.text(text)

    async def wrap_model(
        self, request: Request, context: Context[Any], proceed: ProceedToModel
    ) -> AsyncIterator[Delta]:
        pieces = _Pieces(self._patterns, self._cuts)
        history = [self._conceal(message) for message in request.messages]
        try:
            async for delta in proceed(request.replace(messages=history)):
                if isinstance(delta, Reset):
                    pieces = _Pieces(self._patterns, self._cuts)
                    yield replace(delta, reason=self.text(delta.reason))
                    continue
                for piece in pieces.after(delta):
                    if piece.text:
                        yield piece
                if isinstance(delta, Reply):
                    pieces = _Pieces(self._patterns, self._cuts)
                    message = self._reply(delta.message)
                    yield replace(delta, message=message, refusal=self.text(delta.refusal))
        except (ModelError, Blocked, TryAgain) as error:
            error.args = (self.text(str(error)),)
            raise

    async def wrap_tool(
        self, call: ToolRequest, context: Context[Any], proceed: ProceedToTool
    ) -> Any:
        def edit_progress(message: str) -> str:
            return call.edit_progress(self.text(message))

        try:
            result = await proceed(replace(call, edit_progress=edit_progress))
            noted, media = set_media_aside(result)
            data = storable(call.name, noted)
        except StoreError:
            raise
        except Exception as error:
            if (redacted := self.text(said := explain(error))) == said:
                raise
            kind = OutcomeUnknown if unknown_in(error) else ToolError
            raise (Blocked if isinstance(error, Blocked) else kind)(redacted) from None
        if (clean := self._data(data)) == data:
            return result
        media = tuple(replace(each, name=self.text(each.name)) for each in media)
        return [clean, *media] if media else clean

    def _conceal(self, message: Message) -> Message:
        """Earlier messages may have come from the caller, or from a time before this middleware."""
        if self not in message.encodings:  # Each is read once, and not at every step.
            if isinstance(message, AssistantMessage):
                clean: Message = self._reply(message)
            else:
                clean = replace(message, text=self.text(message.text))
            message.encodings[self] = None if clean == message else clean
        return message.encodings[self] or message

    def _reply(self, message: AssistantMessage) -> AssistantMessage:
        text, native = self.text(message.text), message.native
        calls = tuple(replace(c, arguments=self._arguments(c.arguments)) for c in message.calls)
        if native:
            reasoning = self.text(message.reasoning)
            is_changed = (text, reasoning) != (message.text, message.reasoning)
            if is_changed or self._data(native.data, _OPAQUE) != native.data:
                # A provider refuses signed parts that were edited. Only the reasoning is kept,
                # under an endpoint that nothing is sent to.
                native = Native("redacted", {"thinking": reasoning}) if reasoning else None
        citations = tuple(
            replace(c, url=self.text(c.url), title=self.text(c.title), quote=self.text(c.quote))
            for c in message.citations
        )
        return replace(message, text=text, calls=calls, native=native, citations=citations)

    def _arguments(self, written: str) -> str:
        """Those with no match stay as the model wrote them."""
        stream = JsonStream(self._patterns, self._cuts)
        redacted = stream.add(written) + stream.end()
        try:
            data = load_json(written)
        except ValueError:  # Without its quotes and commas in place, a match may span tokens.
            return self.text(redacted)
        # Reading them drops the first of two equal keys, so the text has its say too.
        is_clean = self._data(data) == data and not any(p.label in redacted for p in self._patterns)
        return written if is_clean else redacted

    def _data(self, value: Any, skipped: frozenset[str] = frozenset()) -> Any:
        if isinstance(value, list):
            return [self._data(item, skipped) for item in value]
        if isinstance(value, dict):
            fields: dict[str, Any] = {}
            for number, (key, item) in enumerate(value.items(), 1):
                name = self.text(key)
                if name in fields or (name != key and name in value):
                    name = f"{name} {number}"  # Two keys may have become the same label.
                fields[name] = item if key in skipped else self._data(item, skipped)
            return fields
        if value is None or isinstance(value, bool):
            return value
        return value if (redacted := self.text(str(value))) == str(value) else redacted


class _Pieces:
    """The streams of one attempt at a reply."""

    def __init__(self, patterns: list[Pattern], cuts: Cuts) -> None:
        self._patterns, self._cuts = patterns, cuts
        self._text, self._reasoning = TextStream(patterns, cuts), TextStream(patterns, cuts)
        self._is_reasoning = False
        self._calls: dict[tuple[int, str], JsonStream] = {}

    def after(
        self, delta: Text | Reasoning | Arguments | Reply
    ) -> Iterator[Text | Reasoning | Arguments]:
        """What can be shown now that `delta` has come."""
        was_reasoning, self._is_reasoning = self._is_reasoning, isinstance(delta, Reasoning)
        if was_reasoning and not self._is_reasoning:  # Or its last word would follow the answer.
            yield Reasoning(self._reasoning.end())
        match delta:
            case Text():
                yield Text(self._text.add(delta.text))
            case Reasoning():
                yield Reasoning(self._reasoning.add(delta.text))
            case Arguments():
                if (call := (delta.index, delta.name)) not in self._calls:
                    self._calls[call] = JsonStream(self._patterns, self._cuts)
                yield Arguments(*call, self._calls[call].add(delta.text))
            case Reply():
                yield Text(self._text.end())
                yield from (Arguments(*call, each.end()) for call, each in self._calls.items())


def _pattern(given: object, label: str | None) -> Pattern:
    if isinstance(given, re.Pattern) and isinstance(given.pattern, str):
        return Pattern(given, "[redacted]" if label is None else label)
    if not isinstance(given, str):
        raise TypeError(
            f"a pattern cannot be {type(given).__name__}: give names and compiled regexes for "
            'text, as in Redact("card", re.compile(…))'
        )
    if given not in READY:
        raise ValueError(
            f"there is no ready pattern {given!r:.40}: use one of {', '.join(READY)}, or give a "
            "regex as re.compile(…)"
        )
    return READY[given] if label is None else replace(READY[given], label=label)
