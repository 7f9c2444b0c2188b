"""Finding and listing runs."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct

from rabbet.durable.facts import Status
from rabbet.store.backends.database import Connection, marks
from rabbet.store.codec import plain
from rabbet.store.errors import UnknownRun, no_such_run
from rabbet.store.journal import leases, summary
from rabbet.store.journal.summary import COLUMNS, Row, RunSummary

_CANDIDATES = 5
_LIKE_LENGTH = 100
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


def runs(db: Connection, wanted: Filter, limit: int | None) -> list[RunSummary]:
    clauses = [*_clauses(wanted), *_status_clauses(db, wanted.statuses)]
    where = " AND ".join(sql for sql, *_ in clauses) or "TRUE"
    values = [value for _, *theirs in clauses for value in theirs]
    rows = db.execute(
        f"SELECT {COLUMNS} FROM runs WHERE {where} ORDER BY started DESC, run DESC LIMIT ?",
        (*values, 2**62 if limit is None else min(max(limit, 0), 2**62)),
    )
    return _summaries(db, [Row(*columns) for columns in rows])


def runs_beginning(db: Connection, prefix: str) -> list[RunSummary]:
    sql = f"SELECT {COLUMNS} FROM runs WHERE run >= ? AND run < ?"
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


def _clauses(wanted: Filter) -> list[tuple[Any, ...]]:
    clauses: list[tuple[Any, ...]] = []
    if wanted.name:
        clauses.append(("name = ?", plain(wanted.name)))
    if wanted.kind:
        clauses.append(("kind = ?", plain(wanted.kind)))
    if wanted.model:
        model = plain(wanted.model)
        clauses.append(("(instr(models, ?) > 0 OR model = ?)", f"\n{model}\n", model))
    if wanted.conversation:
        clauses.append(("conversation = ?", plain(wanted.conversation)))
    for name, value in wanted.tags.items():
        tagged = "run IN (SELECT run FROM run_tags WHERE name = ? AND value = ?)"
        clauses.append((tagged, plain(name), plain(value)))
    if wanted.since is not None:
        clauses.append(("started >= ?", wanted.since))
    if wanted.until is not None:
        clauses.append(("started < ?", wanted.until))
    if text := " ".join(plain(wanted.text or "").casefold().split()):
        clauses.append(_containing(text))
    if wanted.before:
        started, _, run = plain(wanted.before).partition("_")
        try:
            clauses.append(("(started, run) < (?, ?)", float(started), run))
        except ValueError:
            raise ValueError(f"{wanted.before!r} is not the `cursor` of a run") from None
    return clauses


def _containing(text: str) -> tuple[Any, ...]:
    """LIKE rejects a row faster. `instr` then checks exactly, as LIKE has wildcards: `%`, `_`."""
    start = text[:_LIKE_LENGTH].replace("\\", "_")  # A backslash is an escape in PostgreSQL only.
    return "search LIKE ? AND instr(search, ?) > 0", f"%{start.replace('%', '_')}%", text


def _status_clauses(db: Connection, statuses: Collection[str]) -> list[tuple[Any, ...]]:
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
