"""What the wires share in reading a reply: its text, its calls, its usage and how it ended."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from rabbet.events import Tokens
from rabbet.models.codec import encode, mended, well_formed
from rabbet.models.messages import AssistantMessage, Call, Native
from rabbet.models.model import FinishReason, ModelError, Reply, Usage

if TYPE_CHECKING:
    from rabbet.models.wires.wire import Wire

Json = dict[str, Any]
Written = tuple[Any, Any, Any]
"""A call's id, name and arguments, of whatever types the server gave them."""


class Reader(ABC):
    """Reads one reply. What has not the expected shape raises `TypeError` or the like."""

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.ending: FinishReason | None = None
        """Set once the server has said that the model finished."""
        self.is_done = False
        """Whether nothing more is to be read from this body."""
        self.counts: Json = {}
        self.billed: float | None = None
        self._earlier = Tokens()
        self._text: list[str] = []
        self._half = ""

    @abstractmethod
    def event(self, data: bytes) -> str:
        """Take in one streamed event, and return the text that it adds to the answer."""

    @abstractmethod
    def whole(self, document: Any) -> str:
        """Take in a reply that was not streamed, and return its text."""

    @abstractmethod
    def tokens(self) -> Tokens | None:
        """What `counts` means, or None if it does not say enough to be priced."""

    @abstractmethod
    def parts(self) -> tuple[list[Written], Any]:
        """The calls, and what must go back to this endpoint beside them and the text, or None."""

    def goes_on(self) -> bool:
        """Whether the server paused, and gives the rest in reply to a `continued` request."""
        return False

    def continued(self, body: Json) -> Json:
        return body

    def start_next_part(self) -> None:
        self._earlier += self.tokens() or Tokens()
        self.counts, self.ending, self.is_done = {}, None, False

    def say(self, text: str) -> str:
        if not text.isascii() or self._half:
            text, self._half = self._half + text, ""
            if "\ud800" <= text[-1:] <= "\udbff":  # The next delta may hold the other half.
                text, self._half = text[:-1], text[-1]
            text = well_formed(text)
        self._text.append(text)
        return text

    def count(self, usage: Any) -> None:
        """Counts are cumulative, so a later one replaces an earlier, unless it is blank."""
        if isinstance(usage, dict):
            for name, value in usage.items():
                if value or self.counts.get(name) is None:
                    self.counts[name] = value

    def lost(self) -> Usage | None:
        """What an attempt that failed is known to have used."""
        tokens = self._earlier + (self.tokens() or Tokens())
        if not tokens.total:
            return None
        return Usage(self.wire.provider.name, self.wire.model, tokens, True, self.billed)

    def reply(self) -> Reply:
        if (ending := self.ending) is None:
            raise ModelError("the reply stopped before its end", "transient")
        wire, tokens = self.wire, self.tokens()
        written, data = self.parts()
        calls = _calls(written, is_cut=ending in ("length", "filtered"))
        if ending in ("stop", "tool_calls"):  # Servers mix these two up; the calls tell.
            ending = "tool_calls" if calls else "stop"
        if data is None and not all(wire.takes_id(call.id) for call in calls):
            data = {}  # Only to mark whose ids these are: they go back as they came.
        native = None if data is None else Native(wire.tag, mended(data))
        message = AssistantMessage(well_formed("".join(self._text) + self._half), calls, native)
        total = self._earlier + tokens if tokens else self._earlier
        usage = Usage(wire.provider.name, wire.model, total, tokens is not None, self.billed)
        return Reply(message, usage, ending)


def _calls(written: list[Written], *, is_cut: bool) -> tuple[Call, ...]:
    calls: dict[str, Call] = {}
    for position, (id, name, arguments) in enumerate(written, 1):
        id = well_formed(id) if isinstance(id, str) else ""
        if not id.strip() or id in calls:
            id = os.urandom(5).hex()[:9]
        text = as_text(arguments)
        if not text.strip() and not (is_cut and position == len(written)):
            text = "{}"
        calls[id] = Call(id, well_formed(as_text(name)), well_formed(text))
    return tuple(calls.values())


def as_text(value: Any) -> str:
    """A field that should be a string. Any other JSON value gives its own text."""
    if isinstance(value, str):
        return value
    return "" if value is None else encode(value).decode()


def number(counts: Any, *path: str) -> int | None:
    """The count at `path`, if that is one."""
    for name in path:
        if not isinstance(counts, dict):
            return None
        counts = counts.get(name)
    if type(counts) is str and counts.isdecimal() and len(counts) < 16:
        return int(counts)
    return int(counts) if type(counts) in (int, float) and 0 <= counts < 2**53 else None
