"""Staying with a run on Temporal as its local process would: to its end, or until nobody can help.

Leaving early, as on Ctrl-C, leaves the run going.
"""

import asyncio
import time

from msgspec.structs import replace

from rabbet.errors import Refused
from rabbet.events import Observer, Spend, observers
from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.walk.keys import path_of
from rabbet.runtime.holding import Holding
from rabbet.runtime.perform.performer import Hooks
from rabbet.runtime.result import Run
from rabbet.runtime.takeover import launch_of, stored_run, take_over
from rabbet.store import RunHeld, Store, StoreError, UnknownRun
from rabbet.temporal.client.follower import Follower
from rabbet.temporal.client.questions import Desk
from rabbet.temporal.client.workflow_client import Launcher

POLL_SECONDS = 0.1
CHECK_SECONDS = 2.0


async def stay(
    store: Store,
    run: str,
    flow: CheckedFlow,
    launcher: Launcher,
    hooks: Hooks,
    observer: Observer | None,
    holding: Holding | None = None,
) -> Run:
    """With `holding`, it starts the workflow. Without, it joins one that is live."""
    entries = await store.read(run)
    launched, _ = launch_of(run, entries)
    follower = Follower(store, run, flow, entries)
    desk = Desk(store, run, hooks, follower)
    unsubscribe = observer and observers.subscribe(observer, run=run)
    result = Run(id=run, status="running")
    try:
        await follower.begin(launched.input, resumed=len(entries) > 1)
        if holding:
            await launcher.start(holding.lease, hooks, {}, attached=True)
        given = await _Stay(store, run, launcher, hooks, follower, desk).to_the_end()
        result = replace(await stored_run(store, run), notes=holding.notes if holding else ())
        if given:
            result = replace(result, branches=given.branches, notes=result.notes + given.notes)
        if given and given.ok:
            await store.blobs.clear(run)
        if launched.rerun_of:
            saved = {path_of(fact.key): fact.saved for fact in follower.reused}
            result = replace(result, reused=tuple(saved), saved=sum(saved.values(), Spend()))
    except asyncio.CancelledError:
        launcher.say_once(f"The run goes on without this process; `rabbet stop {run}` ends it.")
        raise
    finally:
        follower.report.ended(result)
        if unsubscribe:
            unsubscribe()
        await desk.close()
    return result


class _Stay:
    """Goes by the journal, and asks Temporal only whether the workflow is still there."""

    def __init__(
        self,
        store: Store,
        run: str,
        launcher: Launcher,
        hooks: Hooks,
        follower: Follower,
        desk: Desk,
    ) -> None:
        self._store = store
        self._run = run
        self._launcher = launcher
        self._hooks = replace(hooks, in_doubt=None)  # That was a word on the first spell alone.
        self._follower = follower
        self._desk = desk
        self._checked = time.monotonic()
        self._sent: set[str] = set()
        self._given: Run | str | None = None
        """What the last workflow gave, once it has been asked."""

    async def to_the_end(self) -> Run | None:
        """Gives the workflow's own result, if it had one."""
        while True:
            try:
                if await self._is_over():
                    return self._given if isinstance(self._given, Run) else None
            except UnknownRun:
                raise
            except RunHeld:
                pass  # Another process is starting a workflow for it.
            except StoreError as error:
                self._launcher.say_once(f"Still waiting for the run: {error}")
            await asyncio.sleep(POLL_SECONDS)

    async def _is_over(self) -> bool:
        follower, desk = self._follower, self._desk
        await follower.catch_up()
        if follower.ended and self._given is None:
            self._given = await self._launcher.result()
            await follower.catch_up()  # An answer may have come too late for the workflow.
        desk.attend()
        if not follower.ended:
            self._given = None
            await self._mind_the_workflow()
        elif follower.ended.status == "waiting" and desk.unblocked:
            holding = await take_over(self._store, self._run, self._hooks)
            await self._launcher.start(holding.lease, self._hooks, desk.answers, attached=True)
            self._given = None
        else:
            return follower.ended.status != "waiting" or not desk.busy
        return False

    async def _mind_the_workflow(self) -> None:
        launcher, answers = self._launcher, self._desk.answers
        if answers.keys() - self._sent:
            self._sent = set(answers)
            await launcher.answer(answers)
        if time.monotonic() - self._checked < CHECK_SECONDS:
            return
        try:
            if await launcher.is_live():
                launcher.say_once(await launcher.missing_worker())
            else:
                await launcher.give_up()
        except Refused as unreachable:
            launcher.say_once(f"Still waiting for the run: {unreachable}")
        finally:
            self._checked = time.monotonic()
