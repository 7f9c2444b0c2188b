"""The runs that a row has had, and what they did to the world.

A run's id is the row's key, a count and the program's version. So the store alone says how a row
stands, and two commands that come to the same row join the same run.
"""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from rabbet.batches.input_row import InputRow
from rabbet.durable.facts import ToolStarted, VisitBegun
from rabbet.durable.keys import VisitKey
from rabbet.runtime.batch_rows import ROW_RUN
from rabbet.runtime.takeover import StoredRun
from rabbet.store import RunSummary, Store


class History(Struct, frozen=True):
    runs: tuple[RunSummary, ...] = ()
    """Oldest first, with the reruns that a person made of them."""
    versions: dict[str, str] = {}
    """The program's version in each. A person's rerun counts as of the run that it reruns."""
    count: int = 0
    """The highest count in their ids."""

    @classmethod
    async def read(cls, store: Store, key: str) -> "History":
        found = await store._runs_beginning(f"{key}-")
        own = {run.run: id for run in found if (id := ROW_RUN.fullmatch(run.run))}
        runs = sorted(found, key=lambda run: run.started)
        versions = {run: id["version"] for run, id in own.items()}
        for run in runs:
            versions.setdefault(run.run, versions.get(run.rerun_of or "", ""))
        return cls(tuple(runs), versions, max((int(id["count"]) for id in own.values()), default=0))


async def first_effect(store: Store, runs: Iterable[RunSummary]) -> str | None:
    """The first visit at which any of them committed, or began a call that is not idempotent."""
    for run in runs:
        for entry in await store.read_kinds(run.run, [ToolStarted, VisitBegun]):
            match entry.fact:
                case ToolStarted(idempotent=False) | VisitBegun(kind="commit" | "land"):
                    return str(VisitKey.parse(entry.fact.key).path)
    return None


async def has_moved(store: Store, run: str, row: InputRow) -> bool:
    """Whether the run was given the row's files under other paths."""
    if not row.files:
        return False
    launched = (await StoredRun.find(store, run)).launched
    if row.media:
        return bool(launched.input != row.input)
    then = launched.paths.values() or _strings(launched.input)  # A workflow's input has the paths.
    return not {*row.files} <= {*then} and not _real(row.files) <= _real(launched.paths.values())


def _real(paths: Iterable[str]) -> set[Path]:
    return {Path(path).resolve() for path in paths}


def _strings(value: object) -> list[str]:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [text for part in parts for text in _strings(part)]
    return [value] if isinstance(value, str) else []
