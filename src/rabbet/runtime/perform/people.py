"""All that a run needs a person for: questions, approvals, and calls in doubt."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from rabbet.agent.calls import NO_APPROVER, explain
from rabbet.agent.facts import TurnFact
from rabbet.durable.approvals import Approver, PendingCall, Suspended, call_back
from rabbet.flow.walk import Failed, Ok, Visit
from rabbet.flow.walk.questions import answered, checked_answer
from rabbet.flow.walk.visits import AskVisit, Question
from rabbet.runtime.log import RunLog
from rabbet.store.facts import Answered, AskMode, Parked, Wait
from rabbet.values.display import as_text

Asker = Callable[[Question], str | bool | Awaitable[str | bool | None] | None]
"""Answers with a label, a text or a boolean, by the question's form. None declines it."""

InDoubt = Literal["retry", "fail"]


class Waiting(Suspended):
    """A visit's third outcome, beside ok and failed: it is parked until `wait` is answered."""

    def __init__(self, wait: Wait) -> None:
        self.wait = wait


class People:
    def __init__(
        self,
        log: RunLog,
        mode: AskMode,
        asker: Asker | None = None,
        approver: Approver | None = None,
        in_doubt: InDoubt | None = None,
    ) -> None:
        self.log = log
        self.approver = approver
        self.in_doubt = in_doubt
        self.asker = asker
        # A run that was launched to prompt, and is resumed with nobody to ask, loses nothing.
        self.parks = mode != "default" and asker is None
        self._one_at_a_time = asyncio.Lock()

    async def ask(self, visit: AskVisit) -> Ok | Failed:
        question, earlier = visit.question, self.log.waits.get(visit.key)
        if visit.key in self.log.answers:
            return answered(question, self.log.answers[visit.key])
        too_late = Failed("timeout", f"nobody answered within {visit.timeout or 0:g} s")
        if earlier and earlier.deadline and earlier.deadline <= time.time():
            return too_late
        if self.asker:
            try:
                return answered(question, await self.put(question, visit.timeout))
            except TimeoutError:
                return too_late
            except Exception as error:
                return Failed("unavailable", f"the question got no valid answer: {explain(error)}")
        if not self.parks:
            return Failed("nobody", "nobody is there to answer")
        deadline = visit.timeout and time.time() + visit.timeout
        wait = earlier or Wait(
            id=visit.key, visit=visit.path, kind="question", question=question, deadline=deadline
        )
        raise await self.park(visit, wait)

    async def put(self, question: Question, timeout: float | None = None) -> str | bool | None:
        assert self.asker is not None
        async with self._one_at_a_time, asyncio.timeout(timeout):
            answer = await call_back(self.asker, question)
        return None if answer is None else checked_answer(question, answer)

    async def park(self, visit: Visit, wait: Wait) -> Waiting:
        # Delegates may come to wait at once. They are shown one at a time, so that an answer to
        # the visit cannot be taken for a call that nobody has seen.
        if (earlier := self.log.waits.get(visit.key)) and earlier.id not in self.log.answers:
            wait = earlier
        self.log.waits[visit.key] = wait
        await self.log.write([Parked(visit.key, wait)])
        return Waiting(wait)


class Attendant:
    """Stands by one visit's tool calls, as their approver and as the log of their turns."""

    def __init__(self, people: People, visit: Visit) -> None:
        self._people = people
        self._log = people.log
        self._visit = visit

    async def recall(self, key: str) -> Sequence[TurnFact]:
        return await self._log.recall(key)

    async def write(self, facts: Sequence[TurnFact]) -> None:
        await self._log.write(facts)

    async def approve(self, call: PendingCall) -> bool | str:
        wait = self._wait(f"approval:{call.id}", "approval", call)
        if wait.id in self._log.answers:
            return self._log.answers[wait.id]
        answer = await self._seek(call, wait)
        if self._log.waits.get(self._visit.key) == wait:  # An earlier process parked it.
            await self._log.write([Answered(self._visit.key, wait.id, answer is True)])
        return answer

    async def _seek(self, call: PendingCall, wait: Wait) -> bool | str:
        people = self._people
        if people.approver:
            answer: bool | str = await call_back(people.approver, call)
            return answer
        if people.asker:
            question = Question(
                question=f"Let {call.agent} run {call.tool}?",
                confirm=True,
                material=as_text(call.args),
            )
            return await people.put(question) is True
        if people.parks:
            raise await people.park(self._visit, wait)
        return NO_APPROVER

    async def may_repeat(self, call: PendingCall, starts: int) -> bool:
        # A word on one start says nothing about the next, so the count is part of the id.
        wait = self._wait(f"doubt:{call.id}:{starts}", "doubt", call)
        if wait.id not in self._log.answers:
            if not (ruling := self._people.in_doubt):
                raise await self._people.park(self._visit, wait)
            await self._log.write([Answered(self._visit.key, wait.id, ruling)])
        return self._log.answers[wait.id] == "retry"

    def _wait(self, id: str, kind: Literal["approval", "doubt"], call: PendingCall) -> Wait:
        return Wait(id=id, visit=self._visit.path, kind=kind, tool=call.tool, args=call.args)
