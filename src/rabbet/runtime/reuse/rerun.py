"""Starting a rerun."""

from pathlib import Path
from typing import Unpack, cast

from msgspec.structs import replace

from rabbet.errors import Refused
from rabbet.flow.check import check_snapshot
from rabbet.flow.survey import address_of
from rabbet.runtime.catalogue import Catalogue
from rabbet.runtime.flow import Flow, RunOptions
from rabbet.runtime.result import Run
from rabbet.runtime.reuse.dependents import is_forced
from rabbet.runtime.reuse.earlier import Earlier
from rabbet.runtime.takeover import launch_of
from rabbet.store import open_store
from rabbet.values import nearest


async def rerun(run: str, *, start: str | None = None, **options: Unpack[RunOptions]) -> Run:
    """A new run of today's files on the same input, which reuses each unchanged visit of `run`.

    `start` forces the visit at that path, and what depends on it. Options that are not given are
    those of `run`.
    """
    store = open_store(options.get("store"))
    run = await store.find(run)
    entries = await store.read(run)
    launched, then = launch_of(run, entries)
    earlier = Earlier(run, [entry.fact for entry in entries], start)
    if start and not any(is_forced(path, start) for path in earlier.paths):
        close = nearest(start, [*earlier.paths, *map(address_of, earlier.paths)])
        cure = f"did you mean {close}?" if close else f"`rabbet show {run}` lists its visits"
        raise Refused(f"run {run} has no visit at {start}: {cure}")

    # A budget that came from the flow's file is taken from today's file instead.
    was = check_snapshot(launched.snapshot)
    inherited: RunOptions = {
        "tree": then.tree if Path(then.tree).is_dir() else ".",
        "model": then.model,
        "timeout": then.timeout,
        "ask": "default" if then.ask == "default" else "park",
        "max_tokens": None if then.max_tokens == was.budget_tokens else then.max_tokens,
        "max_usd": None if then.max_usd == was.budget_usd else then.max_usd,
    }
    given = {name: value for name, value in options.items() if value is not None}
    options = inherited | cast(RunOptions, given)
    flow = Flow(*Catalogue(launched.snapshot.roots).flow(Path(was.file)))
    anew, hooks = await flow.prepare(launched.input, **options)
    anew = replace(anew, rerun_of=run, rerun_from=start)
    return await flow.start(anew, hooks, options, earlier)
