"""How a node ended, and how a failure climbs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from rabbet.events import Failure, FailureKind

HALTS = ("stopped", "budget")
"""Nothing catches these."""


class Origin(Struct, frozen=True):
    """Where a failure that is still climbing began."""

    error: Failure
    path: str
    keys: tuple[str, ...] = ()
    """The visits that a resume must try afresh."""

    @property
    def halts(self) -> bool:
        return self.error.kind in HALTS


class Ending(Struct, frozen=True):
    output: Any = None
    """None is absence: the language has no null."""
    error: Failure | None = None
    origin: Origin | None = None
    """Set until the failure is caught."""

    @property
    def value(self) -> dict[str, Any]:
        """As addresses and conditions read it."""
        if self.error:
            return {"ok": False, "error": self.error.to_dict()}
        return {"ok": True} if self.output is None else {"ok": True, "output": self.output}


STOPPED = Failure("stopped", "the run was stopped")
CANCELLED = Ending(error=Failure("cancelled", "another branch failed first"))


class NodeFailed(Exception):
    """Raised in a node's generator to end it with a failure that begins there."""

    def __init__(self, kind: FailureKind, message: str, key: str | None = None) -> None:
        self.error = Failure(kind, message)
        self.keys = (key,) if key else ()


def climbed(origins: Sequence[Origin], also: Sequence[str] = ()) -> Ending:
    """A block's ending when these failures, in written order, reach it."""
    first = next((origin for origin in origins if origin.halts), origins[0])
    kind = first.error.kind if first.halts or first.error.kind == "cancelled" else "child"
    keys = (*(key for origin in origins for key in origin.keys), *also)
    return Ending(
        error=Failure(kind, f"{first.path} failed ({first.error.kind}): {first.error.message}"),
        origin=Origin(first.error, first.path, keys),
    )
