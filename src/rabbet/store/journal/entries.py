"""A run's facts in SQL: reading them, and appending them with all that they change."""

from collections.abc import Collection, Iterable, Iterator
from typing import cast

from msgspec import Struct

from rabbet.agent.facts import Prompted
from rabbet.durable.facts import Answered, Ended, Parked, Resumed, Reused
from rabbet.durable.journal import Entry, Fact, Lease
from rabbet.errors import LeaseLost
from rabbet.store import tags
from rabbet.store.backends.database import Connection, marks
from rabbet.store.codec import tag_of, to_entries, to_json
from rabbet.store.errors import RunExists, no_such_run
from rabbet.store.facts import Launched
from rabbet.store.journal import leases, rollups, summary, waits

PAGE = 64
"""Facts read at a time, so that a journal of large results is never in memory whole."""
RETRY_SECONDS = 30
"""How long a run that an error interrupted is left alone before it is due again."""

# All that an append must know, in one statement: this is the hot path.
_HEAD = """
SELECT seq, time,
    (SELECT fence FROM leases WHERE leases.run = facts.run AND visit = ?),
    EXISTS (SELECT 1 FROM waits WHERE waits.run = facts.run AND answered = 0),
    (SELECT max(seq) FROM facts AS signal
        WHERE signal.run = facts.run AND fact IN ('answered', 'stop-asked'))
FROM facts WHERE run = ? ORDER BY seq DESC LIMIT 1
"""
_INSERT = "INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?)"
_SELECT = "SELECT seq, time, body FROM facts WHERE run = ?"
_NOTED = frozenset({*summary.SUMMED, Parked, Reused, Answered})


class EncodedFact(Struct, frozen=True):
    """A fact, encoded when it was handed over: its values may change before it is written."""

    time: float
    fact: Fact
    body: str


class Head(Struct, frozen=True):
    """Where a journal ends, just after an append."""

    seq: int
    last_signal: int
    """The `seq` of the latest answer or stop before the append, or 0."""


def encode(time: float, facts: Iterable[Fact]) -> list[EncodedFact]:
    return [EncodedFact(time, fact, to_json(fact)) for fact in facts]


def has(db: Connection, run: str) -> bool:
    return bool(db.execute("SELECT 1 FROM runs WHERE run = ?", (run,)))


def create(db: Connection, run: str, first: EncodedFact) -> Lease:
    if has(db, run):
        raise RunExists(f"there is already a run {run} in this store; give the new one its own id")
    summary.insert(db, run, first.time, cast(Launched | Prompted, first.fact))
    _insert(db, run, 0, [first])
    return leases.take(db, run)


def append(db: Connection, run: str, encoded: list[EncodedFact], lease: Lease | None) -> Head:
    head = db.execute(_HEAD, (lease.visit if lease else "", run))
    if not head:
        raise no_such_run(run)
    seq, previous, fence, waiting, last_signal = head[0]
    if lease and (lease.run != run or lease.fence != fence):
        raise LeaseLost.of(run)
    _insert(db, run, seq, encoded)
    if waiting or any(type(each.fact) in _NOTED for each in encoded):
        _derive(db, run, [(each.time, each.fact) for each in encoded], previous, waiting)
    return Head(seq + len(encoded), last_signal or 0)


def _insert(db: Connection, run: str, after: int, encoded: list[EncodedFact]) -> None:
    db.execute_many(
        _INSERT,
        [
            (run, seq, each.time, tag_of(each.fact), each.fact.key, each.body)
            for seq, each in enumerate(encoded, after + 1)
        ],
    )


