"""How a mounted dashboard answers, resumes and stops runs.

It drives none itself, since only the application's `Runtime` has their `deps`, models and observer.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from rabbet.errors import RabbetError, Refused
from rabbet.runtime.answers import Answer, check_still_waits, record_answer
from rabbet.runtime.stopping import stop
from rabbet.runtime.supervisor import Supervisor, open_supervisors
from rabbet.runtime.takeover import StoredRun
from rabbet.store import Store
from rabbet.store.views.queries import DueRun


class ApplicationControl:
    def __init__(self, store: Callable[[], Store]) -> None:
        self._store = store

    async def answer(
        self,
        run: str,
        wait: str,
        value: str | bool,
        *,
        args: dict[str, Any] | None = None,
        reason: str | None = None,
        result: Any = None,
    ) -> None:
        """The answer makes the run due, so a `Runtime` in any process takes it up."""
        store = self._store()
        await check_still_waits(store, run, wait)
        stored = await StoredRun.find(store, run)
        owner = await _owner(stored)
        source = owner.programs[stored.launched.name] if owner else None
        await record_answer(stored.program(source), Answer(value, wait, reason, result, args))

    async def check_resume(self, run: str) -> None:
        await _required_owner(await StoredRun.find(self._store(), run))

    async def resume(self, run: str) -> None:
        """Returns once a `Runtime` of this process has taken the run up."""
        store = self._store()
        stored = await StoredRun.find(store, run)
        if (status := (await store.summary(run)).status) in ("running", "done"):
            raise Refused(f"run {run} is {status}, so there is nothing to resume")
        try:
            await (await _required_owner(stored)).resume(run)
        except RabbetError as error:  # Such as a missing key, or another process that was quicker.
            raise Refused(str(error)) from None

    async def stop(self, run: str) -> None:
        await asyncio.shield(stop(run, store=self._store().place))


async def _owner(stored: StoredRun) -> Supervisor | None:
    """The open `Runtime` of this event loop that the run belongs to."""
    summary = await stored.store.summary(stored.id)
    run = DueRun(stored.id, summary.kind, summary.name, bool(stored.options.temporal))
    sharing = (each for each in open_supervisors() if each.store.place == stored.store.place)
    return next((each for each in sharing if each.takes(run)), None)


async def _required_owner(stored: StoredRun) -> Supervisor:
    if owner := await _owner(stored):
        return owner
    raise Refused(
        f"no open Runtime in this process can run {stored.launched.name}: add it to the "
        f"programs of the application's Runtime, or use `rabbet resume {stored.id}`"
    )
