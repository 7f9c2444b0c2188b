"""Replies in flight, for a dashboard in another process.

The dashboard marks a run's leases as watched for a few seconds. Only then does a holder write its
drafts, in its own lease's row, so they go when the lease does.
"""

from collections.abc import Sequence

from rabbet.durable.journal import Draft, Lease
from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json, to_json
from rabbet.store.journal import leases

WATCH_SECONDS = 6.0


def needs_marking(db: Connection, run: str) -> bool:
    rows = db.execute("SELECT visit, watched, drafts FROM leases WHERE run = ?", (run,))
    return any(
        watched < db.now() + WATCH_SECONDS / 2 if leases.live_holder(db, run, visit) else drafts
        for visit, watched, drafts in rows
    )


def mark_watched(db: Connection, run: str) -> None:
    """It also deletes the drafts of a holder that has died."""
    db.execute("UPDATE leases SET watched = ? WHERE run = ?", (db.now() + WATCH_SECONDS, run))
    for (visit,) in db.execute("SELECT visit FROM leases WHERE run = ?", (run,)):
        if not leases.live_holder(db, run, visit):
            db.execute("UPDATE leases SET drafts = NULL WHERE run = ? AND visit = ?", (run, visit))


def write(db: Connection, lease: Lease, drafts: Sequence[Draft]) -> None:
    db.execute(
        "UPDATE leases SET drafts = ? WHERE run = ? AND visit = ? AND fence = ?",
        (to_json(drafts) if drafts else None, lease.run, lease.visit, lease.fence),
    )


def read(db: Connection, run: str) -> list[Draft]:
    rows = db.execute("SELECT drafts FROM leases WHERE run = ? AND drafts IS NOT NULL", (run,))
    return [draft for (body,) in rows for draft in from_json(body, list[Draft])]
