"""What a run's journal holds besides its agents' turns. Tags and fields are the stored format."""

from typing import Any, Literal

from msgspec import Struct

from rabbet.agent.facts import TurnFact
from rabbet.durable.journal import Fact
from rabbet.events import Failure, Spend, Step
from rabbet.flow.snapshot import Snapshot
from rabbet.flow.walk.visits import Failed, Ok, Question

Status = Literal["running", "waiting", "done", "failed", "stopped", "interrupted"]
AskMode = Literal["prompt", "park", "default"]


class Options(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a run was asked for. The budget is the one in force, whoever set it."""

    tree: str
    model: str | None = None
    default_model: str | None = None
    """The configured default at launch, so that a resume uses the same."""
    timeout: float | None = None
    max_tokens: int | None = None
    max_usd: float | None = None
    ask: AskMode = "default"
    temporal: dict[str, str] | None = None
    """Where the run's workflow lives, if on Temporal. Never a key."""


class Launched(Fact, frozen=True, tag="launched"):
    """The first fact of a flow's run."""

    snapshot: Snapshot
    input: Any
    options: Options
    semantics: int
    """The version of the walker's rules that the rest of the journal follows."""
    rerun_of: str | None = None
    rerun_from: str | None = None
    """The visit that a rerun forces."""


class Resumed(Fact, frozen=True, tag="resumed"):
    options: Options
    forgotten: tuple[str, ...] = ()
    """The keys of visits whose outcomes so far are set aside."""


class BlockEntered(Fact, frozen=True, tag="block-entered"):
    """Keyed by visit path, as is `NodeLeft`."""

    kind: str


class NodeLeft(Fact, frozen=True, tag="node-left"):
    """A block ended, or a leaf failed. A leaf that went well has only its `VisitDone`."""

    kind: str
    error: Failure | None = None


class VisitBegun(Fact, frozen=True, tag="visit-begun"):
    kind: str
    detail: dict[str, Any] = {}
    """For people: `agent` and `ledger`; `tool` and `args`; `question`; `script`; `message`."""


class VisitDone(Fact, frozen=True, tag="visit-done"):
    """An outcome that was fed to the walker. Resume feeds them again, in the order written."""

    outcome: Ok | Failed


class Wait(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that only a person can settle.

    A `question` is answered as its `Question` says, an `approval` with a boolean, and a `doubt`
    (a call that a crash cut off) with "retry" or "fail".
    """

    id: str
    """Unique in the run, and the same each time the visit comes to it."""
    visit: str
    """The visit's path."""
    kind: Literal["question", "approval", "doubt"]
    question: Question | None = None
    tool: str | None = None
    args: Any = None
    deadline: float | None = None


class Parked(Fact, frozen=True, tag="parked"):
    """`wait` is open until it is answered, its visit is done or left, or the run is over."""

    wait: Wait


class Answered(Fact, frozen=True, tag="answered"):
    wait: str
    value: str | bool


class StopAsked(Fact, frozen=True, tag="stop-asked"):
    pass


class Branched(Fact, frozen=True, tag="branched"):
    """A `commit` visit is about to commit on the run's branch."""

    branch: str
    head: str | None
    """The commit that it starts from, by which a resume tells whether it got that far."""


class TreeRead(Fact, frozen=True, tag="tree-read"):
    """An agent's visit read the working tree, whose content had this hash."""

    state: str


class Reused(Fact, frozen=True, tag="reused"):
    """A rerun took this visit's outcome from another run. Its turns are copied, unpriced."""

    run: str
    source: str
    """The visit's key there."""
    saved: Spend


class Ended(Fact, frozen=True, tag="ended"):
    """A process let go of the run. Only `done` is final: after the others, a resume may follow."""

    status: Status
    output: Any = None
    error: Failure | None = None
    path: str | None = None


class AgentBegun(Fact, frozen=True, tag="agent-begun"):
    """A library agent's run as `record()` heard it: the first fact, or a delegate's, by its key."""

    agent: str
    model: str
    input: str
    instructions: str = ""
    conversation: str | None = None


class StepHeard(Fact, frozen=True, tag="step-heard"):
    step: Step


AnyFact = (
    TurnFact
    | Launched
    | Resumed
    | BlockEntered
    | NodeLeft
    | VisitBegun
    | VisitDone
    | Parked
    | Answered
    | StopAsked
    | Branched
    | TreeRead
    | Reused
    | Ended
    | AgentBegun
    | StepHeard
)
