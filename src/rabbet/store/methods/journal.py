"""The methods of `Store` that hold a run, and write and read its journal."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from rabbet.durable.facts import OVER, Answered, Delivered, StopAsked
from rabbet.durable.journal import Entry, Fact, Lease, Listener
from rabbet.errors import Refused
from rabbet.store import blobs
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection, Work
from rabbet.store.codec import plain
from rabbet.store.facts import Launched
from rabbet.store.journal import entries, leases, summary, waits
from rabbet.store.views import queries
from rabbet.store.watcher import Watcher

_NEED_NO_LEASE = (Answered, StopAsked, Delivered)


class JournalMethods:
    writer: Channel
    _reader: Channel
    keeper: leases.LeaseHolder
    _watcher: Watcher

    # Leases

    async def create(
        self,
        run: str,
        launched: Launched,
        more: Sequence[Fact] = (),
        files: Mapping[str, bytes] = {},
    ) -> Lease:
        """Begin a run's journal, and take its lease. Raises `RunExists` if the id is taken.

        Args:
            run: The new run's id.
            launched: Its first fact.
            more: Facts to write together with it.
            files: The contents of its input's files, by their SHA-256.
        """
        first, *others = entries.encode(time.time(), [launched, *more])

        def write(db: Connection) -> Lease:
            lease = entries.create(db, run, first)
            if others:
                entries.append(db, run, others, lease)
            for digest, data in files.items():
                blobs.write_file(db, run, digest, data)
            return lease

        return await self._lease(run, write)

    async def keep_file(self, run: str, digest: str, data: bytes) -> None:
        """Store a file with a run, unless the run has it.

        Args:
            run: The run's id.
            digest: The SHA-256 of the content.
            data: The content.
        """
        await self.writer.submit(lambda db: blobs.write_file(db, run, digest, data), run)

    async def read_file(self, run: str, digest: str) -> bytes | None:
        """The content of one of a run's files, or None if it has no such file.

        Args:
            run: The run's id.
            digest: The `$file` of the file's value, which is the SHA-256 of its content.
        """
        return await self._reader.submit(lambda db: blobs.read_file(db, run, digest))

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

        def end(db: Connection) -> entries.Head | None:
            if unless_answered and waits.any_answered(db, lease.run, unless_answered):
                return None
            head = entries.append(db, lease.run, encoded, lease)
            leases.drop(db, lease)
            return head

        if head := await self.writer.submit(end, lease.run):
            self.keeper.forget(lease)
            self._watcher.after_last(lease, head, facts)
        return head is not None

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
            lease: The run's or a visit's. Only an answer, a stop or a delivery needs none.
        """
        if lease is None and not all(isinstance(fact, _NEED_NO_LEASE) for fact in facts):
            raise ValueError("only an answer or a stop can be appended without a lease")
        encoded = entries.encode(time.time(), facts)
        head = await self.writer.submit(lambda db: entries.append(db, run, encoded, lease), run)
        if lease:
            await self._watcher.after_append(lease, head, facts)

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

    async def _lease(self, run: str, take: Work[Lease]) -> Lease:
        taken = await self.keeper.take(run, lambda db: (take(db), None))
        assert taken is not None
        return taken[0]
