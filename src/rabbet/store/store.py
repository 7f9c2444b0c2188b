"""`Store`: each of its methods hands a piece of SQL work to the writing or the reading thread."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from rabbet.durable.facts import OVER, Answered, StopAsked
from rabbet.durable.journal import Entry, Fact, Lease, Listener
from rabbet.errors import Refused
from rabbet.store import evals, pruning
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection, Database, Work
from rabbet.store.blobs import Blobs
from rabbet.store.codec import plain
from rabbet.store.conversations import StoredConversations
from rabbet.store.evals import CaseRecord, EvalResult, EvalRun
from rabbet.store.facts import Launched
from rabbet.store.journal import entries, leases, summary, waits
from rabbet.store.journal.summary import RunSummary
from rabbet.store.journal.waits import OpenWait
from rabbet.store.views import overview, pulse, queries
from rabbet.store.views.overview import Overview
from rabbet.store.views.trace import Trace, fold
from rabbet.store.watcher import Watcher


class Store:
    """Runs, evals and conversations. Get one from `open_store`, and use it from any event loop.

    Args:
        place: What `open_store` was given. Unlike `target`, it may hold a password.
        database: The SQLite file or the PostgreSQL database.
    """

    def __init__(self, place: str | Path, database: Database) -> None:
        self.place = place
        self.target = database.target
        self.database = database
        self.writer = Channel(database, writes=True)
        self.keeper = leases.LeaseHolder(self.writer)
        self._reader = Channel(database, writes=False)
        self._watcher = Watcher(self._reader)
        self.conversations = StoredConversations(self._reader, self.writer, self.keeper)
        self.blobs = self.parcels = Blobs(self._reader, self.writer)
        self.writer.use(lambda db: None)  # A store that cannot be used says so at once.

    def __repr__(self) -> str:
        return f"Store({self.target!r})"

    def close(self, *, wait: bool = True) -> None:
        """Finish what is queued, end the threads and close the files. A later use reopens them.

        Args:
            wait: Whether to return only once that is done.
        """
        self._reader.rest(wait=wait)
        self.writer.rest(wait=wait)

    # Leases

    async def create(self, run: str, launched: Launched) -> Lease:
        """Begin a run's journal, and take its lease. Raises `RunExists` if the id is taken.

        Args:
            run: The new run's id.
            launched: Its first fact.
        """
        [first] = entries.encode(time.time(), [launched])
        return await self._lease(run, lambda db: entries.create(db, run, first))

    async def acquire(self, run: str, visit: str = "", *, force: bool = False) -> Lease:
        """Take a lease. Raises `RunHeld` while another holder lives.

        Args:
            run: The run's id.
            visit: The key of one visit, or nothing for the whole run.
            force: Take it even from a live holder, who can then write no more.
        """

        def take(db: Connection) -> Lease:
            if not force:
                leases.check_free(db, run, visit)
            return leases.take(db, run, visit)

        return await self._lease(run, take)

    async def acquire_if_due(self, run: str) -> Lease | None:
        """Take a run's lease if it is still among `due_runs`. Of several callers, one gets it.

        Args:
            run: The run's id.
        """

        def take(db: Connection) -> tuple[Lease, None] | None:
            return (leases.take(db, run), None) if queries.due_runs(db, run) else None

        taken = await self.keeper.take(run, take)
        return taken[0] if taken else None

    async def renew(self, lease: Lease) -> None:
        """Confirm and extend a lease before acting on it. Raises `LeaseLost`.

        Args:
            lease: The lease, which is then good for another 30 s.
        """
        await self.writer.submit(lambda db: leases.confirm(db, lease), lease.run)

    async def release(self, lease: Lease) -> None:
        """Give up a lease. It never fails: one that cannot be deleted is left to expire.

        Args:
            lease: The lease.
        """
        await self.keeper.release(lease)

    async def let_go(
        self, lease: Lease, facts: Sequence[Fact], unless_answered: Collection[str] = ()
    ) -> bool:
        """Write a holder's last facts and give up its lease, in one step. Says whether it did.

        Args:
            lease: The run's lease.
            facts: The last facts.
            unless_answered: The ids of waits. If one has its answer, nothing is done.
        """
        encoded = entries.encode(time.time(), facts)

        def end(db: Connection) -> bool:
            if unless_answered and waits.any_answered(db, lease.run, unless_answered):
                return False
            entries.append(db, lease.run, encoded, lease)
            leases.drop(db, lease)
            return True

        if ended := await self.writer.submit(end, lease.run):
            self.keeper.forget(lease)
        return ended

    def watch(self, lease: Lease, listener: Listener) -> AbstractContextManager[None]:
        """While the block lasts, tell a holder of answers, of stops and of a lost lease.

        By the time an `append` returns, the listener has been told of every earlier answer or stop.

        Args:
            lease: The holder's lease.
            listener: Who is told.
        """
        return self._watcher.watch(lease, listener)

    # The journal

    async def append(self, run: str, facts: Sequence[Fact], lease: Lease | None) -> None:
        """Write all of the facts or none. If cancelled, they are written all the same, in order.

        Args:
            run: The run's id.
            facts: What to write.
            lease: The run's or a visit's. Only an answer or a stop needs none.
        """
        if lease is None and not all(isinstance(fact, Answered | StopAsked) for fact in facts):
            raise ValueError("only an answer or a stop can be appended without a lease")
        encoded = entries.encode(time.time(), facts)
        head = await self.writer.submit(lambda db: entries.append(db, run, encoded, lease), run)
        if lease:
            await self._watcher.after_append(lease, head)

    async def answer(
        self,
        run: str,
        wait_id: str,
        value: str | bool,
        args: dict[str, Any] | None = None,
        result: Any = None,
    ) -> None:
        """Settle an open wait, unchecked. Of two answers at once, one raises `NotWaiting`.

        Args:
            run: The run's id.
            wait_id: The wait's id.
            value: The answer.
            args: For an approval, the arguments to use in place of the call's.
            result: For a call in doubt that did happen, what it gave.
        """

        def settle(db: Connection) -> None:
            key = waits.check_open(db, run, plain(wait_id))
            answered = Answered(key, wait_id, value, args, result)
            entries.append(db, run, entries.encode(time.time(), [answered]), None)

        await self.writer.submit(settle, run)

    async def ask_to_stop(self, run: str) -> None:
        """Tell whoever holds or next takes the run to stop it. Raises `Refused` if it is over.

        Args:
            run: The run's id.
        """

        def ask(db: Connection) -> None:
            if (status := summary.load(db, run).status) in OVER:
                raise Refused(f"run {run} has already ended: it is {status}")
            entries.append(db, run, entries.encode(time.time(), [StopAsked("")]), None)

        await self.writer.submit(ask, run)

    async def read(self, run: str, after: int = 0) -> list[Entry]:
        """A run's journal, in order.

        Args:
            run: The run's id.
            after: Leave out the entries up to this `seq`.
        """
        return await self._reader.submit(lambda db: entries.read(db, run, after))

    async def read_page(self, run: str, after: int = 0) -> list[Entry]:
        """The next few entries of a journal, or none at its end.

        Args:
            run: The run's id.
            after: The `seq` to go on from.
        """
        return await self._reader.submit(lambda db: entries.read_page(db, run, after))

    async def read_kinds(self, run: str, kinds: Collection[type[Fact]]) -> list[Entry]:
        """A run's facts of some kinds, in order.

        Args:
            run: The run's id.
            kinds: The classes of the facts.
        """
        return await self._reader.submit(lambda db: list(entries.scan(db, run, kinds)))

    async def read_keys(
        self, run: str, keys: Collection[str], kinds: Collection[type[Fact]] = ()
    ) -> list[Entry]:
        """The facts that have exactly one of these keys, in order.

        Args:
            run: The run's id.
            keys: The keys. The run's own facts have the empty one.
            kinds: Only facts of these classes; by default, all.
        """
        return await self._reader.submit(lambda db: entries.read_keys(db, run, keys, kinds))

    async def read_turns(
        self, run: str, key: str, kinds: Collection[type[Fact]] = ()
    ) -> list[Entry]:
        """The facts of one visit or turn, with those of its delegates.

        Args:
            run: The run's id.
            key: The key of the visit or turn.
            kinds: Only facts of these classes; by default, all.
        """
        return await self._reader.submit(lambda db: entries.read_turns(db, run, key, kinds))

    async def read_under(
        self, run: str, prefix: str, kinds: Collection[type[Fact]] = ()
    ) -> list[Entry]:
        """The facts of a program that runs inside one of the run's visits.

        Args:
            run: The run's id.
            prefix: What that program's paths begin with.
            kinds: Only facts of these classes; by default, all.
        """
        return await self._reader.submit(lambda db: entries.read_under(db, run, prefix, kinds))

    async def signals(self, run: str, after: int = 0) -> list[Entry]:
        """A run's answers and stops, which other processes may have written.

        Args:
            run: The run's id.
            after: Leave out the entries up to this `seq`.
        """
        return await self._reader.submit(lambda db: entries.signals(db, run, after))

    # Queries

    async def find(self, prefix: str) -> str:
        """The id of the one run that begins with `prefix`. Raises `UnknownRun`.

        Args:
            prefix: A run's id, or its first characters.
        """
        return await self._reader.submit(lambda db: queries.find(db, prefix))

    async def summary(self, run: str) -> RunSummary:
        """A run as lists show it. Raises `UnknownRun`.

        Args:
            run: The run's id.
        """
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
        tags: Mapping[str, str] | None = None,
        conversation: str | None = None,
    ) -> list[RunSummary]:
        """The runs that pass every filter that is given, newest first.

        Args:
            status: One status, or any of several.
            name: The flow's or agent's name.
            model: A model that the run used, as `provider/name`.
            kind: `flow` or `agent`.
            since: Started at this Unix time or later.
            until: Started before this Unix time.
            text: Text to search for, whatever its case.
            limit: The most runs to give, or None for all.
            before: The `cursor` of the last run of the previous page.
            tags: Tags that the run must all have, with these values.
            conversation: The id of the run's conversation.
        """
        wanted = queries.Filter(
            statuses=_several(status),
            name=name,
            model=model,
            kind=kind,
            since=since,
            until=until,
            text=text,
            before=before,
            tags=tags or {},
            conversation=conversation,
        )
        return await self._reader.submit(lambda db: queries.runs(db, wanted, limit))

    async def due_runs(self) -> list[queries.DueRun]:
        """The runs that nobody holds, and that could go on now."""
        return await self._reader.submit(queries.due_runs)

    async def prospects(self, run: str) -> tuple[queries.DueRun | None, bool]:
        """The run's entry in `due_runs`, if it has one, and whether it is running.

        Args:
            run: The run's id.
        """

        def read(db: Connection) -> tuple[queries.DueRun | None, bool]:
            is_running = queries.summarise(db, run).status == "running"
            return next(iter(queries.due_runs(db, run)), None), is_running

        return await self._reader.submit(read)

    async def names(self) -> list[str]:
        """The flows and agents that have runs."""
        return await self._reader.submit(queries.names)

    async def history(self, flow_name: str, limit: int = 200) -> list[RunSummary]:
        """The flow's latest done runs, leaving out reruns, which paid for only a part.

        Args:
            flow_name: The flow's name.
            limit: How many done runs to look at, reruns included.
        """
        done = await self.runs(name=flow_name, kind="flow", status="done", limit=limit)
        return [run for run in done if run.rerun_of is None]

    async def waits(self, run: str | None = None, *, timers: bool = False) -> list[OpenWait]:
        """The questions, approvals and calls in doubt that have no answer, oldest first.

        Args:
            run: One run's id. By default, all runs.
            timers: Whether to give workflows' long sleeps too.
        """
        return await self._reader.submit(lambda db: waits.open_waits(db, run, timers=timers))

    async def overview(
        self, since: float | None = None, until: float | None = None, bucket: int | None = None
    ) -> Overview:
        """Totals of the runs that started in a range of time.

        Args:
            since: The range's start, in Unix seconds. By default, the first run's.
            until: Its end. By default, now.
            bucket: The seconds in each point of the series, a multiple of 60. By default, to suit
                the range.
        """
        return await self._reader.submit(lambda db: overview.overview(db, since, until, bucket))

    async def pulse(self, run: str | None = None) -> str:
        """A text that changes when the store, or one run, does. Cheap enough to poll.

        Args:
            run: The id of the run to watch. By default, the whole store.
        """
        return await self._reader.submit(lambda db: pulse.read(db, run))

    async def trace(self, run: str) -> Trace:
        """A run as a tree of visits, with their transcripts. Raises `UnknownRun`.

        Args:
            run: The run's id.
        """
        return await self._reader.submit(
            lambda db: fold(
                queries.summarise(db, run),
                waits.open_waits(db, run, timers=True),
                entries.read(db, run),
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
        """Delete old runs, and give their ids. It needs `older_than`, `keep` or `status`.

        Args:
            older_than: Spare the runs that were active within this many seconds.
            keep: Spare this many of the newest.
            status: The statuses to delete. By default, all but `running` and `waiting`.
            dry_run: Only give the ids, and delete nothing.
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
        """Record that an eval has started.

        Args:
            run: The eval. It replaces any that has its id.
        """
        await self.writer.submit(lambda db: evals.begin(db, run, replace=True))

    async def add_eval_result(self, result: EvalResult) -> None:
        """Record one result of an eval.

        Args:
            result: It replaces any earlier result of the same eval, case and repeat.
        """
        now = time.time()
        await self.writer.submit(lambda db: evals.add(db, result, now, replace=True))

    async def end_eval(self, eval_id: str, *, interrupted: bool = False) -> None:
        """Record that an eval has ended.

        Args:
            eval_id: The eval's id.
            interrupted: Whether it ended before all its cases had run.
        """
        await self.writer.submit(lambda db: evals.end(db, eval_id, time.time(), interrupted))

    async def evals(self, suite: str | None = None) -> list[EvalRun]:
        """The evals, newest first.

        Args:
            suite: Only those of the suite with this name.
        """
        return await self._reader.submit(lambda db: evals.listed(db, suite))

    async def find_eval(self, prefix: str) -> EvalRun:
        """One eval. Raises `UnknownRun`.

        Args:
            prefix: The id of the eval or of one of its cases' runs, or its first characters.
        """
        return await self._reader.submit(lambda db: evals.find(db, prefix))

    async def eval_results(self, eval_id: str) -> list[EvalResult]:
        """An eval's results, in the order written.

        Args:
            eval_id: The eval's id.
        """
        return await self._reader.submit(lambda db: evals.results(db, eval_id))

    async def case_history(self, suite: str, limit: int = 100) -> list[CaseRecord]:
        """How each case did in each of a suite's latest evals, oldest first.

        Args:
            suite: The suite's name.
            limit: How many evals to cover.
        """
        return await self._reader.submit(lambda db: evals.case_history(db, suite, limit))

    async def _lease(self, run: str, take: Work[Lease]) -> Lease:
        taken = await self.keeper.take(run, lambda db: (take(db), None))
        assert taken is not None
        return taken[0]


def _several(status: str | Collection[str] | None) -> Collection[str]:
    return () if not status else (status,) if isinstance(status, str) else status
