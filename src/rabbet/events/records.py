"""The events that observers hear. Durations are milliseconds; `time` is Unix seconds."""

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
]


def new_run_id() -> str:
    """Random throughout, so that a short prefix names one run."""
    return os.urandom(8).hex()


def _camel(name: str) -> str:
    first, *rest = name.rstrip("_").split("_")
    return first + "".join(word.title() for word in rest)


def _plain(value: Any) -> Any:
    """A copy, so that an observer may edit it without touching the run's own data."""
    if isinstance(value, _Record | Tokens):
        return value.to_dict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


class _Record(Struct, frozen=True):
    _OPTIONAL: ClassVar[tuple[str, ...]] = ()
    """Left out of `to_dict()` when None."""
    _PYTHON_ONLY: ClassVar[tuple[str, ...]] = ()
    """Attributes beyond the fixed JSON shape."""

    def to_dict(self) -> dict[str, Any]:
        values = ((name, getattr(self, name)) for name in self.__struct_fields__)
        return {
            _camel(name): _plain(value)
            for name, value in values
            if name not in self._PYTHON_ONLY and not (value is None and name in self._OPTIONAL)
        }


class Failure(_Record, frozen=True):
    kind: FailureKind
    message: str


class ToolCall(_Record, frozen=True, kw_only=True):
    """A call that the model made, whether it ran, was refused or was skipped."""

    _PYTHON_ONLY = ("is_error", "started")

    id: str
    name: str
    args: Any
    """The parsed arguments, or their text where they are not JSON."""
    result: Any
    duration: float
    needs_approval: bool
    is_error: bool = False
    started: float = 0.0


class Step(_Record, frozen=True, kw_only=True):
    """One model reply and its tool calls. `tokens` and `cost` are this reply's alone."""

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
    """Of the model call alone."""
    failovers: int = 0


class Event(_Record, frozen=True, kw_only=True):
    _PYTHON_ONLY: ClassVar[tuple[str, ...]] = ("ancestors",)
    kind: ClassVar[str]

    run_id: str
    ancestors: tuple[str, ...] = ()
    """The runs that this one is part of, outermost first."""
    visit: str | None = None
    time: float = field(default_factory=time.time)

    @property
    def parent_id(self) -> str | None:
        return self.ancestors[-1] if self.ancestors else None

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, **super().to_dict(), "parentId": self.parent_id}


class _AgentEvent(Event, frozen=True, kw_only=True):
    agent_name: str
    model: str
    provider: str
    streaming: bool
    conversation_id: str | None


class AgentStarted(_AgentEvent, frozen=True, kw_only=True):
    _PYTHON_ONLY = ("ancestors", "instructions")
    kind = "agent.started"

    input: str
    instructions: str = ""


class StepCompleted(_AgentEvent, frozen=True, kw_only=True):
    """`tokens`, `cost` and `duration` are the run's so far; `step` has its own."""

    kind = "agent.step.completed"

    iteration: int
    step: Step
    tokens: Tokens
    cost: float | None
    duration: float


class _AgentEnded(_AgentEvent, frozen=True, kw_only=True):
    input: str
    output: str
    """The answer's text, or a typed answer's JSON."""
    steps: tuple[Step, ...]
    tokens: Tokens
    cost: float | None
    duration: float
    finish_reason: str
    failover_attempts: int


class AgentCompleted(_AgentEnded, frozen=True, kw_only=True):
    kind = "agent.completed"


class AgentFailed(_AgentEnded, frozen=True, kw_only=True):
    _PYTHON_ONLY = ("ancestors", "error_kind")
    kind = "agent.failed"

    error: str
    error_kind: FailureKind = "provider"


class EvalCompleted(Event, frozen=True, kw_only=True):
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
    """The run of the suite, on one model, that this case belongs to."""
    model: str = ""
    repeat: int = 1


class FlowStarted(Event, frozen=True, kw_only=True):
    kind = "flow.started"

    flow: str
    input: Any
    resumed: bool = False


class FlowEnded(Event, frozen=True, kw_only=True):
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
    kind = "visit.started"

    node_kind: str


class VisitEnded(Event, frozen=True, kw_only=True):
    _OPTIONAL = ("output", "error")
    kind = "visit.ended"

    node_kind: str
    ok: bool
    output: Any = None
    error: Failure | None = None
    duration: float
