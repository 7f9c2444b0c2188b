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
        Flow,
        Run,
        RunHandle,
        Runtime,
        answer,
        answer_sync,
        load_flow,
        rerun,
        rerun_sync,
        resume,
        resume_sync,
        stop,
        stop_sync,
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
    "Flow",
    "FlowFaults",
    "Media",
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
    "answer",
    "answer_sync",
    "load_flow",
    "observers",
    "record",
    "rerun",
    "rerun_sync",
    "resume",
    "resume_sync",
    "stop",
    "stop_sync",
    "tool",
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
