"""The workflow: the local `Driver` around the same `Walk`, with activities to perform and journal.

It ends where a local process would, also when only a person can move the run on. So a run that
waits for days costs the cluster nothing, and does not tie the workers to one version of Rabbet.
"""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import timedelta
from typing import Any

from msgspec.structs import asdict
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from rabbet.durable.driver import Driver
from rabbet.durable.facts import Answered, Wait
from rabbet.durable.halts import Stopped, Waiting
from rabbet.durable.journal import Fact
from rabbet.durable.log import Signals
from rabbet.durable.program import Outcome
from rabbet.durable.result import Run
from rabbet.durable.walk import HALTS, Failed, Ok, Visit
from rabbet.events import Failure
from rabbet.flow.walk.visits import CommitVisit
from rabbet.runtime.programs import walk_of
from rabbet.store.facts import Launched
from rabbet.temporal.messages import WORKFLOW, Answers, Assignment, Halted, Signal, cause_of
from rabbet.temporal.worker.activities import Activities

VISITS_AT_ONCE = 500
"""For one run. Temporal refuses a workflow more than 2,000 pending activities."""

_SILENCE = timedelta(seconds=10)
"""After this long without a heartbeat, a worker counts as dead and another takes its visit."""
_RETRY = RetryPolicy(
    initial_interval=timedelta(seconds=0.5),
    maximum_interval=timedelta(seconds=30),
    maximum_attempts=20,
)
_ACTIVITY: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=365),  # A visit enforces its own timeout.
    "heartbeat_timeout": _SILENCE,
    "retry_policy": _RETRY,
}
_PATIENT: dict[str, Any] = _ACTIVITY | {
    "retry_policy": RetryPolicy(maximum_interval=timedelta(seconds=30))
}
"""For an activity that may be tried any number of times."""
_LONGEST_ID = 200
_NEXT_HISTORY = Wait(id="", visit="", kind="question")
"""What a visit waits on when it is held back for a continue-as-new."""


@workflow.defn(name=WORKFLOW)
class RunWorkflow:
    """It gives the driver its performer and its way to write, both as activities."""

    @workflow.init
    def __init__(self, assignment: Assignment, answers: Answers) -> None:
        self._assignment = assignment
        self._answers = answers
        self._signals = Signals()
        self._slots = asyncio.Semaphore(VISITS_AT_ONCE)
        self._one_commit = asyncio.Lock()
        self._has_moved = False
        """Whether a visit ended in this history, so that a continue-as-new makes progress."""

    @workflow.run
    async def run(self, assignment: Assignment, answers: Answers) -> Run:
        try:
            standing = await self._drive()
        except (FailureError, asyncio.CancelledError) as error:
            failure = Failure("unavailable", cause_of(error))
            standing = {"status": "interrupted", "error": failure}
        run = Run(id=assignment.lease.run, **standing)
        ended: Run | None = await workflow.execute_activity_method(
            Activities.let_go, args=[assignment, run], activity_id="let-go", **_ACTIVITY
        )
        if ended is None:
            workflow.continue_as_new(args=[assignment, self._answers])
        return ended

    @workflow.signal
    def hear(self, fence: int, signals: list[Signal]) -> None:
        """Receive the answers and stops that a worker found in the store."""
        if fence == self._assignment.lease.fence:
            self._tell_driver(signals)

    @workflow.signal
    def answer(self, answers: Answers) -> None:
        self._answers |= answers
        self._tell_driver([Answered(key, key, "") for key in answers])

    async def perform(self, visit: Visit) -> Outcome:
        if answer := self._answers.pop(visit.key, None):
            return answer
        async with (
            self._one_commit if isinstance(visit, CommitVisit) else nullcontext(),
            self._slots,
        ):
            if self._has_moved and workflow.info().is_continue_as_new_suggested():
                return Waiting(_NEXT_HISTORY)
            outcome: Ok | Failed | Halted = await workflow.execute_activity_method(
                Activities.perform,
                args=[self._assignment, visit],
                activity_id=_activity_id(visit.key),
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
                **_ACTIVITY,
            )
        if not isinstance(outcome, Halted):
            self._has_moved |= isinstance(outcome, Ok) or outcome.kind not in HALTS
            return outcome
        if not outcome.waits:
            raise Stopped
        return Waiting(*outcome.waits)

    async def _write(self, facts: Sequence[Fact]) -> None:
        await workflow.execute_local_activity_method(
            Activities.record,
            args=[self._assignment, facts],
            start_to_close_timeout=timedelta(minutes=5),
            retry_policy=_RETRY,
        )

    async def _drive(self) -> dict[str, Any]:
        # Generators cannot be saved, so each history starts by replaying the order fed so far.
        facts = await workflow.execute_activity_method(
            Activities.recall, self._assignment, activity_id="recall", **_ACTIVITY
        )
        launched = facts[0]
        assert isinstance(launched, Launched)
        if launched.agent and launched.agent.conversation:
            await workflow.execute_activity_method(
                Activities.await_turn, self._assignment, activity_id="await-turn", **_PATIENT
            )
        if launched.workflow:
            run: Run | None = None
            while run is None:  # A worker that is told to end hands the function back.
                run = await workflow.execute_activity_method(
                    Activities.drive, self._assignment, activity_id="drive", **_ACTIVITY
                )
            return {name: value for name, value in asdict(run).items() if name != "id"}
        driver = Driver(walk_of(facts), self, self._write, self._signals, clock=workflow.time)
        self._signals.wakers.append(driver.wake)
        try:
            await driver.drive()
        finally:
            await driver.cancel_all()
        if _NEXT_HISTORY in driver.waits:
            workflow.continue_as_new(args=[self._assignment, self._answers])
        return driver.standing()

    def _tell_driver(self, signals: Sequence[Signal]) -> None:
        for signal in signals:
            self._signals.add(signal)
        self._signals.on_change()


def _activity_id(key: str) -> str:
    """With counted ids, a changed walker would replay outcomes to the wrong visits."""
    return key if len(key) <= _LONGEST_ID else hashlib.sha256(key.encode()).hexdigest()
