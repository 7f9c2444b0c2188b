"""The kinds of visit that a flow's walk asks for. Each holds all that its performer needs."""

from typing import Any

from msgspec import Struct

from rabbet.durable import walk
from rabbet.durable.questions import Question as Question
from rabbet.durable.walk import Failed as Failed
from rabbet.durable.walk import Ok as Ok
from rabbet.values.types import ValueType


class _Visit(walk.Visit, frozen=True, kw_only=True):
    copy: tuple[str, ...] = ()
    """The copies of the working tree that it is in, outermost first."""
    continues: str | None = None
    """The key of an earlier attempt whose outcome is unknown, and whose call this one finishes."""


class AgentVisit(_Visit, frozen=True, kw_only=True, tag="agent"):
    kind = "agent"

    agent: str
    prompt: str
    output: ValueType | None = None
    ledger: list[dict[str, str]] | None = None
    """The open obligations, where the answer is a `verdict` call."""
    earlier: tuple[str, ...] = ()
    """The keys of the turns before it in the same conversation."""
    model: str | None = None
    """The node's, its flow's or its callers'."""
    settings: dict[str, Any] = {}
    """The fields of `Settings` that the node sets."""
    timeout: float

    @property
    def after(self) -> str | None:
        return self.earlier[-1] if self.earlier else None

    @property
    def detail(self) -> dict[str, Any]:
        return {"agent": self.agent} | ({"ledger": self.ledger} if self.ledger else {})


class ToolVisit(_Visit, frozen=True, kw_only=True, tag="tool"):
    kind = "tool"
    writes_first = True

    tool: str
    args: dict[str, Any]
    json_args: tuple[str, ...] = ()
    output: ValueType | None
    timeout: float | None = None

    @property
    def detail(self) -> dict[str, Any]:
        return {"tool": self.tool, "args": self.args}


class AskVisit(_Visit, frozen=True, kw_only=True, tag="ask"):
    kind = "ask"

    question: Question
    items: tuple[Any, ...] = ()
    """Those of the maps around it: the same words about another item are another question."""
    timeout: float | None = None

    @property
    def detail(self) -> dict[str, Any]:
        return {"question": self.question.question}


class WaitVisit(_Visit, frozen=True, kw_only=True, tag="wait"):
    kind = "wait"

    seconds: float

    @property
    def detail(self) -> dict[str, Any]:
        return {"seconds": self.seconds}


class CheckVisit(_Visit, frozen=True, kw_only=True, tag="check"):
    kind = "check"

    script: str
    timeout: float

    @property
    def detail(self) -> dict[str, Any]:
        return {"script": self.script}


class CommitVisit(_Visit, frozen=True, kw_only=True, tag="commit"):
    kind = "commit"

    message: str

    @property
    def detail(self) -> dict[str, Any]:
        return {"message": self.message}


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

    @property
    def detail(self) -> dict[str, Any]:
        return {"copies": self.names}


Visit = (
    AgentVisit
    | ToolVisit
    | AskVisit
    | WaitVisit
    | CheckVisit
    | CommitVisit
    | DiffVisit
    | OpenVisit
    | LandVisit
)


class Forgotten(Struct, frozen=True, tag="forgotten"):
    """Stands, in a replay, for an outcome that a resume set aside: the visit is tried afresh.

    Attributes:
        outcome: The outcome that was set aside.
    """

    outcome: Ok | Failed
