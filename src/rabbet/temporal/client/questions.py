"""Putting questions and approvals to the client's `ask` and `approver`, once workers park them."""

import asyncio
import logging
import time
from contextlib import suppress

from rabbet.durable.approvals import PendingCall
from rabbet.durable.calls import NODE_CALLER, ask_approver
from rabbet.durable.driver import VisitCancelled
from rabbet.durable.facts import Wait
from rabbet.durable.options import RunConfig
from rabbet.durable.waits import Person, answer_for
from rabbet.durable.walk import Failed, Ok, Visit
from rabbet.flow.walk.questions import answered
from rabbet.flow.walk.visits import AskVisit
from rabbet.store import NotWaiting, Store
from rabbet.temporal.client.follower import Follower
from rabbet.temporal.messages import Answers

logger = logging.getLogger("rabbet")


class Questions:
    def __init__(self, store: Store, run: str, config: RunConfig, follower: Follower) -> None:
        self.answers: Answers = {}
        """The answers that have yet to be given to the workflow."""
        self._store = store
        self._run = run
        self._follower = follower
        self._person = Person(config)
        self._unanswered: set[str] = set()
        self._open: dict[tuple[str, str], asyncio.Task[None]] = {}
        """By visit key and wait id. A new workflow parks each wait again, but it is asked once."""

    @property
    def busy(self) -> bool:
        return bool(self._open)

    @property
    def unblocked(self) -> bool:
        """Whether a visit that parked can go on."""
        waits = self._follower.parked.values()
        is_late = (
            (wait.kind == "timer" or wait.id in self._unanswered)
            and 0 < (wait.deadline or 0) <= time.time()
            for wait in waits
        )
        is_answered = (wait.id in self._follower.answered for wait in waits)
        return bool(self.answers) or any(is_answered) or any(is_late)

    def update(self) -> None:
        """Ask what is new, and withdraw what was answered elsewhere or is over.

        Raises `VisitCancelled` if the user's function raised `CancelledError`.
        """
        pending = self._follower.walk.pending
        self.answers = {key: each for key, each in self.answers.items() if key in pending}
        for (key, id), task in list(self._open.items()):
            if task.cancelled():
                raise VisitCancelled(key)
            if (task.done() and task.exception()) or not self._is_open(key, id):
                self._open.pop((key, id)).cancel()
        for key, wait in self._follower.parked.items():
            is_new = (key, wait.id) not in self._open and self._is_open(key, wait.id)
            if is_new and self._takes(wait):
                self._open[key, wait.id] = asyncio.create_task(self._put(pending.get(key), wait))

    async def close(self) -> None:
        for task in self._open.values():
            task.cancel()
        await asyncio.gather(*self._open.values(), return_exceptions=True)

    def _is_open(self, key: str, id: str) -> bool:
        is_over = id in self._follower.answered or id in self._unanswered or key in self.answers
        return self._follower.is_pending(key) and not is_over

    def _takes(self, wait: Wait) -> bool:
        if wait.kind == "approval":
            return self._person.decides_approvals
        return wait.kind == "question" and self._person.answers_questions

    async def _put(self, visit: Visit | None, wait: Wait) -> None:
        if isinstance(visit, AskVisit):
            said = await self._person.answer(visit.question, visit.timeout)
            outcome = answered(visit.question, said.value) if isinstance(said, Ok) else said
            self.answers[visit.key] = outcome
            return
        if wait.question:  # A workflow's, whose worker reads the answer from the store.
            left = wait.deadline and max(wait.deadline - time.time(), 0)
            said = await self._person.answer(wait.question, left)
            if isinstance(said, Ok) and said.value is not None:
                with suppress(NotWaiting):
                    await self._store.answer(self._run, wait.id, said.value)
            else:
                self._unanswered.add(wait.id)
            if isinstance(said, Failed) and said.kind != "timeout":
                logger.warning("%s stays open, since %s", wait.visit, said.message)
            return
        id = wait.id.partition(":")[2]
        call = PendingCall(wait.tool or "", wait.args, wait.agent or NODE_CALLER, id)
        answer = answer_for("", wait.id, await ask_approver(self._person.decide, call))
        with suppress(NotWaiting):
            await self._store.answer(self._run, wait.id, answer.value, answer.args)
