"""The methods of `Store` that find, list, total and prune runs."""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial

from rabbet.durable.journal import Draft
from rabbet.store import pruning
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection
from rabbet.store.journal import drafts, entries, waits
from rabbet.store.journal.summary import RunSummary
from rabbet.store.journal.waits import OpenWait
from rabbet.store.search import indexing
from rabbet.store.views import conversations, overview, pulse, queries, stalled
from rabbet.store.views.overview import Overview
from rabbet.store.views.trace import Trace, fold


class RunMethods:
    writer: Channel
    _reader: Channel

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
        agent: str | None = None,
        order: str = queries.NEWEST_FIRST,
        skip: int = 0,
    ) -> list[RunSummary]:
        """The runs that pass every filter that is given, newest first.

        Args:
            status: One status, or any of several.
            name: The program's name.
            model: A model that the run used, as `provider/name`.
            kind: `flow`, `agent` or `workflow`.
            since: Started at this Unix time or later.
            until: Started before this Unix time.
            text: A phrase to find anywhere in the run's text, whatever its case and spacing.
            limit: The most runs to give, or None for all.
            before: The `cursor` of the last run of the previous page.
            tags: Tags that the run must all have, with these values.
            conversation: The id of the run's conversation.
            agent: An agent that had a turn in the run.
            order: `status`, `name`, `input`, `model`, `tokens`, `cost`, `duration` or `started`.
                After a `-`, the greatest comes first.
            skip: How many runs to leave out at the start, for pages in another order.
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
            agent=agent,
        )
        if text:
            await self.update_index()
        return await self._reader.submit(lambda db: queries.runs(db, wanted, limit, order, skip))

    async def update_index(self) -> None:
        """Add to the search index what runs have written since. A search does this first itself."""
        await indexing.catch_up(self._reader, self.writer)

    async def _runs_beginning(self, prefix: str) -> list[RunSummary]:
        """The runs whose ids begin so and all their reruns, in any order."""
        return await self._reader.submit(lambda db: queries.runs_beginning(db, prefix))

    async def _conversations(
        self, limit: int, skipped: int = 0, text: str | None = None
    ) -> list[conversations.ConversationSummary]:
        """The conversations that have runs, by their last turns, newest first."""
        if text:
            await self.update_index()
        return await self._reader.submit(lambda db: conversations.latest(db, limit, skipped, text))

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

    async def stalled_runs(self, until: float | None = None) -> list[stalled.StalledRun]:
        """The durable runs that could go on without an answer, and that no process holds.

        Args:
            until: Count the deadlines up to this Unix time. By default, those that have passed.
        """
        return await self._reader.submit(lambda db: stalled.read(db, until or db.now()))

    async def names(self) -> list[str]:
        """The names of the programs that have runs."""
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
        self,
        since: float | None = None,
        until: float | None = None,
        bucket: int | None = None,
        *,
        exact: bool = False,
    ) -> Overview:
        """Totals of the runs that started in a range of time.

        Args:
            since: The range's start, in Unix seconds. By default, the first run's.
            until: Its end. By default, now.
            bucket: The seconds in each point of the series, a multiple of 60. By default, to suit
                the range.
            exact: Begin at the minute of `since`, and not at the start of its bucket.
        """
        return await self._reader.submit(
            lambda db: overview.overview(db, since, until, bucket, exact)
        )

    async def pulse(self, run: str | None = None) -> str:
        """A text that changes when the store, or one run, does. Cheap enough to poll.

        Args:
            run: The id of the run to watch. By default, the whole store.
        """
        return await self._reader.submit(lambda db: pulse.read(db, run))

    async def _ask_for_drafts(self, run: str) -> None:
        """Have the run's holders publish their replies in flight for the next few seconds."""
        if await self._reader.submit(lambda db: drafts.needs_marking(db, run)):
            await self.writer.submit(lambda db: drafts.mark_watched(db, run), run)

    async def _drafts(self, run: str) -> list[Draft]:
        return await self._reader.submit(lambda db: drafts.read(db, run))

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


def _several(status: str | Collection[str] | None) -> Collection[str]:
    return () if not status else (status,) if isinstance(status, str) else status
