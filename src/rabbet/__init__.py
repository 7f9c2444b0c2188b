"""Teams of LLM agents with typed answers, checked flows and runs that survive a crash."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rabbet.agent import Agent, AgentError, Budget, Result
    from rabbet.events import observers
    from rabbet.flow.faults import FlowFaults
    from rabbet.models import Media, ScriptedModel, Settings
    from rabbet.runtime import Flow, Run, load_flow, resume, resume_sync
    from rabbet.store import record
    from rabbet.tools import Context, ToolError, tool

# Each name is imported on first use, so that a program pays only for the parts that it runs.
_HOMES = {
    "agent": ("Agent", "AgentError", "Budget", "Result"),
    "events": ("observers",),
    "flow.faults": ("FlowFaults",),
    "models": ("Media", "ScriptedModel", "Settings"),
    "runtime": ("Flow", "Run", "load_flow", "resume", "resume_sync"),
    "store": ("record",),
    "tools": ("Context", "ToolError", "tool"),
}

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


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rabbet.{home}"), name)
    raise AttributeError(f"module 'rabbet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
