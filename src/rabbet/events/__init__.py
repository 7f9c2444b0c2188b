"""The events that runs emit, the observers that receive them, and token and cost totals."""

from rabbet.events.records import (
    AgentCompleted,
    AgentFailed,
    AgentStarted,
    EvalCompleted,
    Event,
    Failure,
    FailureKind,
    FlowEnded,
    FlowStarted,
    Step,
    StepCompleted,
    ToolCall,
    VisitEnded,
    VisitStarted,
    new_run_id,
)
from rabbet.events.registry import Observer, Observers, observers
from rabbet.events.usage import Spend, Tokens

__all__ = [
    "AgentCompleted",
    "AgentFailed",
    "AgentStarted",
    "EvalCompleted",
    "Event",
    "Failure",
    "FailureKind",
    "FlowEnded",
    "FlowStarted",
    "Observer",
    "Observers",
    "Spend",
    "Step",
    "StepCompleted",
    "Tokens",
    "ToolCall",
    "VisitEnded",
    "VisitStarted",
    "new_run_id",
    "observers",
]
