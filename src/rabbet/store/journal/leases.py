"""Who may write a run. A lease is renewed while its holder lives, and fenced once replaced."""

import asyncio
import logging
import os
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from rabbet.durable.journal import Lease
from rabbet.errors import LeaseLost, StoreError
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection, marks
from rabbet.store.codec import from_json, to_json
from rabbet.store.errors import RunHeld, no_such_run
from rabbet.store.journal.processes import Holder, this_process

T = TypeVar("T")

LEASE_SECONDS = 30.0
_MOST_NAMED = 100

logger = logging.getLogger("rabbet")

_abandoned: set[Lease] = set()
"""This process's leases that it has let go of, and could not delete since the store was down."""


def live_holder(db: Connection, run: str, visit: str = "") -> Holder | None:
    """The process that holds the lease, unless it has died or let the lease expire."""
    for fence, written, expires in db.execute(
        "SELECT fence, holder, expires FROM leases WHERE run = ? AND visit = ?", (run, visit)
    ):
        holder = from_json(written, Holder)
        if expires > db.now() and Lease(run, visit, fence) not in _abandoned and not holder.died():
            return holder
    return None


def check_free(db: Connection, run: str, visit: str) -> None:
    if holder := live_holder(db, run, visit):
        what = f"visit {visit} of run {run}" if visit else f"run {run}"
        raise RunHeld(
            f"{what} is held by process {holder.pid} on {holder.host}; "
            f"wait for it to end, or end it with `rabbet stop {run}`",
            holder.host,
            holder.pid,
        )


def take(db: Connection, run: str, visit: str = "") -> Lease:
    """Its holder may write, so the search index is to look at the run again."""
    db.execute("UPDATE runs SET fence = fence + 1, unsettled = 1 WHERE run = ?", (run,))
    rows = db.execute("SELECT fence FROM runs WHERE run = ?", (run,))
    if not rows:
        raise no_such_run(run)
    return _put(db, Lease(run, visit, rows[0][0]))


def take_name(db: Connection, name: str) -> Lease:
    """A lease on something that is no run, and so has no counter for its fence."""
    return _put(db, Lease(name, "", secrets.randbits(62)))


def _put(db: Connection, lease: Lease) -> Lease:
    db.execute(
        "INSERT INTO leases (run, visit, fence, holder, expires) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (run, visit) DO UPDATE SET drafts = NULL, "
        "fence = excluded.fence, holder = excluded.holder, expires = excluded.expires",
        (lease.run, lease.visit, lease.fence, to_json(this_process()), db.now() + LEASE_SECONDS),
    )
    return lease


def drop(db: Connection, *leases: Lease) -> None:
    db.execute_many(
        "DELETE FROM leases WHERE run = ? AND visit = ? AND fence = ?",
        [(lease.run, lease.visit, lease.fence) for lease in leases],
    )


def held_runs(db: Connection, among: Sequence[str] | None = None) -> set[str]:
    """The runs of which a live process holds the whole or a visit; at least those of `among`."""
    sql, named = "SELECT run, visit, fence, holder FROM leases WHERE expires > ?", among or ()
    if among is not None and len(among) <= _MOST_NAMED:
        rows = db.execute(f"{sql} AND run IN ({marks(named)})", (db.now(), *named)) if named else []
    else:
        rows = db.execute(sql, (db.now(),))
    dead = {text for text in {row[3] for row in rows} if from_json(text, Holder).died()}
    return {row[0] for row in rows if row[3] not in dead and Lease(*row[:3]) not in _abandoned}


def unless_held_here(db: Connection) -> tuple[str, tuple[object, ...]]:
    """A condition on `runs`, and its values, that spares a search this process's own runs."""
    own = "SELECT run FROM leases WHERE holder = ? AND expires > ?"
    return f"run NOT IN ({own})", ("" if _abandoned else to_json(this_process()), db.now())


def confirm(db: Connection, lease: Lease) -> None:
    """Renew the lease now. Raises `LeaseLost` if it is no longer held."""
    sql = "SELECT 1 FROM leases WHERE run = ? AND visit = ? AND fence = ?"
    if not db.execute(sql, (lease.run, lease.visit, lease.fence)):
        raise LeaseLost.of(lease.run)
    _renew(db, [lease])


def _renew(db: Connection, leases: list[Lease]) -> None:
    db.lock(lease.run for lease in leases)
    expires = db.now() + LEASE_SECONDS
    db.execute_many(
        "UPDATE leases SET expires = ? WHERE run = ? AND visit = ? AND fence = ?",
        [(expires, lease.run, lease.visit, lease.fence) for lease in leases],
    )


class LeaseHolder:
    """This process's leases. A thread renews them, so that a blocked event loop loses none."""

    def __init__(self, writer: Channel) -> None:
        self._writer = writer
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._kept: set[Lease] = set()
        self._running = False

    async def take(
        self, lock: str, work: Callable[[Connection], tuple[Lease, T] | None]
    ) -> tuple[Lease, T] | None:
        """Do `work`, which may take a lease, and keep that lease renewed."""
        taken: list[Lease] = []

        def noting(db: Connection) -> tuple[Lease, T] | None:
            result = work(db)
            taken[:] = result[:1] if result else ()
            return result

        try:
            result = await self._writer.submit(noting, lock)
        except asyncio.CancelledError:
            # The work goes ahead regardless, and nobody would be left to release its lease.
            self._writer.submit(lambda db: drop(db, *taken), lock).cancel()
            raise
        if result:
            self.keep(result[0])
        return result

    async def release(self, lease: Lease) -> None:
        """Never fails: a lease that cannot be deleted is left to expire."""
        with suppress(StoreError):
            await asyncio.shield(self.release_soon(lease))

    def release_soon(self, lease: Lease) -> asyncio.Future[None]:
        """It comes before this process's next write, and may share that one's commit."""

        def check(dropping: asyncio.Future[None]) -> None:
            if dropping.exception():
                _abandoned.add(lease)

        self.forget(lease)
        dropping = self._writer.submit(lambda db: drop(db, lease), lease.run)
        dropping.add_done_callback(check)
        return dropping

    def keep(self, lease: Lease) -> None:
        if self._pid != os.getpid():
            self._reset()
        with self._changed:
            self._kept.add(lease)
            if not self._running:
                with suppress(RuntimeError):  # The interpreter is exiting.
                    threading.Thread(target=self._serve, name="rabbet-leases", daemon=True).start()
                    self._running = True

    def is_kept(self, lease: Lease) -> bool:
        return lease in self._kept

    def forget(self, lease: Lease) -> None:
        """Stop renewing it. The thread stays a while, since starting one for each run is costly."""
        with self._changed:
            self._kept.discard(lease)

    def rest(self) -> None:
        """End the thread now, if it has nothing to renew."""
        with self._changed:
            self._changed.notify()

    def _serve(self) -> None:
        while leases := self._due():
            try:
                self._writer.transact(partial(_renew, leases=leases))
            except StoreError as error:
                logger.warning("leases were not renewed: %s", error)

    def _due(self) -> list[Lease]:
        with self._changed:
            self._changed.wait(LEASE_SECONDS / 3)
            self._running = bool(self._kept)
            return list(self._kept)
