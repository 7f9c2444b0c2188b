"""The port to a run's append-only record. Unlike the bus, it may never drop an error."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct


class Fact(Struct, frozen=True, omit_defaults=True, tag_field="fact"):
    """Something that happened and cannot be worked out again. Its tag and fields are stored."""

    key: str
    """The visit or turn that it belongs to; empty for the run as a whole."""


class Entry(Struct, frozen=True):
    seq: int
    """Grows with each fact of a run, in the order written."""
    time: float
    fact: Fact


class Lease(Struct, frozen=True):
    """The right to write a run's facts, or those of one of its visits."""

    run: str
    visit: str
    fence: int
    """Higher for each new holder, so that a holder who was replaced can write no more."""


class Journal(Protocol):
    async def append(self, run: str, facts: Sequence[Fact], lease: Lease | None) -> None:
        """Return once all of `facts` are durable. Only an answer or a stop needs no lease."""

    async def read(self, run: str, after: int = 0) -> list[Entry]: ...
