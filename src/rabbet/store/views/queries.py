"""Finding and listing runs."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.durable.facts import Status
from rabbet.store.backends.database import Connection, marks
from rabbet.store.codec import plain
from rabbet.store.errors import UnknownRun, no_such_run
from rabbet.store.journal import leases, summary
from rabbet.store.journal.summary import COLUMNS, Row, RunSummary
from rabbet.store.search.texts import LONGEST_PHRASE, folded

ORDERS = {
    "status": "status",
    "name": "name",
    "input": "input",
    "model": "answered_by",
    "tokens": "tokens",
    "cost": "usd",
    "duration": "duration",
    "started": "started",
}
"""What runs can be sorted by, and the column for each."""
NEWEST_FIRST = "-started"

Clause = tuple[Any, ...]
"""A condition in SQL, and then its values."""

_CANDIDATES = 5
_RARE = 3000
_CHECKED_FIRST = 1000
_LAST_CHARACTER = "\U0010ffff"


class DueRun(Struct, frozen=True):
    run: str
    kind: str
    name: str
    is_remote: bool


class Filter(Struct, frozen=True, kw_only=True):
    statuses: Collection[str] = ()
    name: str | None = None
    model: str | None = None
    kind: str | None = None
    since: float | None = None
    until: float | None = None
    text: str | None = None
    before: str | None = None
    tags: Mapping[str, str] = {}
    conversation: str | None = None
    agent: str | None = None


class _Lookup(Struct, frozen=True):
    """A condition on `runs` that another table decides, written in several ways."""

    of_one: Clause
    of_all: Clause
    matches: Clause
    """A query with about one row for each match."""


def complete(db: Connection, table: str, column: str, prefix: str) -> str | None:
    """The one id that is `prefix`, or begins with it."""
    prefix = plain(prefix).strip()
    if not prefix:
        return None
    rows = db.execute(
        f"SELECT {column} FROM {table} WHERE {column} >= ? AND {column} < ? ORDER BY 1 LIMIT ?",
        (prefix, prefix + _LAST_CHARACTER, _CANDIDATES + 1),
    )
    found: list[str] = [row[0] for row in rows]
    if len(found) > 1 and found[0] != prefix:
        named = ", ".join(found[:_CANDIDATES]) + (" and more" if len(found) > _CANDIDATES else "")
        raise UnknownRun(f"{prefix!r} is ambiguous: it could be {named}; give more of the id")
    return found[0] if found else None


def find(db: Connection, prefix: str) -> str:
    if run := complete(db, "runs", "run", prefix):
        return run
    raise no_such_run(prefix)


def status_of(status: Status, remote: int, held: bool) -> Status:
    return "interrupted" if status == "running" and not remote and not held else status


def summarise(db: Connection, run: str) -> RunSummary:
    return _summaries(db, [summary.load(db, plain(run))])[0]


def runs(
    db: Connection, wanted: Filter, limit: int | None, order: str = NEWEST_FIRST, skip: int = 0
) -> list[RunSummary]:
    if order.removeprefix("-") not in ORDERS:
        raise ValueError(f"order is one of {', '.join(ORDERS)}, or one after a -; not {order!r}")
    if wanted.before and order != NEWEST_FIRST:
        raise ValueError("`before` goes on in the usual order only; with `order`, use `skip`")
    way = "DESC" if order.startswith("-") else "ASC"
    key = _shown_status(db) if order.endswith("status") else ORDERS[order.removeprefix("-")]
    keys = dict.fromkeys([key, "started", "run"])
    ordered = f"ORDER BY {', '.join(f'{key} {way}' for key in keys)} LIMIT ? OFFSET ?"
    page = [min(max(number, 0), 2**62) for number in (2**62 if limit is None else limit, skip)]
    where, values = _joined([*_clauses(wanted), *_status_clauses(db, wanted.statuses)])
    lookups = _lookups(db, wanted)
    ids: list[Any] = []
    # In any order but by time, finding the first runs means reading them all.
    is_slow_to_check = key != "started" and any(_is_rare(db, each) for each in lookups)
    if lookups and limit is not None and not is_slow_to_check:
        # An index gives every match before any is sorted. What is common is found sooner by
        # checking the first runs one by one.
        has, theirs = _joined([each.of_one for each in lookups])
        first = f"SELECT run FROM runs WHERE {where} {ordered}"
        sql = f"SELECT run FROM runs WHERE run IN ({first}) AND {has} {ordered}"
        checked = _CHECKED_FIRST if key == "started" else min(_CHECKED_FIRST, 3 * sum(page))
        ids = db.execute(sql, (*values, checked, 0, *theirs, *page))
    if len(ids) != limit:
        has, theirs = _joined([each.of_all for each in lookups])
        sql = f"SELECT run FROM runs WHERE {where} AND {has} {ordered}"
        ids = db.execute(sql, (*values, *theirs, *page))
    return _summaries(db, _rows(db, [run for (run,) in ids]))


def _is_rare(db: Connection, lookup: _Lookup) -> bool:
    sql, *values = lookup.matches
    return not db.execute(f"{sql} LIMIT 1 OFFSET {_RARE}", values)


def _shown_status(db: Connection) -> str:
    """As `status_of`, except that a holder that has died counts until its lease expires."""
    held = f"EXISTS (SELECT 1 FROM leases WHERE leases.run = runs.run AND expires > {db.now()})"
    dead = f"status = 'running' AND remote = 0 AND NOT {held}"
    return f"CASE WHEN {dead} THEN 'interrupted' ELSE status END"


def _rows(db: Connection, ids: list[str]) -> list[Row]:
    found: dict[str, Row] = {}
    for start in range(0, len(ids), 500):
        some = ids[start : start + 500]
        rows = db.execute(f"SELECT {COLUMNS} FROM runs WHERE run IN ({marks(some)})", some)
        found |= {columns[0]: Row(*columns) for columns in rows}
    return [found[run] for run in ids]


def _joined(clauses: list[Clause]) -> tuple[str, list[Any]]:
    where = " AND ".join(sql for sql, *_ in clauses) or "TRUE"
    return where, [value for _, *theirs in clauses for value in theirs]


def runs_beginning(db: Connection, prefix: str) -> list[RunSummary]:
    sql = (
        "WITH RECURSIVE found (id) AS (SELECT run FROM runs WHERE run >= ? AND run < ? "
        "UNION SELECT run FROM found JOIN runs ON rerun_of = id) "
        f"SELECT {COLUMNS} FROM runs WHERE run IN (SELECT id FROM found)"
    )
    rows = db.execute(sql, (prefix, prefix + _LAST_CHARACTER))
    return _summaries(db, [Row(*columns) for columns in rows])


def due_runs(db: Connection, only: str | None = None) -> list[DueRun]:
    """The runs whose process died or was interrupted, whose answer has come, or that timed out."""
    select = f"SELECT run, kind, name, remote FROM runs WHERE {'run = ? AND' if only else ''}"
    named = [only] if only else []
    others, values = ("TRUE", ()) if only else leases.unless_held_here(db)
    # `|| ''` keeps the planner off the index of statuses, which holds every run that waits.
    rows = db.execute(
        f"{select} due <= ? AND status || '' IN ('waiting', 'interrupted') "
        f"UNION ALL {select} status = 'running' AND resumable = 1 AND remote = 0 AND {others}",
        (*named, db.now(), *named, *values),
    )
    held = leases.held_runs(db, [row[0] for row in rows])
    return [
        DueRun(run, kind, name, bool(remote)) for run, kind, name, remote in rows if run not in held
    ]


def names(db: Connection) -> list[str]:
    """Hops along the index, where DISTINCT would read all of it."""
    rows = db.execute(
        "WITH RECURSIVE seen (name) AS (SELECT min(name) FROM runs UNION ALL "
        "SELECT (SELECT min(name) FROM runs WHERE runs.name > seen.name) "
        "FROM seen WHERE name IS NOT NULL) SELECT name FROM seen WHERE name IS NOT NULL"
    )
    return [name for (name,) in rows]


def _summaries(db: Connection, rows: list[Row]) -> list[RunSummary]:
    held = leases.held_runs(db, [row.run for row in rows if row.status == "running"])
    return [row.summary(status_of(row.status, row.remote, row.run in held)) for row in rows]


def _clauses(wanted: Filter) -> list[Clause]:
    clauses: list[Clause] = []
    if wanted.name:
        clauses.append(("name = ?", plain(wanted.name)))
    if wanted.kind:
        clauses.append(("kind = ?", plain(wanted.kind)))
    if wanted.model:
        model = plain(wanted.model)
        clauses.append(("(instr(models, ?) > 0 OR model = ?)", f"\n{model}\n", model))
    if wanted.conversation:
        clauses.append(("conversation = ?", plain(wanted.conversation)))
    if wanted.agent:
        clauses.append(("instr(agents, ?) > 0", f"\n{plain(wanted.agent)}\n"))
    if wanted.since is not None:
        clauses.append(("started >= ?", wanted.since))
    if wanted.until is not None:
        clauses.append(("started < ?", wanted.until))
    if wanted.before:
        started, _, run = plain(wanted.before).partition("_")
        try:
            clauses.append(("(started, run) < (?, ?)", float(started), run))
        except ValueError:
            raise ValueError(f"{wanted.before!r} is not the `cursor` of a run") from None
    return clauses


def _lookups(db: Connection, wanted: Filter) -> list[_Lookup]:
    found = [
        _lookup("run_tags", ("name = ? AND value = ?", plain(name), plain(value)))
        for name, value in wanted.tags.items()
    ]
    if phrase := folded(wanted.text or "")[:LONGEST_PHRASE]:
        narrowing = db.text_index.candidates(phrase)
        lookup = _lookup("passages", ("instr(text, ?) > 0", phrase), narrowing)
        found.append(replace(lookup, matches=(db.text_index.each_candidate, narrowing[1])))
    return found


def having_text(db: Connection, text: str) -> tuple[str, list[Any]]:
    """The condition on `runs` that a search makes, and its values."""
    return _joined([each.of_all for each in _lookups(db, Filter(text=text))])


def _lookup(table: str, condition: Clause, *narrowing: Clause) -> _Lookup:
    sql, *values = condition
    indexed, theirs = _joined([*narrowing, condition])
    return _Lookup(
        (f"EXISTS (SELECT 1 FROM {table} WHERE {table}.run = runs.run AND {sql})", *values),
        (f"run IN (SELECT run FROM {table} WHERE {indexed})", *theirs),
        (f"SELECT 1 FROM {table} WHERE {indexed}", *theirs),
    )


def _status_clauses(db: Connection, statuses: Collection[str]) -> list[Clause]:
    if not statuses:
        return []
    stored = [plain(status) for status in statuses]
    if ("running" in statuses) == ("interrupted" in statuses):
        return [(f"status IN ({marks(stored)})", *stored)]
    held = list(leases.held_runs(db)) or [""]
    live = f"(remote = 1 OR run IN ({marks(held)}))"
    stored = list({*stored, "running"})
    return [
        (f"status IN ({marks(stored)})", *stored),
        (f"(status <> 'running' OR {'' if 'running' in statuses else 'NOT '}{live})", *held),
    ]
