"""Staying attached to a run on Temporal until it ends, or waits for somebody who is not here.

Leaving early, as on Ctrl-C, leaves the run going.
"""

import asyncio
import time

from msgspec.structs import replace

from rabbet.durable.driver import VisitCancelled
from rabbet.durable.keys import VisitKey
from rabbet.durable.options import RunConfig
from rabbet.durable.result import Run
from rabbet.durable.session import RunSession
from rabbet.errors import Refused
from rabbet.events import Spend, observers
from rabbet.runtime.takeover import StoredRun, stored_run, take_over
from rabbet.store import RunHeld, StoreError, UnknownRun
from rabbet.temporal.client.follower import Follower
from rabbet.temporal.client.questions import Questions
from rabbet.temporal.client.workflow_client import WorkflowClient

POLL_SECONDS = 0.1
CHECK_SECONDS = 2.0


async def attach(
    stored: StoredRun, client: WorkflowClient, config: RunConfig, session: RunSession | None = None
) -> Run:
    """With `session`, it starts the workflow. Without, it joins one that is live."""
    store, run = stored.store, stored.id
    entries = await store.read(run)
    follower = Follower(store, run, stored.launched.name, entries)
    questions = Questions(store, run, config, follower)
    unsubscribe = config.observer and observers.subscribe(config.observer, run=run)
    result = Run(id=run, status="running")
    try:
        await follower.begin(stored.launched.input, resumed=len(entries) > 1)
        if session:
            await client.start(session.log.lease, config.in_doubt, {}, attached=config)
        given, notes = None, session.notes if session else ()
        try:
            given = await _Attachment(stored, client, config, follower, questions).until_the_end()
        except VisitCancelled as cancelled:
            notes = (*notes, f"{cancelled} Its question is still open.")
        result = replace(await stored_run(store, run), notes=notes)
        if given:
            result = replace(result, branches=given.branches, notes=result.notes + given.notes)
        if given and given.ok:
            await store.blobs.clear(run)
        if stored.launched.rerun_of:
            saved = {str(VisitKey.parse(fact.key).path): fact.saved for fact in follower.reused}
            result = replace(result, reused=tuple(saved), saved=sum(saved.values(), Spend()))
    except asyncio.CancelledError:
        client.say_once(f"The run goes on without this process; `rabbet stop {run}` ends it.")
        raise
    finally:
        follower.report.ended(result)
        if unsubscribe:
            unsubscribe()
        await questions.close()
    return result


class _Attachment:
    """It follows the journal, and asks Temporal only whether the workflow is still there."""

    def __init__(
        self,
        stored: StoredRun,
        client: WorkflowClient,
        config: RunConfig,
        follower: Follower,
        questions: Questions,
    ) -> None:
        self._stored = stored
        self._client = client
        self._config = config
        self._follower = follower
        self._questions = questions
        self._checked = time.monotonic()
        self._sent: set[str] = set()
        self._given: Run | str | None = None
        """What the last workflow gave, once it has been asked."""

    async def until_the_end(self) -> Run | None:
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
                self._client.say_once(f"Still waiting for the run: {error}")
            await asyncio.sleep(POLL_SECONDS)

    async def _is_over(self) -> bool:
        follower, questions = self._follower, self._questions
        await follower.catch_up()
        if follower.ended and self._given is None:
            self._given = await self._client.result()
            await follower.catch_up()  # An answer may have come too late for the workflow.
        questions.update()
        if not follower.ended:
            self._given = None
            await self._check_on_workflow()
        elif follower.ended.status == "waiting" and questions.unblocked:
            if session := await take_over(self._stored, self._config, unless_over=True):
                # `in_doubt` was about the calls that were in doubt when the caller resumed.
                await self._client.start(
                    session.log.lease, None, questions.answers, attached=self._config
                )
                self._given = None
        else:
            return follower.ended.status != "waiting" or not questions.busy
        return False

    async def _check_on_workflow(self) -> None:
        client, answers = self._client, self._questions.answers
        if answers.keys() - self._sent:
            self._sent = set(answers)
            await client.answer(answers)
        if time.monotonic() - self._checked < CHECK_SECONDS:
            return
        try:
            if await client.is_live():
                client.say_once(await client.missing_worker())
            else:
                await client.give_up()
        except Refused as unreachable:
            client.say_once(f"Still waiting for the run: {unreachable}")
        finally:
            self._checked = time.monotonic()
