"""The overview's sums by minute, hour and day, so that drawing it never reads every run."""

import math
import time
from collections.abc import Iterable

from msgspec import Struct

from rabbet.durable.journal import Entry
from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json, to_json
from rabbet.store.journal.summary import COLUMNS, Row, RunSummary
from rabbet.store.journal.tally import Stats, Tally, tally

MINUTE, HOUR, DAY = 60, 3600, 86400
GRAINS = (DAY, HOUR, MINUTE)
MOST_BUCKETS = 2000

_USUAL_BUCKETS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, DAY, 7 * DAY)
_USUAL_COUNT = 100


class Overview(Struct, frozen=True):
    since: int
    until: int
    """The range asked for, widened to whole buckets."""
    bucket: int
    total: Stats
    series: dict[int, Stats]
    """By the start of each bucket, in order, empty ones too."""
    agents: dict[str, Stats]
    models: dict[str, Stats]
    """These two count agents' turns, in flows and outside, the busiest first."""


def count(db: Connection, run: RunSummary, entries: Iterable[Entry]) -> None:
    """Put a run that has just ended into the sums, in place of what it was when it last did."""
    share = tally(run, entries)
    uncount(db, [(run.run, run.started)])
    db.execute("INSERT INTO tallies VALUES (?, ?)", (run.run, to_json(share)))
    _add(db, [(run.started, share)], 1)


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
        for slot in ((grain, _floor(started, grain)) for grain in GRAINS):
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


def overview(
    db: Connection, since: float | None, until: float | None, bucket: int | None
) -> Overview:
    until = time.time() if until is None else until
    if since is None:
        since = min(db.execute("SELECT min(started) FROM runs")[0][0] or until, until - HOUR)
    bucket = _usual_bucket(until - since) if bucket is None else bucket
    if bucket <= 0 or bucket % MINUTE or (until - since) / bucket > MOST_BUCKETS:
        raise ValueError(
            f"bucket must be whole minutes, in seconds, and give at most {MOST_BUCKETS} buckets"
        )
    bucket = int(bucket)
    since, until = _floor(since, bucket), -_floor(-until, bucket)
    series = {start: Stats() for start in range(since, until, bucket)}
    sums = Tally(Stats())
    for start, share in _shares(db, since, until, bucket):
        series[_floor(start, bucket)].add(share.total)
        sums.add(share)
    agents, models = (
        dict(sorted(table.items(), key=lambda item: (-item[1].runs, item[0])))
        for table in (sums.agents, sums.models)
    )
    return Overview(since, until, bucket, sums.total, series, agents, models)


def _shares(db: Connection, since: int, until: int, bucket: int) -> Iterable[tuple[float, Tally]]:
    grain = next(grain for grain in GRAINS if bucket % grain == 0)
    for start, body in db.execute(
        "SELECT start, body FROM rollups WHERE grain = ? AND start >= ? AND start < ?",
        (grain, since, until),
    ):
        yield start, from_json(body, Tally)
    for columns in db.execute(
        f"SELECT {COLUMNS} FROM runs WHERE status = 'running' AND started >= ? AND started < ? "
        "AND NOT EXISTS (SELECT 1 FROM tallies WHERE tallies.run = runs.run)",
        (since, until),
    ):
        run = Row(*columns).summary()
        yield run.started, tally(run, ())


def _usual_bucket(span: float) -> int:
    fitting = (bucket for bucket in _USUAL_BUCKETS if span <= bucket * _USUAL_COUNT)
    return next(fitting, math.ceil(span / _USUAL_COUNT / DAY) * DAY)


def _floor(moment: float, step: int) -> int:
    return int(moment // step) * step
