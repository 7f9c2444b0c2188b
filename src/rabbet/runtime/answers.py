"""Finding the wait that an answer is meant for, checking the answer, and recording it once."""

import time
from typing import Any

from msgspec import Struct

from rabbet.durable.approvals import Approve, Deny
from rabbet.durable.call_results import storable
from rabbet.durable.facts import Answered, Wait
from rabbet.durable.questions import checked_answer, yes_or_no
from rabbet.durable.waits import answer_for
from rabbet.errors import Refused
from rabbet.runtime.programs import LaunchedProgram
from rabbet.store import NotWaiting, Store
from rabbet.tools import ToolError


class Answer(Struct, frozen=True):
    """What a person said. `rabbet.answer` describes the fields."""

    value: str | bool | Approve | Deny
    visit: str | None = None
    reason: str | None = None
    result: Any = None
    args: dict[str, Any] | None = None
    """With a yes to an approval, the arguments to use in place of the call's."""


class AnswerKept(Refused):
    """The answer is recorded, and it is the resume after it that was refused."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Your answer is kept, but the run cannot go on: {cause}")
        self.cause = cause


async def check_still_waits(store: Store, run: str, wait: str) -> None:
    """For a page, which may show a wait that has been closed since."""
    if not any(each.wait.id == wait for each in await store.waits(run)):
        raise Refused(f"run {run} does not wait for this any more: it was answered, or is over")


async def record_answer(program: LaunchedProgram, answer: Answer) -> None:
    """Raises `Refused`, and then has changed nothing."""
    store, run = program.store, program.run
    if not (waits := [each.wait for each in await store.waits(run)]):
        status = (await store.summary(run)).status
        raise Refused(f"run {run} is not waiting for an answer: its status is {status}")
    wait = _wait_meant(waits, answer)
    if wait.deadline and wait.deadline <= time.time():
        raise Refused(f"{wait.visit} has timed out; `rabbet resume {run}` goes on without it")
    try:
        answered = _checked(wait, answer)
        if answered.args is not None and (tool := await program.tool_of(wait)):
            tool.check(answered.args)
        if wait.kind == "doubt" and answered.value == "done":
            await program.check_result(wait, answered.result)
        await store.answer(run, wait.id, answered.value, answered.args, answered.result)
    except (ValueError, ToolError, NotWaiting) as error:
        raise Refused(f"{wait.visit}: {error}") from None


def _wait_meant(waits: list[Wait], answer: Answer) -> Wait:
    paths = ", ".join(wait.visit for wait in waits)
    if answer.visit is not None:
        meant = [wait for wait in waits if answer.visit in (wait.visit, wait.id)]
    else:
        meant = [wait for wait in waits if len(waits) == 1 or _takes(wait, answer)]
    if len(meant) == 1:
        return meant[0]
    if answer.visit is not None:
        raise Refused(f"{answer.visit} is not waiting; what waits is {paths}")
    raise Refused(f"several visits wait; say which with --visit: {paths}")


def _checked(wait: Wait, answer: Answer) -> Answered:
    """Raises `ValueError` if the answer is not of the kind that the wait takes."""
    value = answer.value
    if wait.kind == "approval" and not isinstance(value, Approve | Deny):
        value = Approve() if yes_or_no(value) else Deny()
    if answer.args is not None:
        if wait.kind != "approval" or not isinstance(value, Approve):
            raise ValueError("arguments go only with a yes to an approval")
        value = Approve(answer.args)
    if wait.kind == "result":
        if not isinstance(value, str) or value not in ("done", "fail"):
            raise ValueError(f"{wait.tool} waits for its result: answer done with it, or fail")
        given = answer.result if value == "done" else answer.reason
        return Answered("", wait.id, value, result=storable(wait.tool or "", given))
    if answer.reason:
        if wait.kind != "approval" or not isinstance(value, Deny):
            raise ValueError("a reason goes only with a no to an approval")
        value = Deny(answer.reason)
    if answer.result is not None and (wait.kind, value) != ("doubt", "done"):
        raise ValueError("a result goes only with `done`, for a call in doubt")
    if wait.question:
        if isinstance(value, Approve | Deny):
            raise ValueError("this is a question, and not an approval: answer it in its own words")
        return Answered("", wait.id, checked_answer(wait.question, value))
    if wait.kind == "approval" and isinstance(value, Approve | Deny):
        return answer_for("", wait.id, value)
    if not isinstance(value, str) or value not in ("retry", "fail", "done"):
        raise ValueError(f"{wait.tool} is in doubt: answer retry, fail or done, not {value!r}")
    return Answered("", wait.id, value, result=storable(wait.tool or "", answer.result))


def _takes(wait: Wait, answer: Answer) -> bool:
    try:
        _checked(wait, answer)
    except (ValueError, ToolError):
        return False
    return True
