"""The real store, reached by the machine's processes in place of threads.

All of the SQL is real. What is replaced is what the operating system would decide: when a queued
transaction runs, whether it fails, which process this is, and whether another has died.
Each commit is also looked at from outside, and what it did is noted in the ledger.
"""

import asyncio
import json
from collections import defaultdict, deque
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from rabbet.errors import StoreError
from rabbet.store.backends.channel import Channel
from rabbet.store.journal import leases
from rabbet.store.journal.processes import Holder

_LATENCY = 0.0005
_STATE = "SELECT fence, (SELECT holder FROM leases WHERE run = runs.run) FROM runs WHERE run = ?"
_NEW_FACTS = "SELECT seq, fact, key, body FROM facts WHERE run = ? AND seq > ? ORDER BY seq"


class Storage:
    def __init__(self, machine, rng, ledger, store, run):
        self.failures = defaultdict(deque)
        """For each process, how its next transactions fail: "before" or "after" they commit."""
        self.renewed = {}
        """The process that keeps each lease renewed."""
        self._is_closed = False
        self._machine, self._rng, self._ledger = machine, rng, ledger
        self._store, self._run = store, run
        self._failed_writes = []
        self._free_at = defaultdict(float)
        self._seq, self._fence, self._holder = 0, 0, None

    @contextmanager
    def installed(self):
        machine = self._machine
        replacements = [
            (Channel, "submit", lambda channel, work, lock=None: self._submit(channel, work)),
            (leases, "_abandoned", set()),
            (leases, "this_process", lambda: Holder("simulated", self._pid(), "", "")),
            (Holder, "died", lambda holder: machine.processes[holder.pid].is_killed),
            (leases.LeaseHolder, "keep", lambda _, lease: self._keep(lease)),
            (leases.LeaseHolder, "forget", lambda _, lease: self.renewed.pop(lease, None)),
            (leases.LeaseHolder, "is_kept", lambda _, lease: lease in self.renewed),
        ]
        with ExitStack() as stack:
            for owner, name, value in replacements:
                stack.enter_context(patch.object(owner, name, value))
            yield

    def expire_lease(self):
        """As if its renewals had not got through for too long."""
        sql = "UPDATE leases SET expires = 0 WHERE run = ?"
        self._store.writer.transact(lambda db: db.execute(sql, (self._run,)))

    def note_unheard_errors(self):
        """An error that was never raised has no traceback: its waiter had been cancelled."""
        for process, error in self._failed_writes:
            if error.__traceback__ is None:
                self._ledger.add("fault", process, what="unheard store error")

    def close(self):
        """Refuse all further work, and leave no lease or due run for the next machine to find."""

        def clear(db):
            db.execute("DELETE FROM leases")
            db.execute("UPDATE runs SET status = 'done', due = NULL WHERE run = ?", (self._run,))

        self._is_closed = True
        self._store.writer.transact(clear)

    def _pid(self):
        return self._machine.processes.index(asyncio.get_running_loop())

    def _keep(self, lease):
        """This stands in for the thread that renews leases."""
        process = self.renewed[lease] = asyncio.get_running_loop()

        def renew():
            if lease in self.renewed and process.is_working:
                self._store.writer.transact(lambda db: leases._renew(db, [lease]))
                process.call_later(leases.LEASE_SECONDS / 3, renew)

        process.call_later(leases.LEASE_SECONDS / 3, renew)

    def _submit(self, channel, work):
        """A process's reads and its writes each run in order, even if nobody waits any more."""
        process = asyncio.get_running_loop()
        future, queue = process.create_future(), (process, channel)
        if self._is_closed:
            future.set_exception(StoreError("the schedule is over"))
            return future
        due = max(self._free_at[queue], process.time()) + self._rng.random() * _LATENCY
        self._free_at[queue] = due
        process.call_at(due, self._perform, process, channel, work, future)
        return future

    def _perform(self, process, channel, work, future):
        is_write = channel is self._store.writer
        failure = self.failures[process].popleft() if self.failures[process] else None
        result = error = None
        try:
            if failure != "before":
                result = channel.transact(work)
        except Exception as raised:
            error = raised
        if is_write:
            channel.use(lambda db: self._inspect(db, process.name))
        if failure:
            is_late = failure == "after" and is_write
            what = "store error after the commit" if is_late else "store error"
            self._ledger.add("fault", process.name, what=what)
            error = StoreError("the disk failed.")
            if is_write and not is_late:
                self._failed_writes.append((process.name, error))
        process.call_soon(_settle, future, result, error)

    def _inspect(self, db, process):
        for fence, holder in db.execute(_STATE, (self._run,)):
            if fence != self._fence:
                self._ledger.add("took lease", process)
            for seq, fact, key, body in db.execute(_NEW_FACTS, (self._run, self._seq)):
                self._seq = seq
                # These two hold the whole program and its folder, and no check reads them.
                fields = {} if fact in ("launched", "resumed") else json.loads(body)
                self._ledger.add("wrote", process, **(fields | {"fact": fact, "key": key}))
            if self._holder and not holder:
                self._ledger.add("freed lease", process)
            self._fence, self._holder = fence, holder


def _settle(future, result, error):
    if future.cancelled():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
