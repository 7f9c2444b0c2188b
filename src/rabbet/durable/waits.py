"""All that a run needs a person for: questions, approvals, calls in doubt and clients' tools.

Each is answered from the journal if it can be, or else by a function that the caller gave. With
neither, the visit parks: the wait is journalled, and `Waiting` is raised.
"""

import asyncio
import time
from collections.abc import Sequence
from typing import Any, Literal

from rabbet.durable.approvals import (
    NO_APPROVER,
    Approve,
    Deny,
    PendingCall,
    as_decision,
    call_back,
)
from rabbet.durable.call_results import explain, result_text
from rabbet.durable.calls import NODE_CALLER
from rabbet.durable.facts import Answered, Parked, Wait
from rabbet.durable.halts import Waiting
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.log import RunLog
from rabbet.durable.options import RunConfig
from rabbet.durable.questions import Question, checked_answer
from rabbet.durable.walk import Failed, Ok, Visit
from rabbet.values.display import as_text, brief

LONGEST_SLEEP = 60


class Person:
    """The caller's `ask` and `approver` functions. They get one question at a time."""

    def __init__(self, config: RunConfig) -> None:
        self._asker = config.asker
        self._approver = config.approver
        self._one_at_a_time = asyncio.Lock()
        self.answers_questions = config.asker is not None
        self.decides_approvals = self.answers_questions or config.approver is not None

    async def answer(self, question: Question, timeout: float | None) -> Ok | Failed:
        """The value of an `Ok` is the checked answer, or None if the question was declined."""
        try:
            return Ok(await self._ask(question, timeout))
        except TimeoutError:
            return _too_late(timeout)
        except Exception as error:
            return Failed("unavailable", f"the question got no valid answer: {explain(error)}")

    async def decide(self, call: PendingCall) -> Approve | Deny:
        if self._approver:
            return as_decision(await call_back(self._approver, call))
        text = f"Let {call.agent} run {call.tool}?"
        question = Question(question=text, confirm=True, material=as_text(call.args))
        return as_decision(await self._ask(question, None))

    async def _ask(self, question: Question, timeout: float | None) -> str | bool | None:
        assert self._asker is not None
        async with self._one_at_a_time, asyncio.timeout(timeout):
            answer = await call_back(self._asker, question)
        return None if answer is None else checked_answer(question, answer)


