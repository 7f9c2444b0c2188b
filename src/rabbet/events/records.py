"""The events that observers receive. Durations are in milliseconds, and times in Unix seconds."""

import os
import time
from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from rabbet.events.usage import Tokens

FailureKind = Literal[
    "provider",
    "timeout",
    "schema",
    "stopped",
    "cancelled",
    "condition",
    "child",
    "nobody",
    "unavailable",
    "empty-message",
    "unconverged",
    "too-many",
    "budget",
    "raised",
    "outside-step",
    "blocked",
    "no-tool",
]


def new_run_id() -> str:
    """Make a run id. All of it is random, so that a short prefix is enough to identify a run."""
    return os.urandom(8).hex()


def _camel(name: str) -> str:
    first, *rest = name.rstrip("_").split("_")
    return first + "".join(word.title() for word in rest)


def _plain(value: Any) -> Any:
    """Copy a value as plain data, so that an observer may edit it without affecting the run."""
    if isinstance(value, _Record | Tokens):
        return value.to_dict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


class _Record(Struct, frozen=True):
    _OPTIONAL: ClassVar[tuple[str, ...]] = ()
    """The fields that `to_dict()` leaves out when they are None."""
    _PYTHON_ONLY: ClassVar[tuple[str, ...]] = ()
    """The fields that `to_dict()` always leaves out, since its set of keys is fixed."""

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON data, with keys in camelCase."""
        values = ((name, getattr(self, name)) for name in self.__struct_fields__)
        return {
            _camel(name): _plain(value)
            for name, value in values
            if name not in self._PYTHON_ONLY and not (value is None and name in self._OPTIONAL)
        }


class Failure(_Record, frozen=True):
    """Why a flow or a visit failed.

    Attributes:
        kind: The category of the failure, for programs to test.
        message: The explanation, for people to read.
    """

    kind: FailureKind
    message: str


class ToolCall(_Record, frozen=True, kw_only=True):
    """A call that the model made, whether it ran, was refused or was skipped.

    Attributes:
        id: The id that the model gave the call.
        name: The tool's name.
        args: The parsed arguments, or their text if they are not JSON.
        result: What the tool returned, or the error that the model was told.
        duration: How long the tool ran, in milliseconds.
        needs_approval: Whether the call needed a person's approval.
        is_error: Whether `result` is an error.
        started: When the tool started, in Unix seconds, or 0 if it did not run.
    """

    _PYTHON_ONLY = ("is_error", "started")

    id: str
    name: str
    args: Any
    result: Any
    duration: float
    needs_approval: bool
    is_error: bool = False
    started: float = 0.0


class Step(_Record, frozen=True, kw_only=True):
    """One model reply and its tool calls.

    Attributes:
        iteration: The step's number in its run, counting from 1.
        model: The model that answered, as `provider/name`.
        tokens: The tokens of this reply alone.
        finish_reason: Why the model stopped writing.
        tool_calls: The calls in the reply.
        cost: The dollars of this reply alone, or None if its price is unknown.
        provider: The provider of the model that answered.
        text: The reply's text.
        started: When the request was sent, in Unix seconds.
        duration: How long the model call took without its tools, in milliseconds.
        failovers: How many times the request moved on to another model.
    """

    _PYTHON_ONLY = ("provider", "text", "started", "duration", "failovers")

    iteration: int
    model: str
    tokens: Tokens
    finish_reason: str
    tool_calls: tuple[ToolCall, ...]
    cost: float | None
    provider: str = ""
    text: str = ""
    started: float = 0.0
    duration: float = 0.0
    failovers: int = 0


class Event(_Record, frozen=True, kw_only=True):
    """The base class of all events.

    Attributes:
        kind: The event's name, such as `agent.started`.
        run_id: The run that emitted it.
        ancestors: The runs that this run is part of, outermost first.
        visit: The path of the flow visit that it belongs to, if any.
        time: When it happened, in Unix seconds.
    """

    _PYTHON_ONLY: ClassVar[tuple[str, ...]] = ("ancestors",)
    kind: ClassVar[str]

    run_id: str
    ancestors: tuple[str, ...] = ()
    visit: str | None = None
    time: float = field(default_factory=time.time)

    @property
    def parent_id(self) -> str | None:
        """The id of the run that started this one, if any."""
        return self.ancestors[-1] if self.ancestors else None

    def to_dict(self) -> dict[str, Any]:
        """The event as JSON data, with keys in camelCase."""
        return {"kind": self.kind, **super().to_dict(), "parentId": self.parent_id}


class _AgentEvent(Event, frozen=True, kw_only=True):
    agent_name: str
    """The name of the agent."""
    model: str
    """The model, as `provider/name`."""
    provider: str
    """The model's provider."""
    streaming: bool
    """Whether the caller reads the run as a stream."""
    conversation_id: str | None
    """The conversation that the run belongs to, if any."""


class AgentStarted(_AgentEvent, frozen=True, kw_only=True):
    """An agent's run began.

    Attributes:
        input: The user's message.
        instructions: The system prompt.
    """

    _PYTHON_ONLY = ("ancestors", "instructions")
    kind = "agent.started"

    input: str
    instructions: str = ""


