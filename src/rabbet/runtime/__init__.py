"""Running flows: finding them, performing their leaves, and going on after a stop or a crash."""

from typing import TYPE_CHECKING

from rabbet.errors import Refused
from rabbet.lazy import lazy_names

if TYPE_CHECKING:
    from rabbet.runtime.control import RunControl, answer, resume, resume_sync
    from rabbet.runtime.dry.run import DryRun
    from rabbet.runtime.flow import Flow, load_flow
    from rabbet.runtime.result import Run
    from rabbet.runtime.reuse.rerun import rerun
    from rabbet.runtime.stopping import stop

__all__ = [
    "DryRun",
    "Flow",
    "Refused",
    "Run",
    "RunControl",
    "answer",
    "load_flow",
    "rerun",
    "resume",
    "resume_sync",
    "stop",
]

# Checking a flow needs only the catalogue, and should not wait for the rest to load.
__getattr__ = lazy_names(
    __name__,
    {
        "control": ("RunControl", "answer", "resume", "resume_sync"),
        "dry.run": ("DryRun",),
        "flow": ("Flow", "load_flow"),
        "result": ("Run",),
        "reuse.rerun": ("rerun",),
        "stopping": ("stop",),
    },
)
