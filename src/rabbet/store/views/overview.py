"""The overview: runs, failures, tokens, cost and latency over time, read from the rollups."""

import math
import time
from collections.abc import Iterable

from msgspec import Struct

from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json
from rabbet.store.journal import entries
from rabbet.store.journal.rollups import DAY, GRAINS, HOUR, MINUTE, UNCOUNTED, floor
from rabbet.store.journal.summary import COLUMNS, Row
from rabbet.store.journal.tally import Stats, Tally, tally

MOST_BUCKETS = 2000

_USUAL_BUCKETS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, DAY, 7 * DAY)
_USUAL_COUNT = 100


class Overview(Struct, frozen=True):
    """Sums over the runs that started in a range of time.

    Attributes:
        since: The range's start in Unix seconds, moved back to the start of a bucket, or of a
            minute if it was to be exact.
        until: Its end, moved on to the end of a bucket.
        bucket: The seconds in each bucket.
        total: The sums over the whole range.
        series: The sums by the start of each bucket, in order, empty ones too.
        agents: The sums of agents' turns, in flows and outside, by agent, the busiest first.
        models: The same turns, by model.
    """

    since: int
    until: int
    bucket: int
    total: Stats
    series: dict[int, Stats]
    agents: dict[str, Stats]
    models: dict[str, Stats]


def overview(
    db: Connection, since: float | None, until: float | None, bucket: int | None, exact: bool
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
    since, until = floor(since, MINUTE if exact else bucket), -floor(-until, bucket)
    series = {start: Stats() for start in range(floor(since, bucket), until, bucket)}
    sums = Tally(Stats())
    for start, share, sign in _shares(db, since, until, bucket):
        series[floor(start, bucket)].add(share.total, sign)
        sums.add(share, sign)
    agents, models = (
        dict(sorted(table.items(), key=lambda item: (-item[1].runs, item[0])))
        for table in (sums.agents, sums.models)
    )
    return Overview(since, until, bucket, sums.total, series, agents, models)


def _shares(
    db: Connection, since: int, until: int, bucket: int
) -> Iterable[tuple[float, Tally, int]]:
    """Each with a time in its bucket, and with 1 if it is to be added, or -1 if taken back."""
    end = until
    for grain in (grain for grain in GRAINS if bucket % grain == 0):
        # What is left of the first bucket is made up from finer sums.
        begin = min(end, -floor(-since, grain))
        for start, body in db.execute(
            "SELECT start, body FROM rollups WHERE grain = ? AND start >= ? AND start < ?",
            (grain, begin, end),
        ):
            yield start, from_json(body, Tally), 1
        end = begin
    # A run that is going on, or was killed, is in the sums as it was earlier, if at all.
    for counted, *columns in db.execute(
        f"SELECT (SELECT body FROM tallies WHERE tallies.run = runs.run), {COLUMNS} FROM runs "
        f"WHERE status = 'running' AND started >= ? AND started < ? AND {UNCOUNTED}",
        (since, until),
    ):
        run = Row(*columns).summary()
        yield run.started, tally(run, entries.scan(db, run.run)), 1
        if counted:
            yield run.started, from_json(counted, Tally), -1


def _usual_bucket(span: float) -> int:
    fitting = (bucket for bucket in _USUAL_BUCKETS if span <= bucket * _USUAL_COUNT)
    return next(fitting, math.ceil(span / _USUAL_COUNT / DAY) * DAY)