class StepCompleted(_AgentEvent, frozen=True, kw_only=True):
    """An agent got a reply from its model, and the reply's tool calls ended.

    Attributes:
        iteration: The step's number in its run, counting from 1.
        step: The reply and its calls, with the usage of this step alone.
        tokens: The run's tokens so far.
        cost: The run's dollars so far, or None if a price is unknown.
        duration: The run's milliseconds so far.
    """

    kind = "agent.step.completed"

    iteration: int
    step: Step
    tokens: Tokens
    cost: float | None
    duration: float


class _AgentEnded(_AgentEvent, frozen=True, kw_only=True):
    input: str
    """The user's message."""
    output: str
    """The answer's text, or a typed answer's JSON."""
    steps: tuple[Step, ...]
    """Every step of the run, in order."""
    tokens: Tokens
    """The run's tokens, including those of the agents that it called."""
    cost: float | None
    """The run's dollars, or None if a price is unknown."""
    duration: float
    """How long the run took, in milliseconds."""
    finish_reason: str
    """Why the run ended, such as `stop` or `max_steps`."""
    failover_attempts: int
    """How many times a request moved on to another model."""


class AgentCompleted(_AgentEnded, frozen=True, kw_only=True):
    """An agent's run ended with an answer."""

    kind = "agent.completed"


class AgentFailed(_AgentEnded, frozen=True, kw_only=True):
    """An agent's run failed or was cancelled.

    Attributes:
        error: The explanation, for people to read.
        error_kind: The category of the failure, for programs to test.
    """

    _PYTHON_ONLY = ("ancestors", "error_kind")
    kind = "agent.failed"

    error: str
    error_kind: FailureKind = "provider"


class EvalCompleted(Event, frozen=True, kw_only=True):
    """One case of an eval suite was scored or skipped.

    Attributes:
        suite: The suite's name.
        case: The case's name.
        status: Whether the case passed, failed or was skipped.
        pass_: Whether the case passed. Its JSON key is `pass`.
        score: The case's score, if it has one.
        reason: The explanation of the result, if there is one.
        errored: True if the case failed through an error, and not through its score.
        tokens: The total tokens that the case used.
        cost: The dollars of the calls whose price is known.
        cost_partial: True if some price is unknown.
        duration: How long the case took, in milliseconds.
        eval_id: The run of the suite, on one model, that this case belongs to.
        model: The model under test.
        repeat: Which repetition of the case this is, counting from 1.
    """

    _OPTIONAL = ("score", "reason", "errored", "cost_partial")
    _PYTHON_ONLY = ("ancestors", "eval_id", "model", "repeat")
    kind = "agent.eval.completed"

    suite: str
    case: str
    status: Literal["passed", "failed", "skipped"]
    pass_: bool
    score: float | None = None
    reason: str | None = None
    errored: bool | None = None
    tokens: int
    cost: float
    cost_partial: bool | None = None
    duration: float
    eval_id: str = ""
    model: str = ""
    repeat: int = 1


class FlowStarted(Event, frozen=True, kw_only=True):
    """A flow's run began, or was resumed.

    Attributes:
        flow: The flow's name.
        input: The run's input.
        resumed: Whether the run goes on from its journal.
    """

    kind = "flow.started"

    flow: str
    input: Any
    resumed: bool = False


class FlowEnded(Event, frozen=True, kw_only=True):
    """A flow's run ended, or stopped to wait.

    Attributes:
        flow: The flow's name.
        status: The run's status.
        ok: Whether the run succeeded.
        output: The run's output, if it succeeded.
        error: The failure, if it failed.
        path: The visit where the failure began, if it failed.
        tokens: The tokens of all its agents.
        cost: The dollars of the calls whose price is known, or None if none is.
        cost_partial: True if some price is unknown.
        duration: How long the run took, in milliseconds.
    """

    _OPTIONAL = ("output", "error", "path", "cost_partial")
    kind = "flow.ended"

    flow: str
    status: str
    ok: bool
    output: Any = None
    error: Failure | None = None
    path: str | None = None
    tokens: Tokens
    cost: float | None
    cost_partial: bool | None = None
    duration: float


class VisitStarted(Event, frozen=True, kw_only=True):
    """A flow began a visit, which is one execution of one node.

    Attributes:
        node_kind: The kind of the node, such as `agent` or `tool`.
    """

    kind = "visit.started"

    node_kind: str


class VisitEnded(Event, frozen=True, kw_only=True):
    """A visit to a node ended.

    Attributes:
        node_kind: The kind of the node, such as `agent` or `tool`.
        ok: Whether the visit succeeded.
        output: The node's output, if it has one.
        error: The failure, if it failed.
        duration: How long the visit took, in milliseconds.
        skipped: True if the node's `when` was false.
    """

    _OPTIONAL = ("output", "error", "skipped")
    kind = "visit.ended"

    node_kind: str
    ok: bool
    skipped: bool | None = None
    output: Any = None
    error: Failure | None = None
    duration: float
