"""Starting a rerun: a new run of today's program, on an earlier run's input."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from rabbet.agent.middleware import concealed
from rabbet.agent.turn import Turn
from rabbet.arguments import check_options
from rabbet.blocking import block_on
from rabbet.durable.facts import (
    BlockEntered,
    NodeLeft,
    ToolEnded,
    ToolPaused,
    ToolStarted,
    VisitBegun,
)
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.live import LiveText
from rabbet.durable.options import RunOptions
from rabbet.durable.result import Run
from rabbet.durable.session import RunSession
from rabbet.errors import Refused
from rabbet.models import Message
from rabbet.runtime.batch_rows import REPLACED, row_key
from rabbet.runtime.catalogue import Catalogue
from rabbet.runtime.files import RunFiles
from rabbet.runtime.launch import as_rerun, create, prepare
from rabbet.runtime.programs import AgentProgram, FlowFiles, FlowProgram, PythonProgram, Source
from rabbet.runtime.reuse.dependents import is_forced
from rabbet.runtime.stopping import stop_because
from rabbet.runtime.takeover import StoredRun, check_deps
from rabbet.store import open_store
from rabbet.values import nearest


async def rerun(
    run: str,
    *,
    start: str | None = None,
    deps: Any = None,
    program: Source | None = None,
    **options: Unpack[RunOptions],
) -> Run:
    """Start a new run of today's program on the same input, and reuse each unchanged visit.

    An agent's rerun sees its conversation as the earlier run did, and adds nothing to it.

    Args:
        run: The earlier run's id, or a unique prefix of it.
        start: The path of a visit to do again in any case, along with what depends on it.
        deps: What the tools need, if the earlier run was given `deps`.
        program: The run's agent, if it has no name at the top level of a file.
        **options: As for `Flow.run`. Those that are not given are the earlier run's.
    """
    check_options(options, RunOptions, "start", "deps", "program")
    stored = await StoredRun.find(open_store(options.get("store")), run)
    session = await begin_rerun(stored, start, deps, program, options)
    return await session.run()


async def begin_rerun(
    stored: StoredRun,
    start: str | None,
    deps: Any,
    program: Source | None,
    options: Mapping[str, Any],
    live: LiveText | None = None,
) -> RunSession:
    """Check and store the new run. The arguments are those of `rerun`."""
    if not options.get("engine"):  # There, the workers make them.
        check_deps(stored, deps, "rerun")
    if start:
        await check_start(stored, start)
    if stored.launched.workflow:
        await _check_nothing_is_in_doubt(stored)
    earlier, then = stored.program(program), stored.options
    given: dict[str, Any] = {
        "tree": then.tree if Path(then.tree).is_dir() else ".",
        "model": then.model,
        "timeout": then.timeout,
        "ask": "default" if then.ask == "default" else "park",
        "max_tokens": then.max_tokens,
        "max_usd": then.max_usd,
        "tags": then.tags,
        "sandbox": then.sandbox,
    }
    source: Source
    if isinstance(earlier, FlowProgram):
        was = earlier.flow
        source = FlowFiles(*Catalogue(earlier.snapshot.roots).flow(Path(was.file)))
        # A budget that came from the flow's file is taken from today's file instead.
        for name, in_file in (("max_tokens", was.budget_tokens), ("max_usd", was.budget_usd)):
            given[name] = None if given[name] == in_file else given[name]
    else:
        assert isinstance(earlier, PythonProgram)
        source = earlier.source
    if isinstance(earlier, AgentProgram):
        given["media"] = earlier.launch.media
    given |= {name: value for name, value in options.items() if value is not None}
    input = earlier.input
    if isinstance(earlier, FlowProgram):
        first = stored.launched
        input = input if first.given is None else first.given
        input = await RunFiles(stored.store, stored.id).given_again(input, first.paths)
    launched, config = await prepare(source, input, given | {"deps": deps}, live)
    launched = as_rerun(launched, stored, start)
    if then.has_deps:
        launched = replace(launched, options=replace(launched.options, has_deps=True))
    if isinstance(earlier, AgentProgram) and launched.agent:
        # The input is the one that was stored, so it has been through its checks.
        checks = {"checked_by": earlier.launch.checked_by, "refused": earlier.launch.refused}
        history = [concealed(earlier.agent.middleware, each) for each in await _history(earlier)]
        launch = replace(launched.agent, history=tuple(history), **checks)
        launched = replace(launched, agent=launch)
    notes = await _set_aside(stored)
    session = await create(source, launched, config, given.get("run_id"))
    session.notes = notes or session.notes
    return session


async def _set_aside(earlier: StoredRun) -> tuple[str, ...]:
    """A batch's row has one run at a time. Any other run is its owner's to stop."""
    if (await earlier.store.summary(earlier.id)).status not in ("waiting", "interrupted"):
        return ()
    if await row_key(earlier.store, earlier.id):
        await stop_because(REPLACED, earlier.id, earlier.store)
        return ("The earlier run is stopped, and its batch takes this one for the row.",)
    cure = f"end it with `rabbet stop {earlier.id}`, or its remaining calls may be made twice"
    return (f"The earlier run can still go on: {cure}.",)


def rerun_sync(
    run: str,
    *,
    start: str | None = None,
    deps: Any = None,
    program: Source | None = None,
    **options: Unpack[RunOptions],
) -> Run:
    """`rerun`, for code that is not async.

    Args:
        run: The earlier run's id, or a unique prefix of it.
        start: The path of a visit to do again in any case.
        deps: What the tools need.
        program: The run's agent.
        **options: As for `rerun`.
    """
    return block_on(rerun(run, start=start, deps=deps, program=program, **options))


async def check_start(stored: StoredRun, start: str) -> None:
    entries = await stored.store.read_kinds(stored.id, [BlockEntered, NodeLeft, VisitBegun])
    paths = [VisitKey.parse(entry.fact.key).path for entry in entries]
    if not any(is_forced(path, start) for path in paths):
        close = nearest(start, [*paths, *(VisitPath(path).address for path in paths)])
        cure = f"did you mean {close}?" if close else f"`rabbet show {stored.id}` lists its visits"
        raise Refused(f"run {stored.id} has no visit at {start}: {cure}")


async def _check_nothing_is_in_doubt(stored: StoredRun) -> None:
    if (await stored.store.summary(stored.id)).status not in ("waiting", "interrupted"):
        return
    entries = await stored.store.read_kinds(stored.id, [ToolStarted, ToolPaused, ToolEnded])
    last = {(entry.fact.key, getattr(entry.fact, "call", 0)): entry.fact for entry in entries}
    if cut_off := [fact.key for fact in last.values() if isinstance(fact, ToolStarted)]:
        raise Refused(
            f"{VisitKey.parse(cut_off[0]).path} was cut off and may have taken effect, and a rerun "
            f"would call it again. Settle it with `rabbet resume {stored.id}`, or accept that with "
            f"`rabbet stop {stored.id}`"
        )


async def _history(earlier: AgentProgram) -> tuple[Message, ...]:
    """The conversation as the earlier run found it."""
    if (conversation := earlier.launch.conversation) is None:
        return earlier.launch.history
    turn = Turn(each.fact for each in await earlier.store.read_keys(earlier.run, [earlier.key]))
    kept = earlier.agent.own_conversations or earlier.store.conversations
    return tuple((await kept.load(conversation))[: turn.position])
