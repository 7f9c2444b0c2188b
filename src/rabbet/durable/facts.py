"""The facts that any run writes: about itself, its visits, its tool calls and its waits.

Tags and fields are the stored format. Add fields with defaults, and never rename one.
"""

from typing import Any, Literal

from msgspec import Struct

from rabbet.durable.journal import Fact
from rabbet.durable.questions import Question
from rabbet.durable.walk import Failed, Ok
from rabbet.events import Failure, Spend
from rabbet.models.messages import Media
from rabbet.sandbox import Sandbox

Status = Literal["running", "waiting", "done", "failed", "stopped", "interrupted"]
AskMode = Literal["prompt", "park", "default"]

OVER = ("done", "failed", "stopped")
"""A run with one of these statuses goes on only if a person resumes it."""


class Options(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The part of a run's options that is stored. The budget is the one in force."""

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
    tags: dict[str, str] = {}
    has_deps: bool = False
    """The run was given `deps`, which are not stored, so it may not go on without them."""
    has_approver: bool = False
    """The run was given an approver. A process that lacks it parks approvals, and denies none."""
    sandbox: Sandbox | None = None


class Resumed(Fact, frozen=True, tag="resumed"):
    """A process took the run up again."""

    options: Options
    forgotten: tuple[str, ...] = ()
    """The keys of visits whose outcomes so far are set aside, so that they are tried again."""


class Retried(Fact, frozen=True, tag="retried"):
    """As `Resumed`, for a program inside a visit. Its key is that program's prefix."""

    forgotten: tuple[str, ...]
    by: str
    """The key of the outer visit that tries again."""


class Ended(Fact, frozen=True, tag="ended"):
    """A process let go of the run. Only `done` is final: after the others, a resume may follow."""

    status: Status
    output: Any = None
    error: Failure | None = None
    path: str | None = None
    failed_visits: int = 0


class StopAsked(Fact, frozen=True, tag="stop-asked"):
    """It stays in force until the run is over."""


class Superseded(Fact, frozen=True, tag="superseded"):
    """A later turn took over the run's conversation, so the run cannot be resumed."""


class Delivered(Fact, frozen=True, tag="delivered"):
    """A chat's client was sent the run to its end, so one that reconnects has nothing to get."""


class BlockEntered(Fact, frozen=True, tag="block-entered"):
    """Keyed by visit path, as is `NodeLeft`."""

    kind: str


class NodeLeft(Fact, frozen=True, tag="node-left"):
    """A node ended. A leaf whose visit went well has only its `VisitDone`."""

    kind: str
    error: Failure | None = None
    skipped: bool = False
    output: Any = None
    """That of a `value` node, for people to read. A replay computes it again."""


class VisitBegun(Fact, frozen=True, tag="visit-begun"):
    kind: str
    detail: dict[str, Any] = {}
    """For people: `agent` and `ledger`; `tool` and `args`; `question`; `script`; `message`."""


class VisitDone(Fact, frozen=True, tag="visit-done"):
    """An outcome that was fed to the walk. A resume feeds them again, in the order written."""

    outcome: Ok | Failed


class Reused(Fact, frozen=True, tag="reused"):
    """A rerun took this visit's outcome from another run. Its turns are copied, at no cost."""

    run: str
    source: str
    """The visit's key in that run."""
    saved: Spend


class Wait(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that only a person, or the passing of time, can settle.

    A `question` is answered as its `Question` says, an `approval` with a yes or a no, and a
    `doubt` (a call that may or may not have taken effect) with "retry", "fail" or "done". A
    `result` (of a call that the client makes) is answered with "done" and the result, or with
    "fail". A `timer` takes no answer, and ends at its `deadline`.

    Attributes:
        kind: What it waits for.
        question: For a question, what is asked.
        tool: For an approval, a doubt or a result, the name of the tool or step.
        args: The arguments of that call.
        deadline: The Unix time at which it ends without an answer, if there is one.
    """

    id: str
    """Unique in the run, and the same each time the visit comes to it."""
    visit: str
    """The visit's path."""
    kind: Literal["question", "approval", "doubt", "result", "timer"]
    question: Question | None = None
    tool: str | None = None
    args: Any = None
    deadline: float | None = None
    agent: str | None = None
    """The agent that made the call. None for a `tool` node's."""


class Parked(Fact, frozen=True, tag="parked"):
    """`wait` is open until it is answered, its visit is done or left, or the run is over."""

    wait: Wait


class Answered(Fact, frozen=True, tag="answered"):
    wait: str
    value: str | bool
    """For an approval, only True is a yes, and text is the reason for a no."""
    args: dict[str, Any] | None = None
    """The arguments that were approved, if not the call's own."""
    result: Any = None
    """What a client's call gave, or a call in doubt by the word of a person."""


class Decided(Fact, frozen=True, tag="decided"):
    """A call was approved or denied.

    Here and below, `call` is a position in the turn's latest reply, or 0 for a `tool` node.
    Servers reuse ids, so those cannot name a call.
    """

    call: int
    approved: bool
    reason: str = ""
    args: dict[str, Any] | None = None
    """The arguments that were approved, if not the call's own."""


class ToolProposed(Fact, frozen=True, tag="tool-proposed"):
    """A middleware changed the arguments of a call that may need approval. A yes is for these."""

    call: int
    args: dict[str, Any]


class ToolStarted(Fact, frozen=True, tag="tool-started"):
    call: int
    started: float = 0.0
    idempotent: bool = False
    """Whether the tool said so at the time. A batch asks before it does a row again."""


class ToolPaused(Fact, frozen=True, tag="tool-paused"):
    """The call is not in doubt: it did not begin, is to be retried, or an agent in it parked."""

    records_effect = True

    call: int


class ToolEnded(Fact, frozen=True, tag="tool-ended"):
    records_effect = True

    call: int
    result: Any
    is_error: bool = False
    needs_approval: bool = False
    started: float = 0.0
    duration: float = 0.0
    answers: bool = False
    """Whether the call was offered as the turn's answer: accepted unless `is_error`."""
    media: tuple[Media, ...] = ()
    """The images and PDFs for the model. `result` has a note in each one's place."""
    ends_turn: str | None = None
    """The answer with which a middleware ended the turn: text, or the arguments of `submit`."""


CallFact = ToolProposed | Decided | ToolStarted | ToolPaused | ToolEnded
