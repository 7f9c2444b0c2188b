"""What a run's session needs of the store: an append-only list of facts, behind a lease."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, Protocol

from msgspec import Struct


class Fact(Struct, frozen=True, omit_defaults=True, tag_field="fact"):
    """Something that happened and cannot be worked out again. Its tag and fields are stored."""

    records_effect: ClassVar[bool] = False
    """It says what was paid for or done, so a write of it that fails is tried once more."""
    ends_reply: ClassVar[bool] = True
    """Whether a reply that its turn was writing is over by now."""

    key: str
    """The visit or turn that it belongs to; empty for the run as a whole."""


class Entry(Struct, frozen=True, gc=False):
    """A fact as the journal keeps it."""

    seq: int
    """Grows with each fact of a run, in the order written."""
    time: float
    fact: Fact


class Lease(Struct, frozen=True):
    """The right to write a run's facts, or those of one of its visits."""

    run: str
    visit: str
    fence: int
    """Differs for each new holder, so that a holder who was replaced can write no more."""


class Draft(Struct, frozen=True):
    """The `text` or the `reasoning` of a reply so far. It is no fact, and is not kept."""

    key: str
    kind: str
    after: int
    """The `seq` of the journal when the reply began."""
    text: str


class Listener(Protocol):
    """Is told what other processes do to a run that this one holds."""

    heard: int
    """The `seq` up to which it knows the answers and stops."""

    def hear(self, signals: Sequence[Entry]) -> None: ...

    def wrote(self, seq: int, facts: Sequence[Fact]) -> None:
        """Its own write has committed, and the last of the facts has this `seq`."""

    def lose_lease(self) -> None: ...

    def drafts(self) -> list[Draft]:
        """Its replies in flight. It is asked only while a dashboard shows the run."""


class Journal(Protocol):
    """`rabbet.store.Store` implements this, and documents each method."""

    async def append(self, run: str, facts: Sequence[Fact], lease: Lease | None) -> None: ...

    async def read_keys(
        self, run: str, keys: Collection[str], kinds: Collection[type[Fact]] = ()
    ) -> list[Entry]: ...

    async def read_kinds(self, run: str, kinds: Collection[type[Fact]]) -> list[Entry]: ...

    async def read_turns(
        self, run: str, key: str, kinds: Collection[type[Fact]] = ()
    ) -> list[Entry]: ...

    async def read_under(
        self, run: str, prefix: str, kinds: Collection[type[Fact]] = ()
    ) -> list[Entry]: ...

    async def signals(self, run: str, after: int = 0) -> list[Entry]: ...

    def watch(self, lease: Lease, listener: Listener) -> AbstractContextManager[None]: ...

    async def renew(self, lease: Lease) -> None: ...

    async def let_go(
        self, lease: Lease, facts: Sequence[Fact], unless_answered: Collection[str] = ()
    ) -> bool: ...

    async def release(self, lease: Lease) -> None: ...

    async def keep_file(self, run: str, digest: str, data: bytes) -> None:
        """Store a file with a run, under the SHA-256 of its content, unless the run has it."""

    async def read_file(self, run: str, digest: str) -> bytes | None:
        """The content that a run has under this SHA-256, if any."""
