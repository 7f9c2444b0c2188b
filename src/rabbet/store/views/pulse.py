"""A short text that changes when the store does, and is cheap enough to poll."""

import hashlib

from rabbet.store.backends.database import Connection
from rabbet.store.journal import leases
from rabbet.store.journal.summary import LAST_FACT

_OF_STORE = (
    "SELECT (SELECT min(started) FROM runs), (SELECT max(started) FROM runs)",
    f"SELECT count(*), sum({LAST_FACT}) FROM runs WHERE status = 'running'",
    "SELECT count(*), max(started), max(ended) FROM evals",
    "SELECT count(*) FROM eval_results WHERE eval_id IN (SELECT id FROM evals WHERE ended IS NULL)",
    # Any run that ends, or is pruned, changes its day's sums.
    "SELECT body FROM rollups WHERE grain = 86400 ORDER BY start DESC LIMIT 31",
)
_DRAFTS = "SELECT drafts FROM leases WHERE run = ? AND drafts IS NOT NULL ORDER BY visit"
_WAITS = "SELECT count(*), max(since) FROM waits WHERE answered = 0"


def read(db: Connection, run: str | None) -> str:
    """With `run`, only that run's changes count, and those of what waits for a person."""
    # A process that dies writes nothing, so who is alive is part of it.
    held = leases.held_runs(db, None if run is None else [run])
    if run is None:
        state = [sorted(held), *(db.execute(sql) for sql in _OF_STORE)]
    else:
        state = [[run in held], db.execute(f"SELECT {LAST_FACT} FROM runs WHERE run = ?", (run,))]
        state.append(db.execute(_DRAFTS, (run,)))
    return hashlib.blake2s(repr([state, db.execute(_WAITS)]).encode(), digest_size=8).hexdigest()
