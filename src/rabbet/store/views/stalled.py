"""The durable runs that are not over, and that no process is going on with."""

from typing import Literal

from msgspec import Struct

from rabbet.events import Failure
from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json
from rabbet.store.journal import leases

_LAST = "FROM facts WHERE facts.run = runs.run ORDER BY seq DESC LIMIT 1"
_SELECT = f"SELECT run, name, status, due, error, (SELECT time {_LAST}) FROM runs WHERE"


class StalledRun(Struct, frozen=True):
    """A run that needs a resume, and no answer.

    Attributes:
        run: The run's id.
        name: The name of its flow, agent or workflow.
        cause: Its process ended, or it has had an answer, or a wait of its has run out of time.
        since: From when it could go on, in Unix seconds. A `deadline` may be still to come.
        error: What interrupted it, if an error did.
    """

    run: str
    name: str
    cause: Literal["interrupted", "answered", "deadline"]
    since: float
    error: Failure | None = None


def read(db: Connection, until: float) -> list[StalledRun]:
    # `|| ''` keeps the planner off the index of statuses, which holds every run that waits.
    rows = db.execute(
        f"{_SELECT} due <= ? AND status || '' = 'waiting' "
        f"UNION ALL {_SELECT} status = 'interrupted' AND resumable = 1 "
        f"UNION ALL {_SELECT} status = 'running' AND resumable = 1 AND remote = 0",
        (until,),
    )
    held = leases.held_runs(db, [row[0] for row in rows])
    found = []
    for run, name, status, due, error, last in rows:
        if run in held:
            continue
        if status == "waiting":
            found.append(StalledRun(run, name, "deadline" if due else "answered", due or last))
        else:
            failure = from_json(error, Failure) if error else None
            found.append(StalledRun(run, name, "interrupted", last, failure))
    return sorted(found, key=lambda each: (each.since, each.run))
