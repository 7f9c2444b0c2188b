"""What is happening just now, for the readers of a run's stream: replies, and calls' progress.

Everything else in a stream comes from the journal. A reply leaves here just before it goes there.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from msgspec import Struct

from rabbet.durable.facts import Ended
from rabbet.durable.journal import Draft, Entry, Fact

_KEPT_FOR_READERS = 8
"""The newest entries, which spare a reader that keeps up a trip to the store."""
LONGEST_DRAFT = 20_000
"""A dashboard is sent only the end of a longer reply in flight."""


class ProgressChunk(Struct, frozen=True):
    """What a tool has said with `context.progress`. `id` and `name` are those of its call."""

    kind: ClassVar[Literal["progress"]] = "progress"

    id: str
    name: str
    message: str


class PartialReply(Struct):
    after: int
    """The `seq` of the journal when the reply began. A reader must have come that far first."""
    pieces: list[str] = []


class LiveText:
    """It belongs to the event loop that made it. An agent in a sync tool writes from another."""

    def __init__(self) -> None:
        self.replies: dict[tuple[str, str], PartialReply] = {}
        """By the key of their turn, and their kind: `text` or `reasoning`."""
        self.latest: dict[str, dict[str, tuple[int, Any]]] = {}
        """By key and by call: the newest partial answer or progress, with the `seq` it follows."""
        self.is_partial = False
        """Whether a reader has asked for more than text."""
        self.seq = 0
        """How far the journal is known to go."""
        self.calls: set[tuple[str, int]] = set()
        """The tool calls that are under way, which an interruption would leave in doubt."""
        self.has_ended = False
        """Whether `seq` is that of the holder's last fact."""
        self._is_read = False
        self._recent: deque[Entry] = deque(maxlen=_KEPT_FOR_READERS)
        self._thread = threading.get_ident()
        self._loop = asyncio.get_running_loop()
        self._change: asyncio.Future[None] | None = None

    def add(self, key: str, chunk: Any) -> None:
        if chunk.kind not in ("text", "reasoning"):
            self.latest.setdefault(key, {})[getattr(chunk, "id", "")] = self.seq, chunk
        elif reply := self.replies.get((key, chunk.kind)):
            reply.pieces.append(chunk.text)
        else:
            self.replies[key, chunk.kind] = PartialReply(self.seq, [chunk.text])
        self.notify()

    def drop(self, key: str) -> None:
        self.replies.pop((key, "text"), None)
        self.replies.pop((key, "reasoning"), None)
        self.latest.pop(key, None)

    def drafts(self) -> list[Draft]:
        found = []
        for (key, kind), reply in self.replies.copy().items():
            text = "".join(reply.pieces)
            end = text if len(text) <= LONGEST_DRAFT else f"…{text[-LONGEST_DRAFT:]}"
            found.append(Draft(key, kind, reply.after, end))
        return found

    def advance(self, seq: int, facts: Sequence[Fact]) -> None:
        if self._is_read or len(facts) == seq:  # A launch comes before any reader can.
            first = seq - len(facts) + 1
            self._recent.extend(Entry(at, 0, fact) for at, fact in enumerate(facts, first))
        self.seq = max(self.seq, seq)
        self.has_ended = any(isinstance(fact, Ended) and not fact.key for fact in facts[-1:])
        self.notify()

    def entries_after(self, seq: int) -> list[Entry]:
        """The next entries, if they are still in memory. They have no times."""
        entries: list[Entry] = []
        for entry in tuple(self._recent):
            if entry.seq == seq + len(entries) + 1:
                entries.append(entry)
        return entries

    def next_change(self) -> asyncio.Future[None]:
        """Done once there is new text or a new fact. It is shared, so nobody may cancel it."""
        self._is_read = True
        self._change = self._change or self._loop.create_future()
        return self._change

    def notify(self) -> None:
        change, self._change = self._change, None
        if change and self._thread == threading.get_ident():
            _finish(change)
        elif change and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(_finish, change)


def _finish(change: asyncio.Future[None]) -> None:
    if not change.done():
        change.set_result(None)
