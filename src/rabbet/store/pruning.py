"""Choosing old runs, and deleting them."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from rabbet.store.backends.database import Connection, marks
from rabbet.store.journal import leases, rollups
from rabbet.store.views.queries import status_of

SETTLED = ("done", "failed", "stopped", "interrupted")
BATCH = 200
"""Runs deleted in one transaction, so that live runs can write in between."""

_TABLES = ("facts", "waits", "leases", "reuses", "parcels", "run_tags", "runs")
_SELECT = "SELECT run, status, remote, started, coalesce(ended, resumed) FROM runs"


def choose(
    db: Connection, older_than: float | None, keep: int | None, statuses: Collection[str]
) -> list[str]:
    """Newest first, so that a rerun goes before its source."""
    cutoff = float("inf") if older_than is None else time.time() - older_than
    rows = db.execute(f"{_SELECT} ORDER BY started DESC, run DESC")
    eligible = _eligible(db, rows, statuses)[keep or 0 :]
    chosen = {run: None for run, _, active in eligible if active < cutoff}
    sources = defaultdict(list)
    for run, source in db.execute("SELECT run, source FROM reuses"):
        sources[run].append(source)
    kept = [run for run in sources if run not in chosen]
    while kept:
        for source in sources[kept.pop()]:
            if source in chosen:
                del chosen[source]
                kept.append(source)
    return list(chosen)


def delete(db: Connection, runs: list[str], statuses: Collection[str]) -> list[str]:
    """Those that are still eligible: one may have been resumed since it was chosen."""
    db.lock(runs)
    rows = db.execute(f"{_SELECT} WHERE run IN ({marks(runs)}) ORDER BY started DESC", runs)
    doomed = {run: started for run, started, _ in _eligible(db, rows, statuses)}
    remove(db, doomed)
    return list(doomed)


def remove(db: Connection, started: dict[str, float]) -> None:
    """Delete these runs, which are given with the times at which they started."""
    if runs := list(started):
        rollups.uncount(db, list(started.items()))
        db.text_index.remove(db, runs)
        for table in _TABLES:
            db.execute(f"DELETE FROM {table} WHERE run IN ({marks(runs)})", runs)
        db.execute(f"DELETE FROM tag_links WHERE kind = 'run' AND id IN ({marks(runs)})", runs)


def _eligible(
    db: Connection, rows: list[Any], statuses: Collection[str]
) -> list[tuple[str, float, float]]:
    held = leases.held_runs(db)
    asking = {run for (run,) in db.execute("SELECT run FROM waits WHERE answered = 0")}
    eligible = []
    for run, stored, remote, started, active in rows:
        status = "running" if run in held else status_of(stored, remote, held=False)
        if status == "interrupted" and run in asking:
            status = "waiting"
        if status in statuses:
            eligible.append((run, started, active))
    return eligible
