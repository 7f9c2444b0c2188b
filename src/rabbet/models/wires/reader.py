"""`Reader`: the base class for reading a reply's text, tool calls, usage and finish reason."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from rabbet.events import Tokens
from rabbet.models.codec import decode, encode, well_formed
from rabbet.models.messages import AssistantMessage, Call, Citation, Native
from rabbet.models.model import FinishReason, ModelError, Reply, Usage
from rabbet.models.pieces import Pieces
from rabbet.models.providers import Provider

Json = dict[str, Any]
RawCall = tuple[Any, Any, Any]
"""A call's id, name and arguments, of whatever types the server gave them."""
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What data of an unexpected shape raises."""


class ReplySource(Protocol):
    """What a reader needs to know about the wire whose request it reads the reply to."""

    provider: Provider
    model: str
    tag: str
    takes_id: Callable[[str], object]


class Reader(ABC):
    """Reads one reply. Data of an unexpected shape raises `TypeError`, `KeyError` or the like.

    Args:
        wire: The wire that wrote the request.
    """

    def __init__(self, wire: ReplySource) -> None:
        self.wire = wire
        self.ending: FinishReason | None = None
        """Set once the server has said that the model finished."""
        self.is_done = False
        """Whether nothing more is to be read from this body."""
        self.counts: Json = {}
        self.billed: float | None = None
        self.refusal = ""
        """The server's reason, if it gave one for a reply that ends as `filtered`."""
        self.partial: Pieces | None = None
        """For a `partial` request, this takes the reasoning and the arguments as they arrive."""
        self._is_apart = False
        self._earlier_searches = 0
        self._earlier = Tokens()
        self._text: list[str] = []
        self._pending_surrogate = ""

    @abstractmethod
    def event(self, data: bytes) -> str:
        """Take in one streamed event, and return the text that it adds to the answer.

        Args:
            data: The data of one server-sent event.
        """

    @abstractmethod
    def whole(self, document: Any) -> str:
        """Take in a reply that was not streamed, and return its text.

        Args:
            document: The response's body, as JSON data.
        """

    @abstractmethod
    def tokens(self) -> Tokens | None:
        """The server's `counts` as `Tokens`, or None if they are too incomplete to be priced."""

    @abstractmethod
    def parts(self) -> tuple[list[RawCall], Any]:
        """The tool calls, and any provider-specific data that must be sent back with them."""

    def searches(self) -> int:
        """How many web searches the server's `counts` report."""
        return 0

    def citations(self, text: str, native: Any) -> Iterable[Citation]:
        """The web pages that the reply draws on.

        Args:
            text: The reply's whole text, in which their positions are counted.
            native: The provider-specific data that `parts` gave.
        """
        return ()

    def goes_on(self) -> bool:
        """Whether the server paused its reply, and will send the rest to a `continued` request."""
        return False

    def continued(self, body: Json) -> Json:
        """The request's body, changed to ask for the rest of a paused reply if there is one.

        Args:
            body: The body of the original request.
        """
        return body

    def start_next_part(self) -> None:
        """Add up the usage so far, and get ready to read the rest of a paused reply."""
        self._earlier += self.tokens() or Tokens()
        self._earlier_searches += self.searches()
        self.counts, self.ending, self.is_done = {}, None, False

    def start_paragraph(self) -> None:
        """Keep the next piece of text apart from any before it."""
        self._is_apart = any(self._text)

    def say(self, text: str) -> str:
        """Add a piece to the reply's text, and return the part of it that can be shown now.

        Args:
            text: The piece, which may end in half of a surrogate pair.
        """
        if self._is_apart and text:
            text, self._is_apart = f"\n\n{text}", False
        if not text.isascii() or self._pending_surrogate:
            text, self._pending_surrogate = self._pending_surrogate + text, ""
            if "\ud800" <= text[-1:] <= "\udbff":  # The next delta may hold the other half.
                text, self._pending_surrogate = text[:-1], text[-1]
            text = well_formed(text)
        self._text.append(text)
        return text

    def count(self, usage: Any) -> None:
        """Note a usage report. Counts are cumulative, so each replaces the last unless blank.

        Args:
            usage: The server's usage object. Anything but a dict is ignored.
        """
        if isinstance(usage, dict):
            for name, value in usage.items():
                if value or self.counts.get(name) is None:
                    self.counts[name] = value

    def lost(self) -> Usage | None:
        """What an attempt that failed is known to have used."""
        tokens = self._earlier + (self.tokens() or Tokens())
        if not tokens.total:
            return None
        return self._usage(tokens, counted=True)

    def _usage(self, tokens: Tokens, *, counted: bool) -> Usage:
        wire, searches = self.wire, self._earlier_searches + self.searches()
        return Usage(wire.provider.name, wire.model, tokens, counted, self.billed, searches)

    def reply(self) -> Reply:
        """The finished reply. Raises `ModelError` if the server stopped before its end."""
        if (ending := self.ending) is None:
            raise ModelError("the reply stopped before its end", "transient")
        wire, tokens = self.wire, self.tokens()
        # A refusal withdraws whatever calls came before it.
        written, data = ([], None) if ending == "filtered" else self.parts()
        calls = _calls(written, is_cut=ending == "length")
        if ending in ("stop", "tool_calls"):  # Servers mix these up, so go by the calls.
            ending = "tool_calls" if calls else "stop"
        text = well_formed("".join(self._text) + self._pending_surrogate)
        cited = () if ending == "filtered" else tuple(dict.fromkeys(self.citations(text, data)))
        if data is None and (cited or not all(wire.takes_id(call.id) for call in calls)):
            data = {}  # This records which endpoint wrote the reply, so it gets it back unchanged.
        # Encoding it mends its text, and leaves only the types that a store can hold.
        native = None if data is None else Native(wire.tag, decode(encode(data)))
        message = AssistantMessage(text, calls, native, citations=cited)
        total = self._earlier + tokens if tokens else self._earlier
        usage = self._usage(total, counted=tokens is not None)
        return Reply(message, usage, ending, well_formed(self.refusal))


def _calls(written: list[RawCall], *, is_cut: bool) -> tuple[Call, ...]:
    calls: dict[str, Call] = {}
    for position, (id, name, arguments) in enumerate(written, 1):
        id = well_formed(id) if isinstance(id, str) else ""
        if not id.strip() or id in calls:
            id = os.urandom(5).hex()[:9]
        text = field_text(arguments)
        if not text.strip() and not (is_cut and position == len(written)):
            text = "{}"
        calls[id] = Call(id, well_formed(field_text(name)), well_formed(text))
    return tuple(calls.values())


def field_text(value: Any) -> str:
    """Read a field that should be a string. Null gives "", and any other value gives its JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else encode(value).decode()


def read_count(counts: Any, *path: str) -> int | None:
    """The token count at `path`, or None if what is there is not a valid count."""
    for name in path:
        if not isinstance(counts, dict):
            return None
        counts = counts.get(name)
    if type(counts) is str and counts.isdecimal() and len(counts) < 16:
        return int(counts)
    is_number = type(counts) is int or isinstance(counts, float)
    return int(counts) if is_number and 0 <= counts < 2**53 else None
