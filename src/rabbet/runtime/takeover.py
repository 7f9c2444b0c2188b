"""Taking up a stored run: its lease, its options, its program and its walk."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.durable.facts import (
    OVER,
    Answered,
    Ended,
    Options,
    Parked,
    Resumed,
    Reused,
    StopAsked,
    Superseded,
)
from rabbet.durable.halts import uninterrupted
from rabbet.durable.importing import refuse_while_importing
from rabbet.durable.journal import Lease
from rabbet.durable.log import RunLog
from rabbet.durable.options import Engine, RunConfig
from rabbet.durable.result import Run
from rabbet.durable.session import RunSession
from rabbet.errors import Refused
from rabbet.flow import walk as flow_walk
from rabbet.runtime.programs import LaunchedProgram, Source, program_of
from rabbet.store import Store
from rabbet.store.facts import Launched
from rabbet.workspace import require_sandbox

_TO_RESUME = (Parked, Answered, StopAsked, Ended, Reused, Superseded)
"""What a resume needs at once, besides the walk's facts. A turn's are read when it goes on."""


class StoredRun(Struct, frozen=True):
    """How a durable run was launched, and the options that are now in force."""

    store: Store
    id: str
    launched: Launched
    options: Options

    @classmethod
    async def find(cls, store: Store, prefix: str) -> "StoredRun":
        run = await store.find(prefix)
        facts = [entry.fact for entry in await store.read_keys(run, [""], [Launched, Resumed])]
        if not (
            facts and isinstance(facts[0], Launched) and isinstance(facts[-1], Launched | Resumed)
        ):
            raise Refused(
                f"run {run} is a turn that `record()` kept: of stored runs, only flows can go on, "
                "workflows, and agents that were started with `agent.run`"
            )
        return cls(store, run, facts[0], facts[-1].options)

    def program(self, source: Source | None = None) -> LaunchedProgram:
        return program_of(self.store, self.id, self.launched, source)

    async def result(self, source: Source | None = None) -> Run:
        """The run as the store has it now, with its output typed."""
        return await self.program(source).typed(await stored_run(self.store, self.id))


async def stored_run(store: Store, run: str) -> Run:
    """A run as the store has it now, with its output as JSON data."""
    summary = await store.summary(run)
    output, failed_visits = None, 0
    waits = await store.waits(run, timers=summary.status == "waiting")
    if summary.status == "done":
        last = (await store.read_keys(run, [""], [Ended]))[-1].fact
        if isinstance(last, Ended):
            output, failed_visits = last.output, last.failed_visits
    return Run(
        id=run,
        status=summary.status,
        output=output,
        error=summary.error,
        path=summary.path,
        waiting=tuple(each.wait for each in waits),
        spend=summary.spend,
        failed_visits=failed_visits,
    )


async def go_on(stored: StoredRun, given: Mapping[str, Any], *, unless_over: bool) -> Run:
    """Drive a stored run as far as it can go. `given` are the keywords of `resume`.

    Only a person's resume goes on with a run that has failed or was stopped. Whatever else takes
    a run up passes `unless_over`, so that it cannot undo a stop that came just before.
    """
    refuse_while_importing()
    config, source = RunConfig.for_resume(stored.options, given), given.get("program")
    if (await stored.store.summary(stored.id)).status in (OVER if unless_over else ("done",)):
        return await stored.result(source)
    if engine := engine_of(stored, config):
        changes = any(given.get(name) is not None for name in ("max_tokens", "max_usd", "in_doubt"))
        if joined := await engine.follow(stored.id, config, changes=changes):
            return await stored.program(source).typed(joined)
    session = await take_over(
        stored, replace(config, engine=engine), source, unless_over=unless_over
    )
    return await (session.run() if session else stored.result(source))


def engine_of(stored: StoredRun, config: RunConfig) -> Engine | None:
    """A run stays where it was launched, so that it is never driven in two places."""
    place = stored.options.temporal
    if place and not config.engine:
        cure = f"use `rabbet resume`, or pass engine=rabbet.temporal.Temporal({place['address']!r})"
        raise Refused(f"run {stored.id} is on Temporal: {cure}")
    return config.engine if place else None


async def take_over(
    stored: StoredRun,
    config: RunConfig,
    source: Source | None = None,
    *,
    unless_over: bool,
    lease: Lease | None = None,
) -> RunSession | None:
    """Raises `RunHeld` if a live process has the run, and `Refused` if it cannot go on.

    Gives None for a run that turns out to be done, or with `unless_over` to be over.
    `lease` is the run's, if the caller has taken it already.
    """
    store, run = stored.store, stored.id
    program = stored.program(source)
    lease, session = lease or await store.acquire(run), None
    try:
        summary = await store.summary(run)
        if summary.status in (OVER if unless_over else ("done",)):
            return None
        entries = await store.read_kinds(run, (*program.replayed, *_TO_RESUME))
        facts = [entry.fact for entry in entries]
        _check_may_go_on(stored, config, is_superseded=Superseded("") in facts)
        log = RunLog(store, lease, entries, began=entries[-1].seq)
        walk = program.walk(facts)
        forgotten, notes = await program.check_resume(config, log, walk)
        resumed = Resumed("", config.saved, forgotten)
        if forgotten:
            walk = program.walk([*facts, resumed])
        await store.append(run, [resumed], lease)
        log.began = (await store.read_keys(run, [""], [Resumed]))[-1].seq
        session = RunSession(
            program=program,
            config=config,
            log=log,
            walk=walk,
            spent=summary.spend,
            is_resumed=True,
            notes=notes,
        )
        return session
    finally:
        if session is None:
            program.close()
            await uninterrupted(store.release(lease))


async def check_may_resume(stored: StoredRun) -> None:
    """Raise `Refused` if no process of this version could go on with the run."""
    is_superseded = bool(await stored.store.read_keys(stored.id, [""], [Superseded]))
    _check_journal(stored, is_superseded=is_superseded)


def _check_journal(stored: StoredRun, *, is_superseded: bool) -> None:
    run = stored.id
    if stored.launched.semantics > flow_walk.SEMANTICS:
        raise Refused(f"run {run} was made by a newer Rabbet: upgrade to resume it")
    if is_superseded:
        raise Refused(
            f"run {run} cannot go on, since a later message has come in its conversation: "
            "send a new message instead"
        )


def _check_may_go_on(stored: StoredRun, config: RunConfig, *, is_superseded: bool) -> None:
    _check_journal(stored, is_superseded=is_superseded)
    if not stored.options.temporal:  # There, the workers make them.
        check_deps(stored, config.deps, "resume")
        require_sandbox(stored.options.sandbox, Path(stored.options.tree))


def check_deps(stored: StoredRun, deps: Any, function: str) -> None:
    if stored.options.has_deps and deps is None:
        raise Refused(
            f"run {stored.id} was given `deps`, which this process lacks: its application goes on "
            f"with it, in a `Runtime` or with `rabbet.{function}({stored.id!r}, deps=…)`. "
            f"Or use `rabbet {function} {stored.id} --deps FILE.py:NAME`, with a function that "
            "makes them from the run's tags"
        )
