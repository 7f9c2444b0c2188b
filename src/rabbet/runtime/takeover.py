"""Taking up a stored run: its lease, its flow as it was at launch, and its walk."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from rabbet import workspace
from rabbet.durable.journal import Entry, Fact
from rabbet.errors import Refused
from rabbet.flow.check import check_snapshot
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.survey import uses_tree
from rabbet.flow.walk import SEMANTICS, Ok, Walk
from rabbet.runtime.catalogue import changed_files, changed_tools
from rabbet.runtime.holding import Holding
from rabbet.runtime.launch import check_limits, model_faults
from rabbet.runtime.log import RunLog
from rabbet.runtime.perform.performer import Hooks
from rabbet.runtime.perform.tree import branch_of
from rabbet.runtime.replay import replay
from rabbet.runtime.result import Run
from rabbet.runtime.reuse.earlier import Earlier
from rabbet.store import Store
from rabbet.store.facts import Ended, Launched, Options, Resumed, VisitBegun, VisitDone

DECIDED_BY_THE_FLOW = ("unconverged", "condition", "too-many", "empty-message")


async def stored_run(store: Store, run: str) -> Run:
    """A run as the store has it now."""
    summary = await store.summary(run)
    output = None
    if summary.status == "done":
        facts = (entry.fact for entry in reversed(await store.read_turns(run, "")))
        output = next(fact.output for fact in facts if isinstance(fact, Ended))
    return Run(
        id=run,
        status=summary.status,
        output=output,
        error=summary.error,
        path=summary.path,
        waiting=tuple(each.wait for each in await store.waits(run)),
        spend=summary.spend,
    )


def launch_of(run: str, entries: Sequence[Entry]) -> tuple[Launched, Options]:
    """How a flow's run was launched, and the options now in force."""
    launched = entries[0].fact
    if not isinstance(launched, Launched):
        raise Refused(f"run {run} is an agent's, recorded from a program: only flows can go on")
    resumes = (entry.fact for entry in reversed(entries) if isinstance(entry.fact, Resumed))
    return launched, next(resumes, launched).options


async def take_over(
    store: Store,
    run: str,
    hooks: Hooks,
    max_tokens: int | None = None,
    max_usd: float | None = None,
) -> Holding:
    """Raises `RunHeld` if a live process has it, and `Refused` if it cannot go on."""
    lease = await store.acquire(run)
    try:
        entries = await store.read(run)
        launched, options = launch_of(run, entries)
        if launched.semantics != SEMANTICS:
            raise Refused(f"run {run} was made by a newer Rabbet: upgrade to resume it")
        if max_tokens is not None:
            options = replace(options, max_tokens=max_tokens)
        if max_usd is not None:
            options = replace(options, max_usd=max_usd)
        check_limits(options)
        flow = check_snapshot(launched.snapshot)
        if not options.temporal and (faults := model_faults(flow, options, hooks.model)):
            raise FlowFaults(faults)
        await _check_tree(flow, RunLog(store, lease, entries), options)

        facts = [entry.fact for entry in entries]
        walk = replay(flow, facts)
        lost = await _lost_copies(workspace.Copies(Path(options.tree), run), facts)
        resumed = Resumed("", options, (*_failed_visits(run, walk), *lost))
        if resumed.forgotten:
            walk = replay(flow, [*facts, resumed])
        earlier = await earlier_run(store, launched)
        await store.append(run, [resumed], lease)
    except BaseException:
        await store.release(lease)
        raise
    notes = [f"{len(lost)} of the run's copies are gone, so they are done again."] if lost else []
    return Holding(
        store=store,
        lease=lease,
        flow=flow,
        launched=launched,
        options=options,
        walk=walk,
        hooks=hooks,
        entries=entries,
        earlier=earlier,
        notes=(*notes, *_what_changed(run, launched, options.tree)),
    )


async def earlier_run(store: Store, launched: Launched) -> Earlier | None:
    """The run that this one reuses, unless that has been pruned."""
    if launched.rerun_of and (entries := await store.read(launched.rerun_of)):
        return Earlier(launched.rerun_of, [entry.fact for entry in entries], launched.rerun_from)
    return None


def _failed_visits(run: str, walk: Walk) -> tuple[str, ...]:
    if not (walk.result and (origin := walk.result.origin)):
        return ()
    if origin.error.kind in DECIDED_BY_THE_FLOW or not origin.keys:
        raise Refused(
            f"run {run} failed with `{origin.error.kind}` at {origin.path}, which the flow itself "
            f"decided, so it would fail the same way: {origin.error.message}. Mend the flow, and "
            f"use `rabbet rerun {run}`."
        )
    return origin.keys


async def _lost_copies(copies: workspace.Copies, facts: Sequence[Fact]) -> list[str]:
    """The copies that were opened and never came to landing, and of which nothing is left."""
    opened: dict[str, None] = {}
    for fact in facts:
        match fact:
            case VisitDone(key, Ok()) if ":open@" in key:
                opened[key] = None
            case VisitBegun(kind="land", detail={"copies": over}) | Resumed(forgotten=over):
                for name in over:
                    opened.pop(name, None)
    return [name for name in opened if not await copies.exists(name)]


async def _check_tree(flow: CheckedFlow, log: RunLog, options: Options) -> None:
    tree = Path(options.tree)
    if uses_tree(flow) and not options.temporal and not tree.is_dir():
        raise Refused(f"run {log.run} works in {tree}, which is gone: put it back, then resume")
    branch = await branch_of(log, tree)
    if branch and await workspace.current_branch(tree) != branch:
        raise Refused(f"run {log.run} commits on {branch}: `git switch {branch}`, then resume")


def _what_changed(run: str, launched: Launched, tree: str) -> Iterator[str]:
    if files := changed_files(launched.snapshot, tree):
        yield (
            f"Changed since the launch: {', '.join(files)}. The run goes on with them as they "
            f"were; `rabbet rerun {run}` uses today's."
        )
    if not launched.options.temporal and (tools := changed_tools(launched.snapshot)):
        yield f"These Python tools have changed or gone since the launch: {', '.join(tools)}."
