"""Durable runs of agents and flows: starting them, answering them, and going on after a crash."""

from typing import TYPE_CHECKING

from rabbet.durable.facts import Wait
from rabbet.durable.questions import Question
from rabbet.durable.result import Run
from rabbet.errors import Refused
from rabbet.lazy import lazy_names

if TYPE_CHECKING:
    from rabbet.runtime.control import RunControl, answer, answer_sync, resume, resume_sync
    from rabbet.runtime.dry.run import DryRun
    from rabbet.runtime.flow import Flow, load_flow
    from rabbet.runtime.handle import RunHandle
    from rabbet.runtime.python_workflow import Workflow, workflow
    from rabbet.runtime.rerunning import rerun, rerun_sync
    from rabbet.runtime.runtime import Runtime
    from rabbet.runtime.stopping import stop, stop_sync
    from rabbet.runtime.stream import RunChunk
    from rabbet.runtime.workflows.calls import ask, new_id, now, step
    from rabbet.runtime.workflows.exceptions import NotApproved
    from rabbet.runtime.workflows.replay import Diverged

__all__ = [
    "Diverged",
    "DryRun",
    "Flow",
    "NotApproved",
    "Question",
    "Refused",
    "Run",
    "RunChunk",
    "RunControl",
    "RunHandle",
    "Runtime",
    "Wait",
    "Workflow",
    "answer",
    "answer_sync",
    "ask",
    "load_flow",
    "new_id",
    "now",
    "rerun",
    "rerun_sync",
    "resume",
    "resume_sync",
    "step",
    "stop",
    "stop_sync",
    "workflow",
]

# Checking a flow needs only the catalogue, and should not wait for the rest to load.
__getattr__ = lazy_names(
    __name__,
    {
        "control": ("RunControl", "answer", "answer_sync", "resume", "resume_sync"),
        "dry.run": ("DryRun",),
        "flow": ("Flow", "load_flow"),
        "handle": ("RunHandle",),
        "rerunning": ("rerun", "rerun_sync"),
        "runtime": ("Runtime",),
        "python_workflow": ("Workflow", "workflow"),
        "workflows.calls": ("ask", "new_id", "now", "step"),
        "workflows.replay": ("Diverged",),
        "workflows.exceptions": ("NotApproved",),
        "stopping": ("stop", "stop_sync"),
        "stream": ("RunChunk",),
    },
)
