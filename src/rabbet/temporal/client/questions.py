"""The launcher's asker and approver. Workers park what needs a person, and it is put here."""

import asyncio
from contextlib import suppress

from rabbet.agent import PendingCall
from rabbet.agent.calls import approval
from rabbet.durable.journal import Lease
from rabbet.durable.scope import Scope
from rabbet.flow.walk import Visit
from rabbet.flow.walk.visits import AskVisit
from rabbet.runtime.log import RunLog
from rabbet.runtime.perform.people import Attendant, People
from rabbet.runtime.perform.performer import Hooks
from rabbet.store import NotWaiting, Store
from rabbet.store.facts import Wait
from rabbet.temporal.client.follower import Follower
from rabbet.temporal.messages import Answers


class Desk:
    def __init__(self, store: Store, run: str, hooks: Hooks, follower: Follower) -> None:
        self.answers: Answers = {}
        """Those that the workflow has yet to take."""
        self._store = store
        self._run = run
        self._hooks = hooks
        self._follower = follower
        # With somebody to ask, it writes nothing, and so needs no real lease.
        log = RunLog(store, Lease(run, "", 0))
        self._people = People(log, "prompt", hooks.asker, hooks.approver)
        self._open: dict[tuple[str, str], asyncio.Task[None]] = {}
        """By visit key and wait id. A new spell parks each wait again, and it is put only once."""

    @property
    def busy(self) -> bool:
        return bool(self._open)

    @property
    def unblocked(self) -> bool:
        """Whether a visit that parked can go on."""
        waits = self._follower.parked.values()
        return bool(self.answers) or any(wait.id in self._follower.answered for wait in waits)

    def attend(self) -> None:
        """Put what has come up, and withdraw what was answered elsewhere or is over."""
        pending = self._follower.walk.pending
        self.answers = {key: each for key, each in self.answers.items() if key in pending}
        for (key, id), task in list(self._open.items()):
            if (task.done() and task.exception()) or not self._is_open(key, id):
                self._open.pop((key, id)).cancel()
        for key, wait in self._follower.parked.items():
            if (
                (key, wait.id) not in self._open
                and self._is_open(key, wait.id)
                and self._takes(wait)
            ):
                self._open[key, wait.id] = asyncio.create_task(self._put(pending[key], wait))

    async def close(self) -> None:
        for task in self._open.values():
            task.cancel()
        await asyncio.gather(*self._open.values(), return_exceptions=True)

    def _is_open(self, key: str, id: str) -> bool:
        follower = self._follower
        return key in follower.walk.pending and not (id in follower.answered or key in self.answers)

    def _takes(self, wait: Wait) -> bool:
        hooks = self._hooks
        return wait.kind != "doubt" and bool(
            hooks.asker or (hooks.approver and wait.kind == "approval")
        )

    async def _put(self, visit: Visit, wait: Wait) -> None:
        if isinstance(visit, AskVisit):
            self.answers[visit.key] = await self._people.ask(visit)
            return
        agent, id = getattr(visit, "agent", "the flow"), wait.id.partition(":")[2]
        approver = Attendant(self._people, visit).approve
        call = PendingCall(wait.tool or "", wait.args, agent, id)
        approved, reason = await approval(call, Scope(approver=approver))
        with suppress(NotWaiting):
            await self._store.answer(self._run, wait.id, approved or reason)
