"""The commands that read the store, and those that clear it."""

import json
import time
from functools import partial

import click

from rabbet.cli.errors import UsageError, command
from rabbet.cli.options import (
    AS_JSON,
    count,
    duration,
    tags,
)
from rabbet.cli.render.output import say, say_unlanded, show, show_json
from rabbet.values.display import counted

_UNFINISHED = ("running", "waiting", "failed", "stopped", "interrupted")
_STATUS = click.option(
    "--status",
    type=click.Choice(["done", *_UNFINISHED]),
    multiple=True,
    help="Only these. Repeatable.",
)


@command
@_STATUS
@click.option("--name", "--flow", help="Only this flow's or agent's.")
@click.option("--agent", help="Only those in which this agent had a turn.")
@click.option("--model", help="Only those that used this model.")
@click.option("--since", type=duration, help="Only the last 2h, say, or 7d.")
@click.option("--search", help="A phrase anywhere in a run's text, tags or ids.")
@tags("Only those with this tag. Repeatable.")
@click.option("--conversation", metavar="ID", help="Only the turns of this conversation.")
@click.option("--limit", type=count, default=50, help="How many: 50 by default, and 0 is all.")
@AS_JSON
def runs(
    status: tuple[str, ...],
    name: str | None,
    agent: str | None,
    model: str | None,
    since: float | None,
    search: str | None,
    tags: tuple[tuple[str, str], ...],
    conversation: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """List runs, newest first."""
    from rabbet.cli.interrupts import until_interrupted
    from rabbet.cli.render.traces import runs_table
    from rabbet.store import open_store

    query = open_store().runs(
        status=status,
        name=name,
        agent=agent,
        model=model,
        since=since and time.time() - since,
        text=search,
        tags=dict(tags),
        conversation=conversation,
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


@command
@click.argument("run")
@click.option("--visit", metavar="PATH", help="Only this visit, and nothing cut short.")
@AS_JSON
def show_run(run: str, visit: str | None, as_json: bool) -> None:
    """Show a run: its tree of visits, their transcripts and their cost."""
    from rabbet.cli.render.traces import read_trace, trace_dict, trace_text

    trace = read_trace(run)
    if visit is not None:
        if visit not in trace.by_path:
            raise UsageError(f"there is no visit {visit}: `rabbet show {run}` lists them")
        trace.visits = [trace.by_path[visit]]
    if as_json:
        show_json(trace_dict(trace))
    else:
        show(trace_text(trace, whole=visit is not None))


@command
@click.argument("run")
@click.option("--script", is_flag=True, help="Print its answers as a script for --dry-run.")
@click.option("--html", is_flag=True, help="Print its page as one file, to attach to a report.")
def export(run: str, script: bool, html: bool) -> None:
    """Print a run's journal as JSON Lines."""
    import msgspec

    from rabbet.cli.interrupts import until_interrupted
    from rabbet.runtime.dry.export import script_of
    from rabbet.runtime.takeover import StoredRun
    from rabbet.store import open_store

    if script and html:
        raise UsageError("--script and --html are two forms of export: give one of them")
    store = open_store()
    run = until_interrupted(store.find(run))
    if html:
        from rabbet.dashboard.export import run_as_html

        return click.echo(until_interrupted(run_as_html(store, run)))
    entries = until_interrupted(store.read(run))
    if script:
        if until_interrupted(StoredRun.find(store, run)).launched.agent:
            raise UsageError(f"run {run} is an agent's, which has no dry run")
        return show_json(script_of([entry.fact for entry in entries]))
    for entry in entries:
        line = {"run": run, "seq": entry.seq, "time": entry.time, **msgspec.to_builtins(entry.fact)}
        show(json.dumps(line, ensure_ascii=False))
    return None


@command
@click.option("--older-than", type=duration, help="Only those idle for 30d, say.")
@click.option("--keep", type=count, help="Spare this many of the newest.")
@_STATUS
@click.option("--dry-run", is_flag=True, help="Only list them.")
@AS_JSON
def prune(
    older_than: float | None,
    keep: int | None,
    status: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
) -> None:
    """Delete old runs. Those that are running or waiting stay, unless --status names them."""
    from rabbet.cli.interrupts import until_interrupted
    from rabbet.runtime.stopping import put_away
    from rabbet.runtime.takeover import StoredRun
    from rabbet.store import open_store

    if older_than is None and keep is None and not status:
        raise UsageError("say which runs: --older-than 30d, --keep 100 or --status failed")
    store = open_store()
    choose = partial(store.prune, older_than=older_than, keep=keep, status=status)

    async def delete() -> list[str]:
        # Once a run is gone, nothing would know of the worktrees that a crash left.
        doomed = set(await choose(dry_run=True))
        for run in await store.runs(status=_UNFINISHED, kind="flow", limit=None):
            if run.run in doomed:
                say_unlanded(await put_away(await StoredRun.find(store, run.run), for_good=True))
        return await choose()

    pruned = until_interrupted(choose(dry_run=True) if dry_run else delete())
    if as_json:
        show_json({"runs": pruned})
    elif pruned:
        show("\n".join(pruned))
    say(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(pruned), 'run')}.")


@command
@tags("Whose data to erase, such as user=u1.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@AS_JSON
def erase(tags: tuple[tuple[str, str], ...], dry_run: bool, as_json: bool) -> None:
    """Delete the runs, conversations and memories of a tag, for good."""
    from msgspec import to_builtins

    from rabbet.cli.interrupts import until_interrupted
    from rabbet.runtime import erasing
    from rabbet.store.tags import one_tag

    if len(tags) != 1:
        raise UsageError("give one tag, as in --tag user=u1")
    try:
        one_tag(dict(tags))
    except ValueError as error:
        raise UsageError(str(error)) from None
    erased = until_interrupted(erasing.erase(dict(tags), dry_run=dry_run))
    if as_json:
        show_json(to_builtins(erased))
    runs = counted(len(erased.runs), "run")
    conversations = counted(len(erased.conversations), "conversation")
    memories = "1 memory" if erased.memories == 1 else f"{erased.memories} memories"
    say(f"{'Would erase' if dry_run else 'Erased'} {runs}, {conversations} and {memories}.")
