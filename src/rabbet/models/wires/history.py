"""A conversation as a strict server takes it, whoever wrote it, with each message encoded once.

Turns alternate, none is empty, every call has a name, an object for arguments, an id of its own
and one result, and no endpoint is sent another's reasoning.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from rabbet.models.codec import encode, is_object
from rabbet.models.messages import AssistantMessage, Call, Media, Message, ToolMessage, UserMessage
from rabbet.models.model import portable_name
from rabbet.models.wires.reader import Json

if TYPE_CHECKING:
    from rabbet.models.wires.wire import Wire

NOTHING = "(empty)"
"""Stands for a blank text, which some servers refuse."""
_LONGEST_UNPARSED = 2000


class Answer(Struct):
    """The model's turn."""

    text: str
    calls: list[Call]
    native: Any
    """None unless this endpoint wrote it."""


class Prompt(Struct):
    """All that lies between two of the model's turns: results first, then what the user said."""

    after: Answer | None
    results: list[tuple[Call, ToolMessage]]
    text: str
    media: list[Media]


class _Transcript:
    """An encoded history. It is kept on its last message, where the next step finds it."""

    __slots__ = ("answer", "before", "encoded", "ids", "quirks")

    def __init__(self, wire: Wire) -> None:
        self.quirks = wire.quirks
        self.before: Sequence[Message] = ()
        """The messages before the one that keeps it. With that one, it would be a cycle."""
        self.encoded = b""
        self.ids: set[str] = set()


def encode_history(wire: Wire, messages: Sequence[Message]) -> bytes:
    """The messages' JSON, separated by commas."""
    if not messages:
        return b""
    transcript, done = _resumed(wire, messages)
    if items := _items(wire, messages[done:], transcript.ids):
        fresh = encode(items)[1:-1]
        transcript.encoded = b",".join((transcript.encoded, fresh)) if done else fresh
    encoded, transcript.before = transcript.encoded, messages[:-1]
    if not isinstance(messages[-1], AssistantMessage):
        messages[-1].encodings[wire.tag] = transcript
    return encoded


def _resumed(wire: Wire, messages: Sequence[Message]) -> tuple[_Transcript, int]:
    """Take over an earlier step's transcript, and say how many of the messages it covers."""
    for position in range(len(messages) - 1, -1, -1):
        if transcript := messages[position].encodings.pop(wire.tag, None):
            done = position + 1
            ends_a_turn = done == len(messages) or _is_answer(messages[done])
            is_same = transcript.quirks is wire.quirks and transcript.before == messages[:position]
            if ends_a_turn and is_same:
                return transcript, done
            break
    return _Transcript(wire), 0


def _is_answer(message: Message) -> bool:
    return isinstance(message, AssistantMessage) and bool(message.calls or message.text.strip())


def _items(wire: Wire, messages: Sequence[Message], ids: set[str]) -> list[Json]:
    items: list[Json] = []
    answer: Answer | None = None
    asked: Sequence[Call] = ()
    between: list[Message] = []
    for message in messages:
        if not isinstance(message, AssistantMessage):
            between.append(message)
        elif _is_answer(message):
            if between or asked:
                items += wire.prompt(_prompt(answer, asked, between))
            answer, asked, between = _answer(wire, message, ids), message.calls, []
            items += wire.answer(answer)
    if between or asked:
        items += wire.prompt(_prompt(answer, asked, between))
    return items


def _prompt(after: Answer | None, asked: Sequence[Call], messages: list[Message]) -> Prompt:
    found = {m.call_id: m for m in messages if isinstance(m, ToolMessage)}
    results = [
        (sent, found.get(call.id) or ToolMessage(call.id, call.name, "(no result)", True))
        for call, sent in zip(asked, after.calls if after else (), strict=True)
    ]
    said = [m for m in messages if isinstance(m, UserMessage)]
    text = "\n\n".join([m.text for m in said if m.text.strip()])
    media = [item for m in said for item in m.media]
    return Prompt(after, results, text if text or media or results else NOTHING, media)


def _answer(wire: Wire, message: AssistantMessage, ids: set[str]) -> Answer:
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
    return Answer(message.text if message.text.strip() else "", calls, native)


def replayed(native: list[Json], is_call: Callable[[Json], bool], calls: list[Json]) -> list[Json]:
    """An endpoint's own items in their order, with each call's place filled from `calls`."""
    remaining = iter(calls)
    items = []
    for item in native:
        if not is_call(item):
            items.append(item)
        elif call := next(remaining, None):
            items.append(item | call)
    return [*items, *remaining]
