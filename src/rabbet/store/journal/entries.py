"""A run's facts in SQL: appending them behind the fence, with all that is derived from them."""

from collections.abc import Iterable
from typing import cast

from msgspec import Struct

from rabbet.durable.journal import Entry, Fact, Lease
from rabbet.errors import LeaseLost, StoreError
from rabbet.store.backends.database import Connection
from rabbet.store.codec import tag_of, to_entries, to_json
from rabbet.store.errors import no_such_run
from rabbet.store.facts import AgentBegun, Ended, Launched, Parked, Reused
from rabbet.store.journal import leases, rollups, summary, waits

# All that an append must know, in one statement: this is the hot path.
_HEAD = """
SELECT seq, time,
    (SELECT fence FROM leases WHERE leases.run = facts.run AND visit = ?),
    EXISTS (SELECT 1 FROM waits WHERE waits.run = facts.run AND answered = 0)
FROM facts WHERE run = ? ORDER BY seq DESC LIMIT 1
"""
_INSERT = "INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?)"
_SELECT = "SELECT seq, time, body FROM facts WHERE run = ?"
_NOTED = frozenset({*summary.SUMMED, Parked, Reused})


class Draft(Struct, frozen=True):
    """A fact, encoded when it was handed over: its values may change before it is written."""

    time: float
    fact: Fact
    body: str


def draft(time: float, facts: Iterable[Fact]) -> list[Draft]:
    return [Draft(time, fact, to_json(fact)) for fact in facts]


def has(db: Connection, run: str) -> bool:
    return bool(db.execute("SELECT 1 FROM runs WHERE run = ?", (run,)))


def create(db: Connection, run: str, first: Draft) -> Lease:
    if has(db, run):
        raise StoreError(f"there is already a run {run} in this store; give the new one its own id")
    summary.insert(db, run, first.time, cast(Launched | AgentBegun, first.fact))
    _insert(db, run, 0, [first])
    return leases.take(db, run)


def append(db: Connection, run: str, drafts: list[Draft], lease: Lease | None) -> None:
    head = db.execute(_HEAD, (lease.visit if lease else "", run))
    if not head:
        raise no_such_run(run)
    seq, previous, fence, waiting = head[0]
    if lease and (lease.run != run or lease.fence != fence):
        raise LeaseLost(
            f"this process no longer holds run {run}: another took it over, or it was let go; "
            f"`rabbet show {run}` says how it stands"
        )
    _insert(db, run, seq, drafts)
    if waiting or any(type(draft.fact) in _NOTED for draft in drafts):
        _derive(db, run, [(draft.time, draft.fact) for draft in drafts], previous, waiting)


def _insert(db: Connection, run: str, after: int, drafts: list[Draft]) -> None:
    db.execute_many(
        _INSERT,
        [
            (run, seq, draft.time, tag_of(draft.fact), draft.fact.key, draft.body)
            for seq, draft in enumerate(drafts, after + 1)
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
    if any(isinstance(fact, summary.SUMMED) for _, fact in facts):
        row = summary.update(db, run, facts, previous)
        if any(isinstance(fact, Ended) and not fact.key for _, fact in facts):
            rollups.count(db, row.summary(), read(db, run) if row.models else [])


def read(db: Connection, run: str, after: int = 0) -> list[Entry]:
    return to_entries(db.execute(f"{_SELECT} AND seq > ? ORDER BY seq", (run, after)))


def signals(db: Connection, run: str, after: int) -> list[Entry]:
    sql = f"{_SELECT} AND seq > ? AND fact IN ('answered', 'stop-asked') ORDER BY seq"
    return to_entries(db.execute(sql, (run, after)))


def read_turns(db: Connection, run: str, key: str) -> list[Entry]:
    """The facts whose key is `key`, or goes on from it with `>`, which `?` follows in order."""
    # Sorted here: asked to order them, SQLite walks the whole run instead of the index.
    rows = db.execute(f"{_SELECT} AND key = ?", (run, key))
    rows += db.execute(f"{_SELECT} AND key >= ? AND key < ?", (run, f"{key}>", f"{key}?"))
    return to_entries(sorted(rows))
