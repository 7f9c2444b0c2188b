"""What runs are waiting for, kept in step with their journals."""

from collections.abc import Collection

from msgspec import Struct

from rabbet.durable.facts import OVER, Answered, Ended, NodeLeft, Parked, VisitDone, Wait
from rabbet.durable.journal import Fact
from rabbet.store.backends.database import Connection
from rabbet.store.codec import from_json, to_json
from rabbet.store.errors import NotWaiting

_CLOSE = "DELETE FROM waits WHERE run = ? AND answered = 0"


class OpenWait(Struct, frozen=True):
    """A question, an approval or a call in doubt that has no answer yet.

    Attributes:
        run: The id of the run that waits.
        since: When it began to wait, in Unix seconds.
        wait: What it waits for.
    """

    run: str
    name: str
    """The run's flow or agent."""
    key: str
    """The visit or turn that waits."""
    since: float
    wait: Wait


def note(db: Connection, run: str, time: float, fact: Fact) -> None:
    match fact:
        case Parked(key=key, wait=wait):
            db.execute(
                "INSERT INTO waits VALUES (?, ?, ?, ?, ?, 0, ?) ON CONFLICT (run, id) DO UPDATE "
                "SET key = excluded.key, body = excluded.body",
                (run, wait.id, key, wait.visit, time, to_json(wait)),
            )
        case Answered():
            # The row stays, so that parking again does not ask again.
            db.execute("UPDATE waits SET answered = 1 WHERE run = ? AND id = ?", (run, fact.wait))
        case VisitDone(key=key):
            db.execute(f"{_CLOSE} AND (key = ? OR instr(key, ?) = 1)", (run, key, f"{key}>"))
        case NodeLeft(key=path, kind=kind):
            # Only a loop has iterations. A workflow's `fetch…#2` is no part of its `fetch…`.
            count = "#" if kind == "loop" else "/"
            db.execute(
                f"{_CLOSE} AND (visit = ? OR substr(visit, 1, ?) IN (?, ?, ?, ?))",
                (run, path, len(path) + 1, f"{path}/", path + count, f"{path}[", f"{path}:"),
            )
        case Ended(key="", status=status) if status in OVER:
            db.execute(_CLOSE, (run,))


def check_open(db: Connection, run: str, wait_id: str) -> str:
    """The key of the visit or turn that waits."""
    rows = db.execute("SELECT key, answered FROM waits WHERE run = ? AND id = ?", (run, wait_id))
    if rows and not rows[0][1]:
        return str(rows[0][0])
    why = "has already had its answer to" if rows else "is not waiting for"
    raise NotWaiting(f"run {run} {why} {wait_id!r}; `rabbet show {run}` says what it waits for")


def any_answered(db: Connection, run: str, ids: Collection[str]) -> bool:
    rows = db.execute("SELECT id FROM waits WHERE run = ? AND answered = 1", (run,))
    return any(id in ids for (id,) in rows)


def open_waits(db: Connection, run: str | None, *, timers: bool = False) -> list[OpenWait]:
    """Those that need a person, and then with `timers` those that need only time."""
    only, values = ("", ()) if run is None else ("AND run = ?", (run,))
    rows = db.execute(
        "SELECT run, (SELECT name FROM runs WHERE runs.run = waits.run), key, since, body "
        f"FROM waits WHERE answered = 0 {only} ORDER BY since, run, id",
        values,
    )
    found = [OpenWait(row[0], row[1], row[2], row[3], from_json(row[4], Wait)) for row in rows]
    of_people = [each for each in found if each.wait.kind != "timer"]
    return of_people + [each for each in found if timers and each.wait.kind == "timer"]