def _derive(
    db: Connection, run: str, facts: list[tuple[float, Fact]], previous: float, waiting: bool
) -> None:
    for time, fact in facts:
        waiting = waiting or isinstance(fact, Parked)
        if waiting:
            waits.note(db, run, time, fact)
        if isinstance(fact, Reused):
            db.execute("INSERT INTO reuses VALUES (?, ?) ON CONFLICT DO NOTHING", (run, fact.run))
        elif isinstance(fact, Prompted) and fact.tags:
            tags.link(db, fact.tags.items(), "run", run)
        elif isinstance(fact, Answered | Resumed) or (isinstance(fact, Ended) and not fact.key):
            db.execute("UPDATE runs SET due = ? WHERE run = ?", (_due(db, run, time, fact), run))
    if any(isinstance(fact, summary.SUMMED) for _, fact in facts):
        row = summary.update(db, run, facts, previous)
        tags.add_spend(db, facts, row.parsed_tags())
        if row.status != "running":  # It has just ended, or a delegate has outlived it.
            rollups.count(db, row.summary(), scan(db, run) if row.models else [])


def _due(db: Connection, run: str, time: float, fact: Fact) -> float | None:
    """When a `Runtime` should take the run up, if nobody holds it."""
    match fact:
        case Answered():
            return 0
        case Ended(status="interrupted"):
            return time + RETRY_SECONDS if fact.error else 0
        case Ended(status="waiting"):
            deadlines = (each.wait.deadline for each in waits.open_waits(db, run, timers=True))
            return min(filter(None, deadlines), default=None)
    return None


def read(db: Connection, run: str, after: int = 0) -> list[Entry]:
    return to_entries(db.execute(f"{_SELECT} AND seq > ? ORDER BY seq", (run, after)))


def read_page(
    db: Connection, run: str, after: int, kinds: Collection[type[Fact]] = ()
) -> list[Entry]:
    sql = f"{_SELECT} AND seq > ? {_of_kinds(kinds)} ORDER BY seq LIMIT {PAGE}"
    return to_entries(db.execute(sql, (run, after)))


def scan(
    db: Connection, run: str, kinds: Collection[type[Fact]] = (), after: int = 0
) -> Iterator[Entry]:
    while True:
        page = read_page(db, run, after, kinds)
        yield from page
        if len(page) < PAGE:
            return
        after = page[-1].seq
        del page


def read_keys(
    db: Connection, run: str, keys: Collection[str], kinds: Collection[type[Fact]] = ()
) -> list[Entry]:
    rows, keys = [], list(keys)
    for start in range(0, len(keys), 500):
        some = keys[start : start + 500]
        rows += db.execute(f"{_SELECT} AND key IN ({marks(some)}) {_of_kinds(kinds)}", (run, *some))
    return to_entries(sorted(rows))


def read_under(db: Connection, run: str, prefix: str, kinds: Collection[type[Fact]]) -> list[Entry]:
    """It includes the facts whose key is the prefix itself, as a `Retried`'s is."""
    sql = f"{_SELECT} {_of_kinds(kinds)} AND key >= ? AND key < ?"
    return to_entries(
        sorted(db.execute(sql, (run, prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1))))
    )


def _of_kinds(kinds: Collection[type[Fact]]) -> str:
    return f"AND fact IN ({', '.join(repr(tag_of(kind)) for kind in kinds)})" if kinds else ""


def signals(db: Connection, run: str, after: int) -> list[Entry]:
    sql = f"{_SELECT} AND seq > ? AND fact IN ('answered', 'stop-asked') ORDER BY seq"
    return to_entries(db.execute(sql, (run, after)))


def read_turns(
    db: Connection, run: str, key: str, kinds: Collection[type[Fact]] = ()
) -> list[Entry]:
    """The facts whose key is `key`, or goes on from it with `>`, which `?` follows in order."""
    # Sorted here: asked to order them, SQLite walks the whole run instead of the index.
    select = f"{_SELECT} {_of_kinds(kinds)}"
    rows = db.execute(f"{select} AND key = ?", (run, key))
    rows += db.execute(f"{select} AND key >= ? AND key < ?", (run, f"{key}>", f"{key}?"))
    return to_entries(sorted(rows))
