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

from msgspec.structs import replace
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from rabbet.durable.journal import Entry, Fact, Lease
from rabbet.events import Failure
from rabbet.flow.check import check_snapshot
from rabbet.flow.walk import Failed, Ok, Visit
from rabbet.flow.walk.endings import HALTS
from rabbet.flow.walk.visits import CommitVisit
from rabbet.runtime.driver import Driver
from rabbet.runtime.log import RunLog
from rabbet.runtime.perform.people import Waiting
from rabbet.runtime.perform.performer import Outcome
from rabbet.runtime.replay import replay
from rabbet.runtime.result import Run
from rabbet.store.facts import Answered, Launched, StopAsked, Wait
from rabbet.temporal.messages import WORKFLOW, Answers, Signal, Spell, Waits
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
    "start_to_close_timeout": timedelta(days=365),  # A visit keeps its own time.
    "heartbeat_timeout": _SILENCE,
    "retry_policy": _RETRY,
}
_LONGEST_ID = 200
_NEXT_HISTORY = Wait(id="", visit="", kind="question")
"""What a visit waits on when it is held back for a continue-as-new."""


@workflow.defn(name=WORKFLOW)
class FlowWorkflow:
    """It is the driver's `Performer` and its `Journal`."""

    @workflow.init
    def __init__(self, spell: Spell, answers: Answers) -> None:
        self._spell = spell
        self._answers = answers
        self._driver: Driver | None = None
        self._slots = asyncio.Semaphore(VISITS_AT_ONCE)
        self._one_commit = asyncio.Lock()
        self._stop_asked = False
        self._has_moved = False
        """Whether this history has an outcome that the next would not have to get again."""

    @workflow.run
    async def run(self, spell: Spell, answers: Answers) -> Run:
        try:
            standing = await self._drive()
        except (FailureError, asyncio.CancelledError) as error:
            failure = Failure("unavailable", cause_of(error))
            standing = {"status": "interrupted", "error": failure}
        run = Run(id=spell.lease.run, **standing)
        ended: tuple[Run, Lease | None] = await workflow.execute_activity_method(
            Activities.let_go, args=[spell, run], activity_id="let-go", **_ACTIVITY
        )
        run, lease = ended
        if lease:
            workflow.continue_as_new(args=[replace(spell, lease=lease, in_doubt=None), {}])
        return run

    @workflow.signal
    def hear(self, fence: int, signals: list[Signal]) -> None:
        """The answers and stops that a worker found in the store."""
        if fence == self._spell.lease.fence:
            self._stop_asked |= any(isinstance(signal, StopAsked) for signal in signals)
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
            outcome: Ok | Failed | Waits = await workflow.execute_activity_method(
                Activities.perform,
                args=[self._spell, visit],
                activity_id=_activity_id(visit.key),
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
                **_ACTIVITY,
            )
        if not isinstance(outcome, Waits):
            self._has_moved |= isinstance(outcome, Ok) or outcome.kind not in HALTS
            return outcome
        if outcome.wait.deadline:
            left = max(outcome.wait.deadline - workflow.time(), 0) + 0.01
            asyncio.get_running_loop().call_later(left, self._tell_driver, [])
        return Waiting(outcome.wait)

    async def append(self, run: str, facts: Sequence[Fact], lease: Lease | None) -> None:
        await workflow.execute_local_activity_method(
            Activities.record,
            args=[self._spell, facts],
            start_to_close_timeout=timedelta(minutes=5),
            retry_policy=_RETRY,
        )

    async def _drive(self) -> dict[str, Any]:
        # Generators cannot be saved, so each history starts by replaying the order fed so far.
        facts = await workflow.execute_activity_method(
            Activities.recall, self._spell, activity_id="recall", **_ACTIVITY
        )
        assert isinstance(facts[0], Launched)
        walk = replay(check_snapshot(facts[0].snapshot), facts)
        log = RunLog(self, self._spell.lease)
        driver = self._driver = Driver(walk, self, log, lambda change: None, workflow.time)
        if not self._stop_asked:
            await driver.drive()
        if self._stop_asked:  # It may have come while nothing was running.
            if not walk.result:
                walk.stop()
            await driver.drive()
        if _NEXT_HISTORY in driver.parked.values():
            workflow.continue_as_new(args=[self._spell, self._answers])
        return driver.standing()

    def _tell_driver(self, signals: Sequence[Signal]) -> None:
        if self._driver:
            self._driver.hear([Entry(0, 0, signal) for signal in signals])


def cause_of(error: BaseException) -> str:
    """The words at the root of one of Temporal's chains of failures."""
    while isinstance(error, FailureError) and error.cause:
        error = error.cause
    return error.message if isinstance(error, FailureError) else "its workflow was cancelled"


def _activity_id(key: str) -> str:
    """With counted ids, a changed walker would replay outcomes to the wrong visits."""
    return key if len(key) <= _LONGEST_ID else hashlib.sha256(key.encode()).hexdigest()