class VisitWaits:
    """One visit's way to people and to the journal. It is the `DurableVisit` of its scope."""

    def __init__(
        self, visit: Visit, log: RunLog, config: RunConfig, person: Person, context: Any
    ) -> None:
        self.run = log.run
        self.visit_key = visit.key
        self.context = context
        self._visit = visit
        self._log = log
        self._answers = log.signals.answers
        self._person = person
        self._in_doubt = config.in_doubt
        # A run that was launched to prompt, and is resumed with nobody to ask, loses nothing.
        self._parks = config.saved.ask != "default"
        self._expects_approver = config.saved.has_approver

    async def recall(self, key: str) -> Sequence[Fact]:
        return await self._log.recall(key)

    async def flush(self) -> None:
        await self._log.flush()

    def check(self) -> None:
        self._log.check()

    @property
    def is_partial(self) -> bool:
        return self._log.live is not None and self._log.live.is_partial

    def show(self, key: str, chunk: Any) -> None:
        if self._log.live:
            self._log.live.add(key, chunk)

    async def ask(self, question: Question, timeout: float | None) -> Ok | Failed:
        """The value of an `Ok` is the checked answer, or None if the question was declined."""
        visit = self._visit
        if answered := self._answers.get(visit.key):
            return Ok(answered.value)
        earlier = self._log.waits.get(visit.key)
        if earlier and earlier.deadline and earlier.deadline <= time.time():
            return _too_late(timeout)
        if self._person.answers_questions:
            return await self._person.answer(question, timeout)
        if not self._parks:
            return Failed("nobody", "nobody is there to answer")
        deadline = timeout and time.time() + timeout
        raise await self._park(
            Wait(
                id=visit.key,
                visit=visit.path,
                kind="question",
                question=question,
                deadline=deadline,
            )
        )

    async def sleep_until(self, due: float, is_time_limit: bool) -> None:
        """A short sleep waits in the process, and a long one parks the visit.

        A time limit always parks, so that it does not hold a run that waits for a person.
        """
        if (left := due - time.time()) > (0 if is_time_limit else LONGEST_SLEEP):
            visit = self._visit
            raise await self._park(Wait(id=visit.key, visit=visit.path, kind="timer", deadline=due))
        await asyncio.sleep(max(left, 0))

    def was_asked(self, call: str) -> bool:
        return approval_id(call) in self._log.parked_for

    async def approve(self, call: PendingCall) -> Approve | Deny:
        """The approver of the visit's calls."""
        wait = self._wait(approval_id(call.id), "approval", call)
        if wait.id not in self._answers:
            if not self._person.decides_approvals:
                if self._parks or self._expects_approver:
                    raise await self._park(wait)
                return NO_APPROVER
            decision = await self._person.decide(call)
            if not self.was_asked(call.id):
                return decision
            await self._log.catch_up()  # Another process may have answered it meanwhile.
            if wait.id not in self._answers:
                await self._log.write([answer_for(self._visit.key, wait.id, decision)])
        answered = self._answers[wait.id]
        return Approve(answered.args) if answered.value is True else as_decision(answered.value)

    async def settle(self, call: PendingCall, key: str, index: int, starts: int) -> Answered:
        # An answer covers one start of the call and one attempt at the visit, and no later ones.
        id = f"doubt:{call.id}:{starts}"
        if VisitKey.parse(key).visit != self._visit.key:
            id += f":{self._visit.key}"
        if id not in self._answers:
            if not self._in_doubt or await self._log.started_since_resume(key, index):
                raise await self._park(self._wait(id, "doubt", call))
            await self._log.write([Answered(self._visit.key, id, self._in_doubt)])
        return self._answers[id]

    async def result_of(self, call: PendingCall) -> Answered:
        if (id := result_id(call.id)) in self._answers:
            return self._answers[id]
        if not self._parks:
            return Answered(self._visit.key, id, "fail", result="No client is there to run it.")
        raise await self._park(self._wait(id, "result", call))

    def _wait(
        self, id: str, kind: Literal["approval", "doubt", "result"], call: PendingCall
    ) -> Wait:
        agent = None if call.agent == NODE_CALLER else call.agent
        path = self._visit.path
        return Wait(id=id, visit=path, kind=kind, tool=call.tool, args=call.args, agent=agent)

    async def _park(self, wait: Wait) -> Waiting:
        # Delegates may come to wait at once. They are shown one at a time, so that an answer to
        # the visit cannot be taken for a call that nobody has seen.
        key = self._visit.key
        if (earlier := self._log.waits.get(key)) and earlier.id not in self._answers:
            wait = earlier
        self._log.waits[key] = wait
        await self._log.write([Parked(key, wait)])
        return Waiting(wait)


def are_over_soon(waits: Sequence[Wait], now: float) -> bool:
    """Whether none of them needs a person, and one ends within a short sleep."""
    deadlines = [wait.deadline or 0 for wait in waits if wait.kind == "timer"]
    return 0 < len(deadlines) == len(waits) and min(deadlines) - now <= LONGEST_SLEEP


def left_in_doubt(wait: Wait) -> str:
    """What the end of a run says of a call that nobody has settled, since its wait is closed."""
    call = f"{wait.tool} with {brief(result_text(wait.args), 200)}"
    return f"The call of {call} was left in doubt, and may have taken effect"


def approval_id(call: str) -> str:
    """The id of the wait for the call that has this idempotency key."""
    return f"approval:{call}"


def result_id(call: str) -> str:
    """The id of the wait for the result of a call that the client makes."""
    return f"result:{call}"


def answer_for(key: str, wait: str, decision: Approve | Deny) -> Answered:
    if isinstance(decision, Approve):
        return Answered(key, wait, True, decision.args)
    return Answered(key, wait, decision.reason or False)


def _too_late(timeout: float | None) -> Failed:
    return Failed("timeout", f"nobody answered within {timeout or 0:g} s")
