"""Teams of LLM agents with typed answers, checked flows and runs that survive a crash."""

from typing import TYPE_CHECKING

from rabbet.lazy import lazy_names

if TYPE_CHECKING:
    from rabbet.agent import Agent, AgentError, Budget, Result
    from rabbet.durable.approvals import Approve, Deny
    from rabbet.errors import RabbetError, Refused
    from rabbet.events import observers
    from rabbet.flow.faults import FlowFaults
    from rabbet.models import Media, ScriptedModel, Settings
    from rabbet.runtime import (
        Diverged,
        Flow,
        NotApproved,
        Run,
        RunHandle,
        Runtime,
        Workflow,
        answer,
        answer_sync,
        ask,
        load_flow,
        new_id,
        now,
        rerun,
        rerun_sync,
        resume,
        resume_sync,
        step,
        stop,
        stop_sync,
        workflow,
    )
    from rabbet.store import record
    from rabbet.tools import Context, OutcomeUnknown, ToolError, tool

__all__ = [
    "Agent",
    "AgentError",
    "Approve",
    "Budget",
    "Context",
    "Deny",
    "Diverged",
    "Flow",
    "FlowFaults",
    "Media",
    "NotApproved",
    "OutcomeUnknown",
    "RabbetError",
    "Refused",
    "Result",
    "Run",
    "RunHandle",
    "Runtime",
    "ScriptedModel",
    "Settings",
    "ToolError",
    "Workflow",
    "answer",
    "answer_sync",
    "ask",
    "load_flow",
    "new_id",
    "now",
    "observers",
    "record",
    "rerun",
    "rerun_sync",
    "resume",
    "resume_sync",
    "step",
    "stop",
    "stop_sync",
    "tool",
    "workflow",
]

__getattr__ = lazy_names(
    __name__,
    {
        "agent": ("Agent", "AgentError", "Budget", "Result"),
        "durable.approvals": ("Approve", "Deny"),
        "errors": ("RabbetError", "Refused"),
        "evals": (),
        "events": ("observers",),
        "flow": (),
        "flow.faults": ("FlowFaults",),
        "models": ("Media", "ScriptedModel", "Settings"),
        "runtime": (
            "Workflow",
            "workflow",
            "ask",
            "new_id",
            "now",
            "step",
            "Diverged",
            "NotApproved",
            "Flow",
            "Run",
            "RunHandle",
            "Runtime",
            "answer",
            "answer_sync",
            "load_flow",
            "rerun",
            "rerun_sync",
            "resume",
            "resume_sync",
            "stop",
            "stop_sync",
        ),
        "store": ("record",),
        "tools": ("Context", "OutcomeUnknown", "ToolError", "tool"),
        "values": (),
        "workspace": (),
    },
)
