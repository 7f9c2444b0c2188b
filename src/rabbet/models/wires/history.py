"""Encoding a conversation so that a strict server accepts it, whichever models wrote it.

In the result, user and assistant turns alternate and none is empty. Every tool call has a name, an
object for its arguments, a unique id and exactly one result. No endpoint is sent another's
reasoning. The encoded history is cached, so each step encodes only its new messages.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from rabbet.models.codec import encode, is_object
from rabbet.models.messages import (
    AssistantMessage,
    Call,
    Citation,
    Media,
    Message,
    ToolMessage,
    UserMessage,
)
from rabbet.models.model import portable_name
from rabbet.models.profiles import Quirk
from rabbet.models.wires.reader import Json

EMPTY_TEXT = "(empty)"
"""This is sent in place of a blank text, which some servers refuse."""
_LONGEST_UNPARSED = 2000


class AssistantTurn(Struct):
    """One of the model's replies."""

    text: str
    calls: list[Call]
    native: Any
    """The reply's provider-specific data, or None unless this same endpoint wrote it."""


class UserTurn(Struct):
    """Everything between two of the model's replies: tool results, then what the user said."""

    after: AssistantTurn | None
    results: list[tuple[Call, ToolMessage]]
    text: str
    media: list[Media]

    @property
    def attachments(self) -> list[str | Media]:
        """Each result's media after a label, for APIs whose results can hold only text."""
        parts: list[str | Media] = []
        for position, (call, result) in enumerate(self.results, 1):
            if result.media:
                source = f"tool result {position} above ({call.name}), and not from the user"
                parts += [f"These attachments come from {source}:", *result.media]
        return parts


class TurnEncoder(Protocol):
    """The part of a wire that encoding a history needs."""

    tag: str
    takes_id: Callable[[str], object]

    @property
    def quirks(self) -> frozenset[Quirk]: ...

    def shows(self, media: Media) -> bool: ...

    def prompt(self, prompt: UserTurn) -> list[Json]: ...

    def answer(self, answer: AssistantTurn) -> list[Json]: ...


class _EncodedHistory:
    """The JSON of a history. It is cached on its last message, where the next step finds it."""

    __slots__ = ("before", "encoded", "ids", "quirks")

    def __init__(self, wire: TurnEncoder) -> None:
        self.quirks = wire.quirks
        self.before: Sequence[Message] = ()
        """The messages before the last. Holding the last as well would make a reference cycle."""
        self.encoded = b""
        self.ids: set[str] = set()


def encode_history(wire: TurnEncoder, messages: Sequence[Message]) -> bytes:
    """The messages' JSON, separated by commas."""
    if not messages:
        return b""
    history, done = _cached_prefix(wire, messages)
    if items := _items(wire, messages[done:], history.ids):
        fresh = encode(items)[1:-1]
        history.encoded = b",".join((history.encoded, fresh)) if done else fresh
    encoded, history.before = history.encoded, messages[:-1]
    if not isinstance(messages[-1], AssistantMessage):
        messages[-1].encodings[wire.tag] = history
    return encoded


def _cached_prefix(wire: TurnEncoder, messages: Sequence[Message]) -> tuple[_EncodedHistory, int]:
    """Take over an earlier step's encoded history, and say how many messages it covers."""
    for position in range(len(messages) - 1, -1, -1):
        if history := messages[position].encodings.pop(wire.tag, None):
            done = position + 1
            ends_a_turn = done == len(messages) or _is_assistant_turn(messages[done])
            is_same = history.quirks is wire.quirks and history.before == messages[:position]
            if ends_a_turn and is_same:
                return history, done
            break
    return _EncodedHistory(wire), 0


def _is_assistant_turn(message: Message) -> bool:
    return isinstance(message, AssistantMessage) and bool(message.calls or message.text.strip())


def _items(wire: TurnEncoder, messages: Sequence[Message], ids: set[str]) -> list[Json]:
    items: list[Json] = []
    answer: AssistantTurn | None = None
    asked: Sequence[Call] = ()
    between: list[Message] = []
    for message in messages:
        if not isinstance(message, AssistantMessage):
            between.append(message)
        elif _is_assistant_turn(message):
            if between or asked:
                items += wire.prompt(_user_turn(wire, answer, asked, between))
            answer, asked, between = _assistant_turn(wire, message, ids), message.calls, []
            items += wire.answer(answer)
    if between or asked:
        items += wire.prompt(_user_turn(wire, answer, asked, between))
    return items


def _user_turn(
    wire: TurnEncoder, after: AssistantTurn | None, asked: Sequence[Call], messages: list[Message]
) -> UserTurn:
    found = {m.call_id: _as_shown(wire, m) for m in messages if isinstance(m, ToolMessage)}
    results = [
        (sent, found.get(call.id) or ToolMessage(call.id, call.name, "(no result)", True))
        for call, sent in zip(asked, after.calls if after else (), strict=True)
    ]
    said = [m for m in messages if isinstance(m, UserMessage)]
    text = "\n\n".join([m.text for m in said if m.text.strip()])
    media = [item for m in said for item in m.media]
    return UserTurn(after, results, text if text or media or results else EMPTY_TEXT, media)


def _as_shown(wire: TurnEncoder, result: ToolMessage) -> ToolMessage:
    """A result with a note in place of any media that this model cannot take."""
    if not result.media or all(map(wire.shows, result.media)):
        return result
    notes = [
        f"(Attachment {number} is left out, since you cannot be shown {media.media_type}.)"
        for number, media in enumerate(result.media, 1)
        if not wire.shows(media)
    ]
    shown = tuple(filter(wire.shows, result.media))
    return replace(result, text="\n".join([result.text, *notes]), media=shown)


def _assistant_turn(wire: TurnEncoder, message: AssistantMessage, ids: set[str]) -> AssistantTurn:
    native = message.native.data if message.native and message.native.endpoint == wire.tag else None
    calls = []
    for call in message.calls:
        id, arguments = call.id, call.arguments
        if id in ids or (native is None and not wire.takes_id(id)):
            # Nine letters and digits suit every server. The same history gets the same ids.
            id = hashlib.sha256(encode([id, len(ids)])).hexdigest()[:9]
        ids.add(id)
        if not is_object(arguments):
            arguments = encode({"invalid_arguments": arguments[:_LONGEST_UNPARSED]}).decode()
        calls.append(Call(id, portable_name(call.name), arguments))
    text = message.text if message.text.strip() else ""
    if message.citations and native is None:
        text = _with_sources(text, message.citations)
    return AssistantTurn(text, calls, native)


def _with_sources(text: str, citations: Sequence[Citation]) -> str:
    """Another model is not sent the searches, but may be asked where a claim came from."""
    urls = dict.fromkeys(each.url for each in citations if each.url not in text)
    return f"{text}\n\n(Sources: {' '.join(urls)} )".lstrip() if urls else text


def with_calls_restored(
    native: list[Json], is_call: Callable[[Json], bool], calls: list[Json]
) -> list[Json]:
    """An endpoint's own items in their order, with each call's placeholder filled from `calls`."""
    remaining = iter(calls)
    items = []
    for item in native:
        if not is_call(item):
            items.append(item)
        elif call := next(remaining, None):
            items.append(item | call)
    return [*items, *remaining]
