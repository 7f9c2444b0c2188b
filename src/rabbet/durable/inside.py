"""The hook by which an agent learns that a workflow's code is calling it."""

from contextvars import ContextVar
from typing import NoReturn, Protocol


class RunningWorkflow(Protocol):
    def is_running(self) -> bool:
        """Whether the caller is on the workflow's own event loop."""

    def refuse_io(self, what: str) -> NoReturn: ...


current_workflow: ContextVar[RunningWorkflow | None] = ContextVar("rabbet_workflow", default=None)


def is_in_workflow() -> bool:
    workflow = current_workflow.get()
    return workflow is not None and workflow.is_running()
