"""What a worker does for the workflows. Each activity may be run twice, so each is idempotent."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from rabbet.agent.calls import explain
from rabbet.durable.journal import Lease
from rabbet.errors import Refused
from rabbet.flow.walk import SEMANTICS, Failed, Ok, Visit
from rabbet.runtime.control import take_again
from rabbet.runtime.holding import POLL_SECONDS
from rabbet.runtime.perform.people import Waiting
from rabbet.runtime.perform.performer import Hooks
from rabbet.runtime.result import Run
from rabbet.store import Store, StoreError
from rabbet.store.facts import AnyFact, Launched, Resumed, VisitDone
from rabbet.temporal.messages import Spell, Waits
from rabbet.temporal.worker.run_context import Site
from rabbet.temporal.worker.user_code import Toolbox, this_worker

HEARTBEAT_SECONDS = 1.0
"""A cancellation reaches an activity only as the reply to a heartbeat."""
IDLE_SECONDS = 30.0

logger = logging.getLogger("rabbet")


class Activities:
    def __init__(self, store: Store, client: Client, toolbox: Toolbox) -> None:
        self._store = store
        self._client = client
        self._toolbox = toolbox
        self._sites: dict[Lease, Site] = {}
        self._loading = asyncio.Lock()
        self.running: set[asyncio.Task[object]] = set()

    @activity.defn
    async def recall(self, spell: Spell) -> list[AnyFact]:
        """What `replay` needs of the journal."""
        async with self._at(spell):
            facts = (entry.fact for entry in await self._store.read(spell.lease.run))
            return [fact for fact in facts if isinstance(fact, Launched | Resumed | VisitDone)]

    @activity.defn
    async def perform(self, spell: Spell, visit: Visit) -> Ok | Failed | Waits:
        async with self._at(spell) as site:
            outcome = await site.perform(visit)
        return Waits(outcome.wait) if isinstance(outcome, Waiting) else outcome

    @activity.defn
    async def record(self, spell: Spell, facts: list[AnyFact]) -> None:
        async with self._at(spell) as site:
            await site.append(spell.lease.run, facts, spell.lease)

    @activity.defn
    async def let_go(self, spell: Spell, run: Run) -> tuple[Run, Lease | None]:
        """With a lease, the run was answered at the last moment, and goes on."""
        async with self._at(spell) as site:
            run = await site.let_go(run)
            if taken := await take_again(self._store, run, Hooks()):
                self._store.keeper.forget(taken.lease)
            # The launcher reads the rest from the store.
            return replace(run, output=None, waiting=()), taken.lease if taken else None

    async def listen(self) -> None:
        """Pass on the answers and stops in the store, so that writing one needs no Temporal.

        A workflow lives only while it has a visit to perform, so some worker is listening for it.
        """
        while True:
            await asyncio.sleep(POLL_SECONDS)
            for lease, site in list(self._sites.items()):
                if not site.users and time.monotonic() - site.last_used > IDLE_SECONDS:
                    self._sites.pop(lease).relay.close()
            busy = (site for site in self._sites.values() if site.users or site.unheard)
            await asyncio.gather(*map(self._pass_on, busy))

    def close(self) -> None:
        for site in self._sites.values():
            site.relay.close()

    async def _pass_on(self, site: Site) -> None:
        lease, site.unheard = site.spell.lease, False
        try:
            await site.relay.flush()
            if entries := await self._store.signals(lease.run, site.heard):
                handle = self._client.get_workflow_handle(lease.run)
                await handle.signal("hear", args=[lease.fence, [entry.fact for entry in entries]])
                site.heard = entries[-1].seq
        except (StoreError, RPCError) as error:
            logger.debug("run %s was not listened for: %s", lease.run, error)

    @asynccontextmanager
    async def _at(self, spell: Spell) -> AsyncIterator[Site]:
        """Heartbeats, and sorts errors: only the store's may pass, and are worth another try."""
        task, beating = asyncio.current_task(), asyncio.create_task(_beat())
        assert task is not None
        self.running.add(task)
        try:
            with (await self._site(spell)).in_use() as site:
                yield site
        except StoreError as error:
            logger.warning("run %s will be tried again: %s", spell.lease.run, error)
            raise ApplicationError(str(error)) from None
        except Exception as error:
            expected = isinstance(error, Refused)
            message = str(error) if expected else f"a worker failed: {explain(error)}"
            logger.warning("%s", message, exc_info=not expected)
            raise ApplicationError(message, non_retryable=True) from None
        finally:
            beating.cancel()
            self.running.discard(task)

    async def _site(self, spell: Spell) -> Site:
        if site := self._sites.get(spell.lease):
            return site
        async with self._loading:
            if spell.lease not in self._sites:
                self._sites[spell.lease] = await self._load(spell)
        return self._sites[spell.lease]

    async def _load(self, spell: Spell) -> Site:
        run, worker = spell.lease.run, this_worker()
        if not (entries := await self._store.read_turns(run, "")):
            raise Refused(
                f"{worker} uses the store {self._store.target}, which has no run {run}: "
                "give every worker the launcher's RABBET_STORE"
            )
        if getattr(entries[0].fact, "semantics", None) != SEMANTICS:
            raise Refused(f"{worker} has another version of Rabbet than run {run}: use the same")
        return await Site.load(self._store, spell, entries, self._toolbox)


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
