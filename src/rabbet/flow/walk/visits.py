"""What the walker asks to have done, and what it is told back.

A visit holds all that its performer needs, and both visits and outcomes are JSON, so they can
be journalled or sent to another machine.
"""

from typing import Any, ClassVar

from msgspec import Struct

from rabbet.events import FailureKind
from rabbet.flow.nodes import Option
from rabbet.values.types import ValueType


class _Visit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: ClassVar[str]

    key: str
    """Unique in the run: the path, `@`, and the attempt, as in `deliver#2/work[1]/code@1`."""
    path: str
    copy: tuple[str, ...] = ()
    """The copies of the working tree that it is in, outermost first."""


class AgentVisit(_Visit, frozen=True, kw_only=True, tag="agent"):
    kind = "agent"

    agent: str
    prompt: str
    output: ValueType | None = None
    ledger: list[dict[str, str]] | None = None
    """The open obligations, where the answer is a `verdict` call."""
    after: str | None = None
    """The key of the turn before it in the same conversation."""
    model: str | None = None
    """The node's, its flow's or its callers'."""
    timeout: float


class ToolVisit(_Visit, frozen=True, kw_only=True, tag="tool"):
    kind = "tool"

    tool: str
    args: dict[str, Any]
    output: ValueType | None
    timeout: float | None = None


class Question(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person is asked. The answer is a boolean if `confirm`, else a string."""

    question: str
    header: str | None = None
    options: tuple[Option, ...] = ()
    custom: bool = False
    """Whether an answer that is none of the options will do."""
    confirm: bool = False
    enough: str | None = None
    default: str | bool | None = None
    material: str = ""
    """The node's `reads`, as Markdown."""


class AskVisit(_Visit, frozen=True, kw_only=True, tag="ask"):
    kind = "ask"

    question: Question
    items: tuple[Any, ...] = ()
    """Those of the maps around it: the same words about another item are another question."""
    timeout: float | None = None


class CheckVisit(_Visit, frozen=True, kw_only=True, tag="check"):
    kind = "check"

    script: str
    timeout: float


class CommitVisit(_Visit, frozen=True, kw_only=True, tag="commit"):
    kind = "commit"

    message: str


class DiffVisit(_Visit, frozen=True, kw_only=True, tag="diff"):
    """Read `diff` for the node at `path`."""

    kind = "diff"


class OpenVisit(_Visit, frozen=True, kw_only=True, tag="open"):
    """Make a copy of the tree, named by this visit's key, for the branch at `path`."""

    kind = "open"


class LandVisit(_Visit, frozen=True, kw_only=True, tag="land"):
    """Apply these copies' patches to the tree, in order.

    Gives `{ landed, refused?, branch? }` for each.
    """

    kind = "land"

    names: tuple[str, ...]


Visit = (
    AgentVisit | ToolVisit | AskVisit | CheckVisit | CommitVisit | DiffVisit | OpenVisit | LandVisit
)


class Ok(Struct, frozen=True, tag="ok"):
    """`value` is the node's output; for a verdict, the call's arguments."""

    value: Any = None


class Failed(Struct, frozen=True, omit_defaults=True, tag="failed"):
    kind: FailureKind
    message: str
    final: bool = False
    """A person decided it, so no `retry` may overrule them."""


class Forgotten(Struct, frozen=True, tag="forgotten"):
    """Stands, in a replay, for an outcome that a resume set aside: the visit is tried afresh."""

    outcome: Ok | Failed
