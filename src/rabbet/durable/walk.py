"""`Walk`: a program as a state machine, which asks for visits and is told their outcomes.

A walk does no I/O and reads no clock. What it asks for next depends only on the outcomes that it
has been fed and on their order, so feeding it a journal brings it back to where the run was.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from msgspec import Struct

from rabbet.events import Failure, FailureKind

HALTS = ("stopped", "budget")
"""The failures that end a run at once. Nothing catches them, and a resume goes on in mid-visit."""

STOPPED = Failure("stopped", "the run was stopped")


class Visit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One attempt at one piece of work. It is JSON, so that another machine can perform it."""

    kind: ClassVar[str]
    writes_first: ClassVar[bool] = False
    """Whether it writes to the run's log before it acts, so that facts can wait for that write."""

    key: str
    """Unique in the run: the path, `@`, and the attempt, as in `deliver#2/work[1]/code@1`."""
    path: str

    @property
    def detail(self) -> dict[str, Any]:
        """What the journal keeps of it, for people to read."""
        return {}


class Ok(Struct, frozen=True, omit_defaults=True, tag="ok"):
    """A visit went well.

    Attributes:
        value: Its output. For a verdict, the call's arguments.
    """

    value: Any = None
    data: dict[str, Any] = {}
    """What else a workflow needs in order to replay it, such as its time."""


class Failed(Struct, frozen=True, omit_defaults=True, tag="failed"):
    """A visit failed.

    Attributes:
        kind: The kind of failure, which a flow's conditions can test.
        message: What went wrong, for people to read.
    """

    kind: FailureKind
    message: str
    final: bool = False
    """A person decided it, so no `retry` may overrule them."""
    unfinished: bool = False
    """It may have had effects, so the next attempt goes on from it and does not start over."""
    data: dict[str, Any] = {}
    """As for `Ok`. It holds a step's exception."""


class Origin(Struct, frozen=True):
    """Where a failure that nothing has caught began."""

    error: Failure
    path: str
    keys: tuple[str, ...] = ()
    """The visits that a resume must try afresh."""

    @property
    def halts(self) -> bool:
        return self.error.kind in HALTS


class Ending(Struct, frozen=True):
    """How a node, or a whole walk, ended.

    Attributes:
        error: Why it failed, or None if it went well.
    """

    output: Any = None
    """None means that there is no output: the flow language has no null."""
    error: Failure | None = None
    origin: Origin | None = None
    """Set until the failure is caught."""
    caught: int = 0
    """For a whole walk that went well: how many of its visits failed all the same."""

    @property
    def value(self) -> dict[str, Any]:
        """The ending as addresses and conditions read it."""
        if self.error:
            return {"ok": False, "error": self.error.to_dict()}
        return {"ok": True} if self.output is None else {"ok": True, "output": self.output}


class Node(Protocol):
    """A part of a program that a walk enters and leaves."""

    kind: ClassVar[str]
    is_block: ClassVar[bool]
    """Whether it holds other nodes. If not, its visits say all that there is to say about it."""


class Entered(Struct, frozen=True):
    """The walk has come to a node.

    Attributes:
        path: The path of this visit to the node.
        node: The node.
    """

    path: str
    node: Node


class Left(Struct, frozen=True):
    """The walk has finished with a node.

    Attributes:
        path: The path of this visit to the node.
        node: The node.
        ending: Its output, or its failure.
        skipped: Whether its `when` was false.
        computed: Whether the walk works out the output by itself, with no visit.
    """

    path: str
    node: Node
    ending: Ending
    skipped: bool = False
    computed: bool = False


class Withdrawn(Struct, frozen=True):
    """A visit left `pending` unfinished, and is to be cancelled.

    Attributes:
        key: The visit's key.
    """

    key: str


Change = Entered | Left | Visit | Withdrawn


class Walk(Protocol):
    """Perform what is `pending` and `feed` each outcome, until there is a `result`."""

    @property
    def pending(self) -> Mapping[str, Visit]:
        """The visits to perform now, by key."""

    @property
    def result(self) -> Ending | None: ...

    def feed(self, key: str, outcome: Ok | Failed) -> None: ...

    def take_changes(self) -> list[Change]:
        """What has happened since the last call, in order."""

    def stop(self) -> None:
        """End the walk where it stands, and withdraw every pending visit."""

    def close(self) -> None:
        """Let go of what the walk holds. It is not used again."""


class IdleWalk:
    """Stands in for a walk that runs in another process. It asks for nothing."""

    pending: Mapping[str, Visit] = {}
    result: Ending | None = None

    def feed(self, key: str, outcome: Ok | Failed) -> None:
        pass

    def take_changes(self) -> list[Change]:
        return []

    def stop(self) -> None:
        pass

    def close(self) -> None:
        pass
