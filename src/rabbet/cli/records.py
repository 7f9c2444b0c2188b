"""The commands that read the store, and the one that clears it."""

import json
import time
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from rabbet.cli.mistakes import Mistake
from rabbet.cli.options import AsJson, RunArgument, duration
from rabbet.cli.output import say, say_unlanded, show, show_json
from rabbet.values.display import counted


class RunStatus(StrEnum):
    running = "running"
    waiting = "waiting"
    done = "done"
    failed = "failed"
    stopped = "stopped"
    interrupted = "interrupted"


Statuses = Annotated[list[RunStatus] | None, typer.Option(help="Only these. May be repeated.")]


def runs(
    status: Statuses = None,
    name: Annotated[
        str | None, typer.Option("--name", "--flow", help="Only this flow's or agent's.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Only those that used this model.")] = None,
    since: Annotated[
        float | None,
        typer.Option(parser=duration, metavar="DURATION", help="Only the last 2h, say, or 7d."),
    ] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="In the start of the input or result.")
    ] = None,
    limit: Annotated[
        int, typer.Option(min=0, max=10**9, metavar="N", help="How many; 0 is all.")
    ] = 50,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from rabbet.cli.traces import runs_table
    from rabbet.cli.watching import until_interrupted
    from rabbet.store import open_store

    query = open_store().runs(
        status=status,
        name=name,
        model=model,
        since=since and time.time() - since,
        text=search,
        limit=limit + 1 if limit else None,
    )
    found = until_interrupted(query)
    shown = found[: limit or None]
    if as_json:
        show_json([each.to_dict() for each in shown])
    elif shown:
        show(runs_table(shown))
    else:
        say("No runs.")
    if len(found) > len(shown):
        say("There are older ones: raise --limit.")


def show_run(
    run: RunArgument,
    visit: Annotated[
        str | None, typer.Option(metavar="PATH", help="Only this visit, and nothing cut short.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a run: its tree of visits, their transcripts and their cost."""
    from rabbet.cli.traces import read_trace, trace_dict, trace_text

    trace = read_trace(run)
    if visit is not None:
        if visit not in trace.by_path:
            raise Mistake(f"there is no visit {visit}: `rabbet show {run}` lists them")
        trace.visits = [trace.by_path[visit]]
    if as_json:
        show_json(trace_dict(trace))
    else:
        show(trace_text(trace, whole=visit is not None))


def export(
    run: RunArgument,
    script: Annotated[
        bool, typer.Option("--script", help="Print its answers as a script for --dry-run.")
    ] = False,
) -> None:
    """Print a run's journal as JSON Lines."""
    import msgspec

    from rabbet.cli.watching import until_interrupted
    from rabbet.runtime.dry.export import script_of
    from rabbet.runtime.takeover import launch_of
    from rabbet.store import open_store

    store = open_store()
    run = until_interrupted(store.find(run))
    entries = until_interrupted(store.read(run))
    if script:
        launch_of(run, entries)
        return show_json(script_of([entry.fact for entry in entries]))
    for entry in entries:
        line = {"run": run, "seq": entry.seq, "time": entry.time, **msgspec.to_builtins(entry.fact)}
        show(json.dumps(line, ensure_ascii=False))
    return None


def prune(
    older_than: Annotated[
        float | None,
        typer.Option(parser=duration, metavar="DURATION", help="Only those idle for 30d, say."),
    ] = None,
    keep: Annotated[
        int | None,
        typer.Option(min=0, max=10**9, metavar="N", help="Spare this many of the newest."),
    ] = None,
    status: Statuses = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete old runs. Those that are running or waiting stay, unless --status names them."""
    from rabbet.cli.watching import until_interrupted
    from rabbet.runtime.stopping import put_away
    from rabbet.store import open_store

    if older_than is None and keep is None and not status:
        raise Mistake("say which runs: --older-than 30d, --keep 100 or --status failed")
    store = open_store()
    choose = partial(store.prune, older_than=older_than, keep=keep, status=status)

    async def delete() -> list[str]:
        # Once a run is gone, nothing would know of the worktrees that a crash left.
        doomed = set(await choose(dry_run=True))
        unfinished = [each for each in RunStatus if each != "done"]
        for run in await store.runs(status=unfinished, kind="flow", limit=None):
            if run.run in doomed:
                say_unlanded(await put_away(store, run.run, for_good=True))
        return await choose()

    pruned = until_interrupted(choose(dry_run=True) if dry_run else delete())
    if as_json:
        show_json({"runs": pruned})
    elif pruned:
        show("\n".join(pruned))
    say(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(pruned), 'run')}.")
