"""A run's stream: the text, calls and results of all its agents, which a reader can leave and join.

Chunks come from the journal, so any process can read them at any time. While a reply is being
written in this process, its text also comes piece by piece. A cursor says how far the reader is in
the journal, and how much it has had of each reply that is not there yet.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from rabbet.agent.facts import AttemptLost, HandedOff, OutputChecked, Prompted, Replied
from rabbet.agent.result import HandoffChunk, PartialChunk, ToolCallChunk, ToolResultChunk
from rabbet.agent.turn import shown_arguments
from rabbet.durable.facts import ToolEnded
from rabbet.durable.journal import Entry
from rabbet.durable.keys import VisitKey
from rabbet.durable.live import LiveText, PartialReply, ProgressChunk
from rabbet.models import Reset, Text
from rabbet.models.model import Reasoning
from rabbet.store.journal.usage import ANSWER_TOOLS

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


class RunReasoning(Reasoning, frozen=True, kw_only=True):
    visit: str
    agent: str
    turn: str
    cursor: str


class RunPartial(PartialChunk, frozen=True, kw_only=True):
    visit: str
    agent: str
    turn: str
    cursor: str


class RunProgress(ProgressChunk, frozen=True, kw_only=True):
    visit: str
    agent: str
    turn: str
    cursor: str


class RunHandoff(HandoffChunk, frozen=True, kw_only=True):
    visit: str
    turn: str
    cursor: str


RunChunk = (
    RunText
    | RunReset
    | RunToolCall
    | RunToolResult
    | RunReasoning
    | RunPartial
    | RunProgress
    | RunHandoff
)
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

    def __init__(self, after: str | None, partial: bool = False) -> None:
        if not (parts := _CURSOR.fullmatch("0.0" if after is None else str(after))):
            raise ValueError(f"{after!r:.80} is not the `cursor` of a chunk")
        self.partial = partial
        self.seq = 0
        """The last entry that it has been given."""
        self._next = int(parts[1]), int(parts[2])
        """The entry, and the chunk of that entry, that the reader is to get next."""
        had = (map(int, each.split(".")) for each in parts[3].split("~")[1:])
        self._had = {turn: _Had(length, checksum) for turn, length, checksum in had}
        """By the `_slot` of the turn's text or reasoning."""
        self._following: dict[int, tuple[PartialReply, int]] = {}
        self._latest: set[object] = set()
        self._agents: dict[str, str] = {}
        self._calls: dict[str, list[tuple[str, str] | None]] = {}
        """Those of each turn's latest reply. One that is held back is None."""
        self._unchecked: dict[str, Replied] = {}

    @property
    def next_seq(self) -> int:
        """The first entry that may have something new for the reader."""
        return self._next[0]

    def read(self, entry: Entry) -> Iterator[RunChunk]:
        fact, self.seq = entry.fact, entry.seq
        key = fact.key
        match fact:
            case Replied():
                yield from self._read_reply(fact)
            case Prompted():
                self._agents[key] = fact.agent
                refused = self._unchecked.pop(key, None)
                if refused and not refused.held and self._takes(0):
                    yield RunReset("a check refused the reply", **self._about(key))
            case HandedOff():
                self._agents[key] = fact.agent
                if self.partial and self._takes(0):
                    yield RunHandoff(**self._about(key))
            case OutputChecked() if reply := self._unchecked.pop(key, None):
                text = reply.message.text if fact.changed is None else fact.changed
                if not reply.held and fact.changed is not None and self._takes(0):
                    yield RunReset("a check changed the reply", **self._about(key))
                if text and (reply.held or fact.changed is not None) and self._takes(1):
                    yield RunText(text, **self._about(key))
            case AttemptLost() if self._takes(0):
                yield from self._reset_unless(key, "text", "", fact.reason)
                yield from self._reset_unless(key, "reasoning", "", fact.reason)
            case ToolEnded() if key in self._calls:
                if (call := self._calls[key][fact.call]) and self._takes(0):
                    yield RunToolResult(*call, fact.result, fact.is_error, **self._about(key))

    def _read_reply(self, fact: Replied) -> Iterator[RunChunk]:
        key, message = fact.key, fact.message
        self._calls[key] = [
            None if fact.held and call.name in ANSWER_TOOLS else (call.id, call.name)
            for call in message.calls
        ]
        if fact.awaits_check and not message.calls:
            self._unchecked[key] = fact
        if self._is_unread(0) and not fact.held:
            yield from self._reset_unless(key, "text", message.text, _BEGUN_AGAIN)
            yield from self._rest_of_reasoning(key, message.reasoning if self.partial else "")
            rest = message.text[self._had.pop(_slot(key, "text"), _Had()).length :]
            self._following.pop(_slot(key, "text"), None)
            self._next = self.seq, 1
            if rest:
                yield RunText(rest, **self._about(key))
        for number, call in enumerate(message.calls, 1):
            if self._calls[key][number - 1] and self._takes(number):
                yield RunToolCall(call.id, call.name, shown_arguments(call), **self._about(key))

    def _rest_of_reasoning(self, key: str, whole: str) -> Iterator[RunChunk]:
        slot = _slot(key, "reasoning")
        had = self._had.get(slot, _Had())
        if len(whole) > had.length and had.starts(whole):
            self._had[slot] = _Had().plus(whole)
            yield RunReasoning(whole[had.length :], **self._about(key))
        self._had.pop(slot, None)
        self._following.pop(slot, None)

    def read_live(
        self, live: LiveText, follows: Callable[[str], bool] = lambda turn: True
    ) -> Iterator[RunChunk]:
        """What is new and not in the journal. Take it all before any `await`.

        The reply of a turn that the reader does not follow comes whole, from the journal.
        """
        live.is_partial |= self.partial
        for (key, kind), reply in list(live.replies.items()):
            is_wanted = (self.partial or kind == "text") and follows(key)
            if is_wanted and reply.after <= self.seq and key in self._agents:
                yield from self._read_pieces(key, kind, reply)
        if not self.partial:
            return
        had, self._latest = self._latest, set()
        for key, by_call in list(live.latest.items()):
            for after, chunk in list(by_call.values()):
                if after > self.seq:
                    continue
                self._latest.add(seen := (key, after, repr(chunk)))
                if seen not in had:
                    self._next = max(self._next, (self.seq + 1, 0))
                    make = RunPartial if isinstance(chunk, PartialChunk) else RunProgress
                    yield make(*astuple(chunk), **self._about(key))

    def _read_pieces(self, key: str, kind: str, reply: PartialReply) -> Iterator[RunChunk]:
        slot = _slot(key, kind)
        followed, taken = self._following.get(slot, (None, 0))
        pieces = reply.pieces[taken if followed is reply else 0 :]
        text, had = "".join(pieces), self._had.get(slot, _Had())
        if followed is not reply:
            if len(text) < had.length:
                return
            yield from self._reset_unless(key, kind, text, _BEGUN_AGAIN)
            had, taken = self._had.get(slot, _Had()), 0
            text = text[had.length :]
        self._following[slot] = reply, taken + len(pieces)
        if text:
            self._next = max(self._next, (self.seq + 1, 0))
            self._had[slot] = had.plus(text)
            yield (RunText if kind == "text" else RunReasoning)(text, **self._about(key))

    def _is_unread(self, number: int) -> bool:
        return (self.seq, number) >= self._next

    def _takes(self, number: int) -> bool:
        """Whether the reader is to get this chunk of the entry. If so, the cursor moves past it."""
        if is_unread := self._is_unread(number):
            self._next = self.seq, number + 1
        return is_unread

    def _reset_unless(self, key: str, kind: str, text: str, reason: str) -> Iterator[RunReset]:
        """Have the reader drop what it has had of a reply, unless `text` begins with that."""
        if (had := self._had.get(_slot(key, kind))) and not had.starts(text):
            for each in ("text", "reasoning"):
                self._had.pop(_slot(key, each), None)
                self._following.pop(_slot(key, each), None)
            yield RunReset(reason, **self._about(key))

    def _about(self, key: str) -> dict[str, Any]:
        had = "".join(f"~{turn}.{each.length}.{each.checksum}" for turn, each in self._had.items())
        return {
            "visit": str(VisitKey.parse(key).path),
            "agent": self._agents.get(key, ""),
            "turn": key,
            "cursor": f"{self._next[0]}.{self._next[1]}{had}",
        }


def _slot(key: str, kind: str) -> int:
    """What a cursor calls the text or the reasoning of a turn's reply."""
    return _checksum(key if kind == "text" else f"{key} {kind}")


def _checksum(text: str, start: int = 0) -> int:
    return zlib.crc32(text.encode(errors="replace"), start)
