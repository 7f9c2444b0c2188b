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
    from rabbet.runtime.rerunning import rerun, rerun_sync
    from rabbet.runtime.runtime import Runtime
    from rabbet.runtime.stopping import stop, stop_sync
    from rabbet.runtime.stream import RunChunk

__all__ = [
    "DryRun",
    "Flow",
    "Question",
    "Refused",
    "Run",
    "RunChunk",
    "RunControl",
    "RunHandle",
    "Runtime",
    "Wait",
    "answer",
    "answer_sync",
    "load_flow",
    "rerun",
    "rerun_sync",
    "resume",
    "resume_sync",
    "stop",
    "stop_sync",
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
        "stopping": ("stop", "stop_sync"),
        "stream": ("RunChunk",),
    },
)
