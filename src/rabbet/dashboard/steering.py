"""What a `RunControl` can do, so that a page offers nothing that must be refused."""

import inspect

from rabbet.errors import Refused
from rabbet.runtime.control import RunControl
from rabbet.runtime.programs.flow import DECIDED_BY_THE_FLOW
from rabbet.runtime.takeover import StoredRun, check_may_resume
from rabbet.store import RunSummary

DETAILS = frozenset({"args", "reason", "result"})


def details_taken(control: RunControl) -> frozenset[str]:
    """Only those that it names: `**options` might drop an edit, and approve the call as it was."""
    return DETAILS.intersection(inspect.signature(control.answer).parameters)


async def why_not_resume(control: RunControl, stored: StoredRun, run: RunSummary) -> str | None:
    """Why a resume is sure to be refused, as far as can be told without trying one."""
    if run.kind == "flow" and run.error and run.error.kind in DECIDED_BY_THE_FLOW:
        return (
            "the flow itself decided this failure, so a resume would meet it again. "
            f"Mend the flow, and use `rabbet rerun {run.run}`."
        )
    try:
        await check_may_resume(stored)
        if check := getattr(control, "check_resume", None):
            await check(run.run)
    except Refused as refusal:
        return str(refusal)
    return None
