"""Teams of LLM agents with typed answers, checked flows and runs that survive a crash."""

from typing import TYPE_CHECKING

from rabbet.lazy import lazy_names

if TYPE_CHECKING:
    from rabbet.agent import Agent, AgentError, Budget, Result
    from rabbet.events import observers
    from rabbet.flow.faults import FlowFaults
    from rabbet.models import Media, ScriptedModel, Settings
    from rabbet.runtime import Flow, Run, load_flow, resume, resume_sync
    from rabbet.store import record
    from rabbet.tools import Context, ToolError, tool

__all__ = [
    "Agent",
    "AgentError",
    "Budget",
    "Context",
    "Flow",
    "FlowFaults",
    "Media",
    "Result",
    "Run",
    "ScriptedModel",
    "Settings",
    "ToolError",
    "load_flow",
    "observers",
    "record",
    "resume",
    "resume_sync",
    "tool",
]

__getattr__ = lazy_names(
    __name__,
    {
        "agent": ("Agent", "AgentError", "Budget", "Result"),
        "evals": (),
        "events": ("observers",),
        "flow.faults": ("FlowFaults",),
        "models": ("Media", "ScriptedModel", "Settings"),
        "runtime": ("Flow", "Run", "load_flow", "resume", "resume_sync"),
        "store": ("record",),
        "tools": ("Context", "ToolError", "tool"),
        "values": (),
    },
)
