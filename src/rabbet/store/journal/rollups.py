"""The overview's sums by minute, hour and day, so that drawing it never reads every run."""

from collections.abc import Iterable

from rabbet.durable.journal import Entry
from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json, to_json
from rabbet.store.journal.summary import LAST_FACT, RunSummary
from rabbet.store.journal.tally import Stats, Tally, tally

MINUTE, HOUR, DAY = 60, 3600, 86400
GRAINS = (DAY, HOUR, MINUTE)

UNCOUNTED = f"coalesce((SELECT seq FROM tallies WHERE tallies.run = runs.run), 0) < {LAST_FACT}"
"""A condition on `runs`: the run has facts that the sums do not have."""


def count(db: Connection, run: RunSummary, entries: Iterable[Entry]) -> None:
    """Put a run into the sums as it now is, in place of what it was when it was last counted."""
    share = tally(run, entries)
    uncount(db, [(run.run, run.started)])
    sql = "INSERT INTO tallies VALUES (?, ?, (SELECT max(seq) FROM facts WHERE run = ?))"
    db.execute(sql, (run.run, to_json(share), run.run))
    _add(db, [(run.started, share)], 1)
    if run.tags:
        # A tag may have a value for each user, too many for the sums. Its own rows are added up.
        sql = "UPDATE run_tags SET failed = ?, tokens = ?, usd = ?, unpriced = ? WHERE run = ?"
        total = share.total
        db.execute(sql, (total.failed, run.spend.tokens.total, total.usd, total.unpriced, run.run))


def uncount(db: Connection, runs: list[tuple[str, float]]) -> None:
    shares = [
        (started, from_json(body, Tally))
        for run, started in runs
        for (body,) in db.execute("SELECT body FROM tallies WHERE run = ?", (run,))
    ]
    if shares:
        db.execute_many("DELETE FROM tallies WHERE run = ?", [(run,) for run, _ in runs])
        _add(db, shares, -1)


def _add(db: Connection, shares: list[tuple[float, Tally]], sign: int) -> None:
    db.lock([""])
    sums: dict[tuple[int, int], Tally] = {}
    for started, share in shares:
        for slot in ((grain, floor(started, grain)) for grain in GRAINS):
            if slot not in sums:
                rows = db.execute("SELECT body FROM rollups WHERE grain = ? AND start = ?", slot)
                sums[slot] = from_json(rows[0][0], Tally) if rows else Tally(Stats())
            sums[slot].add(share, sign)
    db.execute_many(
        "INSERT INTO rollups VALUES (?, ?, ?) "
        "ON CONFLICT (grain, start) DO UPDATE SET body = excluded.body",
        [(*slot, to_json(total)) for slot, total in sums.items() if total.total.runs],
    )
    if emptied := [slot for slot, total in sums.items() if not total.total.runs]:
        db.execute_many("DELETE FROM rollups WHERE grain = ? AND start = ?", emptied)


def floor(moment: float, step: int) -> int:
    return int(moment // step) * step
