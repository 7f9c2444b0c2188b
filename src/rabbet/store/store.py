"""The store's face. Each method hands a piece of SQL work to the writer or to the reader."""

import asyncio
import time
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from rabbet.durable.journal import Entry, Fact, Lease
from rabbet.errors import StoreError
from rabbet.store import evals, pruning
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection, Database, Work
from rabbet.store.blobs import Blobs
from rabbet.store.codec import plain
from rabbet.store.conversations import StoredConversations
from rabbet.store.evals import CaseRecord, EvalResult, EvalRun
from rabbet.store.facts import Answered, Launched, StopAsked
from rabbet.store.journal import entries as journal
from rabbet.store.journal import leases, rollups, waits
from rabbet.store.journal.rollups import Overview
from rabbet.store.journal.summary import RunSummary
from rabbet.store.journal.waits import OpenWait
from rabbet.store.views import pulse, queries
from rabbet.store.views.trace import Trace, fold


class Store:
    """Runs, evals and conversations. Get one from `open_store`, and use it from any loop."""

    def __init__(self, place: str | Path, database: Database) -> None:
        self.place = place
        """What `open_store` takes. Unlike `target`, it may hold a password."""
        self.target = database.target
        self.database = database
        self.writer = Channel(database, writes=True)
        self.keeper = leases.Keeper(self.writer)
        self._reader = Channel(database, writes=False)
        self.conversations = StoredConversations(self._reader, self.writer)
        self.blobs = Blobs(self._reader, self.writer)
        self._abandoned: set[Lease] = set()
        self.writer.use(lambda db: None)  # A store that cannot be used says so at once.

    def __repr__(self) -> str:
        return f"Store({self.target!r})"

    def close(self, *, wait: bool = True) -> None:
        """Finish what is queued and let go of threads and files. Any later use takes them again."""
        self._reader.rest(wait=wait)
        self.writer.rest(wait=wait)

    # The journal

    async def create(self, run: str, launched: Launched) -> Lease:
        [first] = journal.draft(time.time(), [launched])
        return await self._lease(run, lambda db: journal.create(db, run, first))

    async def acquire(self, run: str, visit: str = "", *, force: bool = False) -> Lease:
        """Take the run, or one visit. Unless forced, raises `RunHeld` while its holder lives."""

        def take(db: Connection) -> Lease:
            if not force:
                leases.check_free(db, run, visit, self._abandoned)
            return leases.take(db, run, visit)

        return await self._lease(run, take)

    async def release(self, lease: Lease) -> None:
        """Never fails: a lease that cannot be struck out is left to expire."""
        self.keeper.forget(lease)
        try:
            await self.writer.submit(lambda db: leases.drop(db, lease), lease.run)
        except StoreError:
            self._abandoned.add(lease)

    async def append(self, run: str, facts: Sequence[Fact], lease: Lease | None) -> None:
        """Write all of `facts` or none. If cancelled, they are written all the same, in order."""
        if lease is None and not all(isinstance(fact, Answered | StopAsked) for fact in facts):
            raise ValueError("only an answer or a stop can be appended without a lease")
        drafts = journal.draft(time.time(), facts)
        await self.writer.submit(lambda db: journal.append(db, run, drafts, lease), run)

    async def answer(self, run: str, wait_id: str, value: str | bool) -> None:
        """Settle an open wait. Of two answers at once, one raises `NotWaiting`."""

        def settle(db: Connection) -> None:
            answered = Answered(waits.check_open(db, run, plain(wait_id)), wait_id, value)
            journal.append(db, run, journal.draft(time.time(), [answered]), None)

        await self.writer.submit(settle, run)

    async def read(self, run: str, after: int = 0) -> list[Entry]:
        return await self._reader.submit(lambda db: journal.read(db, run, after))

    async def read_turns(self, run: str, key: str) -> list[Entry]:
        """The facts of one visit or turn, with those of its delegates."""
        return await self._reader.submit(lambda db: journal.read_turns(db, run, key))

    async def signals(self, run: str, after: int = 0) -> list[Entry]:
        """The answers and stops, which other processes may have written. Cheap enough to poll."""
        return await self._reader.submit(lambda db: journal.signals(db, run, after))

    # Queries

    async def find(self, prefix: str) -> str:
        """The id of the one run that begins so. Raises `UnknownRun`."""
        return await self._reader.submit(lambda db: queries.find(db, prefix))

    async def summary(self, run: str) -> RunSummary:
        return await self._reader.submit(lambda db: queries.summarise(db, run))

    async def runs(
        self,
        *,
        status: str | Collection[str] | None = None,
        name: str | None = None,
        model: str | None = None,
        kind: str | None = None,
        since: float | None = None,
        until: float | None = None,
        text: str | None = None,
        limit: int | None = 50,
        before: str | None = None,
    ) -> list[RunSummary]:
        """Newest first. `before` is the `cursor` of the last run of the previous page."""
        wanted = queries.Filter(
            statuses=_several(status),
            name=name,
            model=model,
            kind=kind,
            since=since,
            until=until,
            text=text,
            before=before,
        )
        return await self._reader.submit(lambda db: queries.runs(db, wanted, limit))

    async def names(self) -> list[str]:
        """The flows and agents that have runs."""
        return await self._reader.submit(queries.names)

    async def history(self, flow_name: str, limit: int = 200) -> list[RunSummary]:
        """The flow's latest done runs, leaving out reruns, which paid for only a part."""
        done = await self.runs(name=flow_name, kind="flow", status="done", limit=limit)
        return [run for run in done if run.rerun_of is None]

    async def waits(self, run: str | None = None) -> list[OpenWait]:
        """The open waits of one run or of all, oldest first."""
        return await self._reader.submit(lambda db: waits.open_waits(db, run))

    async def overview(
        self, since: float | None = None, until: float | None = None, bucket: int | None = None
    ) -> Overview:
        """Sums over the runs that started in a range, in buckets of whole minutes (in seconds)."""
        return await self._reader.submit(lambda db: rollups.overview(db, since, until, bucket))

    async def pulse(self, run: str | None = None) -> str:
        """A text that changes when the store, or one run, does. Cheap enough to poll."""
        return await self._reader.submit(lambda db: pulse.read(db, run))

    async def trace(self, run: str) -> Trace:
        return await self._reader.submit(
            lambda db: fold(
                queries.summarise(db, run), waits.open_waits(db, run), journal.read(db, run)
            )
        )

    async def prune(
        self,
        *,
        older_than: float | None = None,
        keep: int | None = None,
        status: str | Collection[str] | None = None,
        dry_run: bool = False,
    ) -> list[str]:
        """Delete the runs of a status, but for the `keep` newest and those active more recently
        than `older_than` seconds ago, and give their ids. Running and waiting runs must be named.
        """
        if older_than is None and keep is None and not status:
            raise ValueError("say which runs to prune: older_than, keep or status")
        if (older_than or 0) < 0 or (keep or 0) < 0:
            raise ValueError("older_than and keep cannot be negative")
        statuses = _several(status) or pruning.SETTLED
        chosen = await self._reader.submit(
            lambda db: pruning.choose(db, older_than, keep, statuses)
        )
        if dry_run or not chosen:
            return chosen
        deleted: list[str] = []
        for start in range(0, len(chosen), pruning.BATCH):
            runs = chosen[start : start + pruning.BATCH]
            deleted += await self.writer.submit(
                partial(pruning.delete, runs=runs, statuses=statuses)
            )
        await asyncio.to_thread(self.writer.use, lambda db: db.compact())
        return deleted

    # Evals

    async def begin_eval(self, run: EvalRun) -> None:
        await self.writer.submit(lambda db: evals.begin(db, run, replace=True))

    async def add_eval_result(self, result: EvalResult) -> None:
        """In place of any earlier result of the same eval, case and repeat."""
        now = time.time()
        await self.writer.submit(lambda db: evals.add(db, result, now, replace=True))

    async def end_eval(self, eval_id: str, *, interrupted: bool = False) -> None:
        await self.writer.submit(lambda db: evals.end(db, eval_id, time.time(), interrupted))

    async def evals(self, suite: str | None = None) -> list[EvalRun]:
        """Newest first."""
        return await self._reader.submit(lambda db: evals.listed(db, suite))

    async def find_eval(self, prefix: str) -> EvalRun:
        return await self._reader.submit(lambda db: evals.find(db, prefix))

    async def eval_results(self, eval_id: str) -> list[EvalResult]:
        """In the order written."""
        return await self._reader.submit(lambda db: evals.results(db, eval_id))

    async def case_history(self, suite: str, limit: int = 100) -> list[CaseRecord]:
        """Each case in each of the suite's latest `limit` evals, oldest first."""
        return await self._reader.submit(lambda db: evals.case_history(db, suite, limit))

    async def _lease(self, run: str, take: Work[Lease]) -> Lease:
        taken: list[Lease] = []

        def work(db: Connection) -> Lease:
            taken[:] = [take(db)]
            return taken[0]

        try:
            lease = await self.writer.submit(work, run)
        except asyncio.CancelledError:
            # The work goes ahead regardless, and nobody would be left to release its lease.
            self.writer.submit(lambda db: leases.drop(db, *taken), run).cancel()
            raise
        self.keeper.keep(lease)
        return lease


def _several(status: str | Collection[str] | None) -> Collection[str]:
    return () if not status else (status,) if isinstance(status, str) else status
