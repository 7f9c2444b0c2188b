"""How a node fails, and how that failure reaches the blocks around it."""

from collections.abc import Sequence

from rabbet.durable.walk import Ending, Origin
from rabbet.events import Failure, FailureKind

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
