"""Runs of eval suites, and their cases' results."""

from typing import Any, Literal

from msgspec import Struct, convert

from rabbet.store.backends.database import Connection, marks
from rabbet.store.codec import from_json, plain, to_json
from rabbet.store.errors import UnknownRun
from rabbet.store.views.queries import complete

CaseStatus = Literal["passed", "failed", "skipped"]


class EvalRun(Struct, frozen=True, kw_only=True):
    """One run of a suite on one model.

    Attributes:
        id: The eval's id.
        suite: The suite's name.
        model: The model's name.
        target: The flow or agent under test.
        repeat: How many times each case is run.
        started: When it started, in Unix seconds.
        ended: When it ended. None if it is running, or its process was killed.
        interrupted: Whether it ended before all its cases had run.
    """

    id: str
    suite: str
    model: str = ""
    target: str = ""
    repeat: int = 1
    started: float
    ended: float | None = None
    interrupted: bool = False

    @property
    def finished(self) -> bool:
        """Whether all its cases have run."""
        return self.ended is not None and not self.interrupted


class EvalResult(Struct, frozen=True, kw_only=True):
    """The result of running one case once.

    Attributes:
        eval_id: The eval's id.
        case: The case's name.
        repeat: Which of the case's repeats it is, from 1.
        status: `passed`, `failed` or `skipped`.
        errored: Whether it failed by an error, and not by a metric's verdict.
        score: The metrics' score, if there is one.
        reason: Why it failed or was skipped.
        tokens: The tokens that it used.
        cost: In dollars.
        partial: Whether `cost` leaves out a price that was unknown.
        duration: In milliseconds.
        run: The id of the run that gave the output.
        detail: JSON: the input, output, expectation and each metric's verdict.
    """

    eval_id: str
    case: str
    repeat: int = 1
    status: CaseStatus
    errored: bool = False
    score: float | None = None
    reason: str | None = None
    tokens: int = 0
    cost: float = 0.0
    partial: bool = False
    duration: float = 0.0
    run: str | None = None
    detail: Any = None


class CaseRecord(Struct, frozen=True, array_like=True):
    """How one case did in one eval, summed over its repeats.

    Attributes:
        eval_id: The eval's id.
        case: The case's name.
        passed: How many repeats passed.
        failed: How many failed, the `errored` included.
        errored: How many failed by an error.
        skipped: How many were skipped.
        tokens: The tokens that they used.
        cost: In dollars.
        partial: Whether `cost` leaves out a price that was unknown.
    """

    eval_id: str
    case: str
    passed: int
    failed: int
    errored: int
    skipped: int
    tokens: int
    cost: float
    partial: bool


_RUN = ("id", "suite", "model", "target", "repeat", "started", "ended", "interrupted")
_RESULT = (
    *("eval_id", "name", "repeat", "status", "errored", "score", "reason"),
    *("tokens", "cost", "partial", "duration", "run", "detail"),
)


def begin(db: Connection, run: EvalRun, *, replace: bool) -> None:
    values = {name: getattr(run, name) for name in _RUN}
    _put(db, "evals", "id", values, replace)


def add(db: Connection, result: EvalResult, time: float, *, replace: bool) -> None:
    values = {name: getattr(result, name) for name in _RESULT if name != "name"}
    detail = None if result.detail is None else to_json(result.detail)
    values |= {"name": result.case, "time": time, "detail": detail}
    _put(db, "eval_results", "eval_id, name, repeat", values, replace)


def end(db: Connection, eval_id: str, time: float, interrupted: bool) -> None:
    sql = "UPDATE evals SET ended = ?, interrupted = ? WHERE id = ?"
    db.execute(sql, (time, int(interrupted), eval_id))


def listed(db: Connection, suite: str | None) -> list[EvalRun]:
    return _runs(db, "TRUE") if suite is None else _runs(db, "suite = ?", plain(suite))


def find(db: Connection, prefix: str) -> EvalRun:
    """By its own id, or else by that of one of its cases' runs."""
    if found := complete(db, "evals", "id", prefix):
        return _runs(db, "id = ?", found)[0]
    if (run := complete(db, "runs", "run", prefix)) and (
        holding := _runs(db, "id IN (SELECT eval_id FROM eval_results WHERE run = ?)", run)
    ):
        return holding[0]
    raise UnknownRun(
        f"there is no eval {prefix!r} in this store; `rabbet eval` prints each one's id"
    )


def results(db: Connection, id: str, of: Literal["eval_id", "run"] = "eval_id") -> list[EvalResult]:
    sql = f"SELECT {', '.join(_RESULT)} FROM eval_results WHERE {of} = ? ORDER BY time, 2, 3"
    found = []
    for row in db.execute(sql, (plain(id),)):
        values = dict(zip(_RESULT, row, strict=True))
        values["case"] = values.pop("name")
        values["detail"] = values["detail"] and from_json(values["detail"], object)
        found.append(convert(values, EvalResult, strict=False))
    return found


def case_history(db: Connection, suite: str, limit: int) -> list[CaseRecord]:
    rows = db.execute(
        "SELECT id, name, count(*) FILTER (WHERE status = 'passed'), "
        "count(*) FILTER (WHERE status = 'failed'), sum(errored), "
        "count(*) FILTER (WHERE status = 'skipped'), "
        "CAST(sum(tokens) AS BIGINT), sum(cost), max(partial) "
        "FROM (SELECT id, started FROM evals WHERE suite = ? ORDER BY started DESC LIMIT ?) latest "
        "JOIN eval_results ON eval_id = id GROUP BY started, id, name ORDER BY started, id, name",
        (plain(suite), limit),
    )
    return convert(rows, list[CaseRecord], strict=False)


def _runs(db: Connection, where: str, *values: str) -> list[EvalRun]:
    sql = f"SELECT {', '.join(_RUN)} FROM evals WHERE {where} ORDER BY started DESC, id"
    rows = [dict(zip(_RUN, row, strict=True)) for row in db.execute(sql, values)]
    return convert(rows, list[EvalRun], strict=False)


def _put(db: Connection, table: str, key: str, values: dict[str, Any], replace: bool) -> None:
    """The runner and `record()` may both write a row. The runner knows more, so it replaces."""
    settings = ", ".join(f"{name} = excluded.{name}" for name in values)
    row = [
        plain(value) if isinstance(value, str) else int(value) if isinstance(value, bool) else value
        for value in values.values()
    ]
    db.execute(
        f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks(row)}) "
        f"ON CONFLICT ({key}) DO {f'UPDATE SET {settings}' if replace else 'NOTHING'}",
        row,
    )
