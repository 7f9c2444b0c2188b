"""Who may write a run. A lease is renewed while its holder lives, and fenced once replaced."""

import logging
import os
import threading
from contextlib import suppress
from functools import partial

from rabbet.durable.journal import Lease
from rabbet.errors import StoreError
from rabbet.store.backends.channel import Channel
from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json, to_json
from rabbet.store.errors import RunHeld, no_such_run
from rabbet.store.journal.processes import Holder, this_process

LEASE_SECONDS = 30.0

logger = logging.getLogger("rabbet")


def check_free(db: Connection, run: str, visit: str, abandoned: set[Lease]) -> None:
    for fence, written, expires in db.execute(
        "SELECT fence, holder, expires FROM leases WHERE run = ? AND visit = ?", (run, visit)
    ):
        holder = from_json(written, Holder)
        if expires > db.now() and Lease(run, visit, fence) not in abandoned and not holder.died():
            what = f"visit {visit} of run {run}" if visit else f"run {run}"
            raise RunHeld(
                f"{what} is held by process {holder.pid} on {holder.host}; "
                f"wait for it to end, or end it with `rabbet stop {run}`",
                holder.host,
                holder.pid,
            )


def take(db: Connection, run: str, visit: str = "") -> Lease:
    db.execute("UPDATE runs SET fence = fence + 1 WHERE run = ?", (run,))
    rows = db.execute("SELECT fence FROM runs WHERE run = ?", (run,))
    if not rows:
        raise no_such_run(run)
    lease = Lease(run, visit, rows[0][0])
    db.execute(
        "INSERT INTO leases VALUES (?, ?, ?, ?, ?) ON CONFLICT (run, visit) DO UPDATE "
        "SET fence = excluded.fence, holder = excluded.holder, expires = excluded.expires",
        (run, visit, lease.fence, to_json(this_process()), db.now() + LEASE_SECONDS),
    )
    return lease


def drop(db: Connection, *leases: Lease) -> None:
    db.execute_many(
        "DELETE FROM leases WHERE run = ? AND visit = ? AND fence = ?",
        [(lease.run, lease.visit, lease.fence) for lease in leases],
    )


def held_runs(db: Connection) -> set[str]:
    """The runs of which a live process holds the whole or a visit."""
    rows = db.execute("SELECT run, holder FROM leases WHERE expires > ?", (db.now(),))
    dead = {text for text in {holder for _, holder in rows} if from_json(text, Holder).died()}
    return {run for run, holder in rows if holder not in dead}


def _renew(db: Connection, leases: list[Lease]) -> None:
    db.lock(lease.run for lease in leases)
    expires = db.now() + LEASE_SECONDS
    db.execute_many(
        "UPDATE leases SET expires = ? WHERE run = ? AND visit = ? AND fence = ?",
        [(expires, lease.run, lease.visit, lease.fence) for lease in leases],
    )


class Keeper:
    """Renews this process's leases from a thread, so that a blocked event loop loses none."""

    def __init__(self, writer: Channel) -> None:
        self._writer = writer
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._kept: set[Lease] = set()
        self._running = False

    def keep(self, lease: Lease) -> None:
        if self._pid != os.getpid():
            self._reset()
        with self._changed:
            self._kept.add(lease)
            if not self._running:
                with suppress(RuntimeError):  # The interpreter is exiting.
                    threading.Thread(target=self._serve, name="rabbet-leases", daemon=True).start()
                    self._running = True

    def forget(self, lease: Lease) -> None:
        with self._changed:
            self._kept.discard(lease)
            if not self._kept:
                self._changed.notify()

    def _serve(self) -> None:
        while leases := self._due():
            try:
                self._writer.transact(partial(_renew, leases=leases))
            except StoreError as error:
                logger.warning("leases were not renewed: %s", error)

    def _due(self) -> list[Lease]:
        with self._changed:
            self._changed.wait_for(lambda: not self._kept, LEASE_SECONDS / 3)
            self._running = bool(self._kept)
            return list(self._kept)
