"""A run's stream: the text, calls and results of all its agents, which a reader can leave and join.

Chunks come from the journal, so any process can read them at any time. While a reply is being
written in this process, its text also comes piece by piece. A cursor says how far the reader is in
the journal, and how much it has had of each reply that is not there yet.
"""

import re
import zlib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from rabbet.agent.facts import AttemptLost, Prompted, Replied
from rabbet.agent.result import ToolCallChunk, ToolResultChunk
from rabbet.agent.turn import shown_arguments
from rabbet.durable.facts import ToolEnded
from rabbet.durable.journal import Entry
from rabbet.durable.keys import VisitKey
from rabbet.durable.live import LiveText, PartialReply
from rabbet.models import Reset, Text

_CURSOR = re.compile(r"(\d{1,15})\.(\d{1,9})((?:~\d{1,10}\.\d{1,10}\.\d{1,10})*)", re.ASCII)
_BEGUN_AGAIN = "the reply was cut off, and is written again"


class RunText(Text, frozen=True, kw_only=True):
    visit: str
    agent: str
    turn: str
    cursor: str


class RunReset(Reset, frozen=True, kw_only=True):
    visit: str
    agent: str
    turn: str
    cursor: str


class RunToolCall(ToolCallChunk, frozen=True, kw_only=True):
    visit: str
    agent: str
    turn: str
    cursor: str


class RunToolResult(ToolResultChunk, frozen=True, kw_only=True):
    visit: str
    agent: str
    turn: str
    cursor: str


RunChunk = RunText | RunReset | RunToolCall | RunToolResult
"""The chunks of `Agent.stream`, each with its `visit`, `agent`, `turn` key and `cursor`."""


class _Had(Struct, frozen=True):
    """How much of a reply the reader has had. The checksum shows if it was since written anew."""

    length: int = 0
    checksum: int = 0

    def plus(self, text: str) -> "_Had":
        return _Had(self.length + len(text), _checksum(text, self.checksum))

    def starts(self, text: str) -> bool:
        return self == _Had().plus(text[: self.length])


class StreamReader:
    """Give it a run's entries from the first. It yields only what comes after the cursor."""

    def __init__(self, after: str | None) -> None:
        if not (parts := _CURSOR.fullmatch("0.0" if after is None else str(after))):
            raise ValueError(f"{after!r:.80} is not the `cursor` of a chunk")
        self.seq = 0
        """The last entry that it has been given."""
        self._next = int(parts[1]), int(parts[2])
        """The entry, and the chunk of that entry, that the reader is to get next."""
        had = (map(int, each.split(".")) for each in parts[3].split("~")[1:])
        self._had = {turn: _Had(length, checksum) for turn, length, checksum in had}
        """By the checksum of the turn's key."""
        self._following: dict[str, tuple[PartialReply, int]] = {}
        self._agents: dict[str, str] = {}
        self._calls: dict[str, list[tuple[str, str]]] = {}

    def read(self, entry: Entry) -> Iterator[RunChunk]:
        fact, self.seq = entry.fact, entry.seq
        key = fact.key
        if isinstance(fact, Prompted):
            self._agents[key] = fact.agent
        elif isinstance(fact, Replied):
            self._calls[key] = [(call.id, call.name) for call in fact.message.calls]
            if self._is_unread(0):
                yield from self._reset_unless(key, fact.message.text, _BEGUN_AGAIN)
                rest = fact.message.text[self._had.pop(_checksum(key), _Had()).length :]
                self._following.pop(key, None)
                self._next = self.seq, 1
                if rest:
                    yield RunText(rest, **self._about(key))
            for number, call in enumerate(fact.message.calls, 1):
                if self._is_unread(number):
                    self._next = self.seq, number + 1
                    yield RunToolCall(call.id, call.name, shown_arguments(call), **self._about(key))
        elif isinstance(fact, AttemptLost) and self._is_unread(0):
            self._next = self.seq, 1
            yield from self._reset_unless(key, "", fact.reason)
        elif isinstance(fact, ToolEnded) and key in self._calls and self._is_unread(0):
            self._next = self.seq, 1
            id, name = self._calls[key][fact.call]
            yield RunToolResult(id, name, fact.result, fact.is_error, **self._about(key))

    def read_live(self, live: LiveText) -> Iterator[RunChunk]:
        """The new text of the replies that are being written. Take it all before any `await`."""
        for key, reply in list(live.replies.items()):
            if reply.after > self.seq or key not in self._agents:
                continue
            followed, taken = self._following.get(key, (None, 0))
            pieces = reply.pieces[taken if followed is reply else 0 :]
            text, had = "".join(pieces), self._had.get(_checksum(key), _Had())
            if followed is not reply:
                if len(text) < had.length:
                    continue
                yield from self._reset_unless(key, text, _BEGUN_AGAIN)
                had, taken = self._had.get(_checksum(key), _Had()), 0
                text = text[had.length :]
            self._following[key] = reply, taken + len(pieces)
            if text:
                self._next = max(self._next, (self.seq + 1, 0))
                self._had[_checksum(key)] = had.plus(text)
                yield RunText(text, **self._about(key))

    def _is_unread(self, number: int) -> bool:
        return (self.seq, number) >= self._next

    def _reset_unless(self, key: str, text: str, reason: str) -> Iterator[RunReset]:
        """Have the reader drop what it has had of a reply, unless `text` begins with that."""
        if (had := self._had.get(_checksum(key))) and not had.starts(text):
            del self._had[_checksum(key)]
            yield RunReset(reason, **self._about(key))

    def _about(self, key: str) -> dict[str, Any]:
        had = "".join(f"~{turn}.{each.length}.{each.checksum}" for turn, each in self._had.items())
        return {
            "visit": str(VisitKey.parse(key).path),
            "agent": self._agents[key],
            "turn": key,
            "cursor": f"{self._next[0]}.{self._next[1]}{had}",
        }


def _checksum(text: str, start: int = 0) -> int:
    return zlib.crc32(text.encode(errors="replace"), start)
