"""Going on with a stored run, answering it, and stopping it."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypedDict, Unpack

from msgspec.structs import replace

from rabbet.agent import Approver
from rabbet.agent.blocking import block_on
from rabbet.agent.options import check_options
from rabbet.events import Failure, Observer
from rabbet.events.journal import Lease
from rabbet.flow.check import check_snapshot
from rabbet.flow.faults import FlowFaults
from rabbet.flow.survey import uses_copies
from rabbet.flow.walk.questions import checked_answer, yes_or_no
from rabbet.models import Model
from rabbet.runtime.engine import Engine
from rabbet.runtime.holding import POLL_SECONDS, Holding, hold
from rabbet.runtime.people import Asker, InDoubt
from rabbet.runtime.performer import Hooks
from rabbet.runtime.result import Refused, Run
from rabbet.runtime.takeover import launch_of, stored_run, take_over
from rabbet.store import NotWaiting, RunHeld, Store, open_store
from rabbet.store.facts import Answered, Ended, Launched, Options, StopAsked, Wait
from rabbet.workspace import Copies

_OVER = ("done", "failed", "stopped")
_STOP_SECONDS = 30
_WORKERS_STOP_SECONDS = 10


class ResumeOptions(TypedDict, total=False):
    store: str | Path | None
    in_doubt: InDoubt | None
    """What to do about a call that a crash cut off, if its tool is not idempotent."""
    max_tokens: int | None
    max_usd: float | None
    ask: Asker | None
    """Without one, a run that was launched with somebody to ask parks its questions."""
    approver: Approver | None
    model: Model | None
    """The same object again, for a run that was launched with one and not with a name."""
    deps: Any
    observer: Observer | None
    engine: Engine | None
    """For a run that is on Temporal: a `rabbet.temporal.Temporal` that reaches its server."""


class RunControl(Protocol):
    """What the dashboard may do to runs. Each call returns at once, or raises `Refused`."""

    async def answer(self, run: str, wait: str, value: str | bool) -> None: ...

    async def resume(self, run: str) -> None: ...

    async def stop(self, run: str) -> None: ...


async def resume(run: str, **options: Unpack[ResumeOptions]) -> Run:
    """Go on at the very call that was cut off. `run` may be a unique prefix of its id."""
    check_options(options, ResumeOptions)
    if options.get("in_doubt") not in (None, "retry", "fail"):
        raise ValueError(f"in_doubt is 'retry' or 'fail', not {options['in_doubt']!r}")
    store = open_store(options.get("store"))
    run = await store.find(run)
    if (stored := await stored_run(store, run)).ok:
        return stored
    hooks = Hooks(
        model=options.get("model"),
        asker=options.get("ask"),
        approver=options.get("approver"),
        in_doubt=options.get("in_doubt"),
        deps=options.get("deps"),
    )
    observer, budget = options.get("observer"), (options.get("max_tokens"), options.get("max_usd"))
    if engine := await _engine(store, run, options):
        changes = budget != (None, None) or hooks.in_doubt is not None
        if joined := await engine.join(store, run, hooks, observer, changes=changes):
            return joined
    holding = replace(await take_over(store, run, hooks, *budget), observer=observer)
    return await (engine.hold(holding) if engine else see_through(holding))


async def _engine(store: Store, run: str, options: ResumeOptions) -> Engine | None:
    """A run stays where it was launched, so that it is never driven in two places."""
    place = launch_of(run, await store.read_turns(run, ""))[1].temporal
    if place and not options.get("engine"):
        cure = f"use `rabbet resume`, or pass engine=rabbet.temporal.Temporal({place['address']!r})"
        raise Refused(f"run {run} is on Temporal: {cure}")
    return options.get("engine") if place else None


def resume_sync(run: str, **options: Unpack[ResumeOptions]) -> Run:
    return block_on(resume(run, **options))


async def see_through(holding: Holding) -> Run:
    run = await hold(holding)
    while taken := await take_again(holding.store, run, holding.hooks):
        run = await hold(replace(taken, observer=holding.observer))
    return run


async def take_again(store: Store, run: Run, hooks: Hooks) -> Holding | None:
    """Take a run back if an answer came just as it was let go, when neither side would act."""
    if run.status == "waiting":
        signals = await store.signals(run.id)
        answered = {entry.fact.wait for entry in signals if isinstance(entry.fact, Answered)}
        if any(wait.id in answered for wait in run.waiting):
            with suppress(RunHeld):
                return await take_over(store, run.id, hooks)
    return None


async def answer(
    run: str, value: str | bool, *, visit: str | None = None, **options: Unpack[ResumeOptions]
) -> Run:
    """Answer what the run waits for, and go on with it, unless a live process is doing so."""
    check_options(options, ResumeOptions)
    store = open_store(options.get("store"))
    run = await store.find(run)
    await _engine(store, run, options)
    await record_answer(store, run, await wait_meant(store, run, visit), value)
    try:
        return await resume(run, **options)
    except RunHeld:
        note = "The answer is recorded, and the process that holds the run goes on with it."
        return replace(await stored_run(store, run), notes=(note,))
    except (Refused, FlowFaults) as refusal:
        raise Refused(f"the answer is recorded, but the run cannot go on yet: {refusal}") from None


async def wait_meant(store: Store, run: str, visit: str | None) -> Wait:
    waits = (await stored_run(store, run)).waiting
    paths = list(dict.fromkeys(wait.visit for wait in waits))
    if not waits:
        raise Refused(f"run {run} is not waiting for an answer; `rabbet show {run}` says why")
    if visit is None and len(paths) > 1:
        raise Refused(f"several visits wait; say which with --visit: {', '.join(paths)}")
    if visit is not None and visit not in paths:
        raise Refused(f"{visit} is not waiting; what waits is {', '.join(paths)}")
    return next(wait for wait in waits if visit in (None, wait.visit))


async def record_answer(store: Store, run: str, wait: Wait, value: str | bool) -> None:
    """Check an answer and take it, once."""
    if wait.deadline and wait.deadline <= time.time():
        raise Refused(f"{wait.visit} has timed out; `rabbet resume {run}` goes on without it")
    try:
        if wait.question:
            value = checked_answer(wait.question, value)
        elif wait.kind == "approval":
            value = yes_or_no(value)
        elif value not in ("retry", "fail"):
            raise ValueError(f"{wait.tool} is in doubt: answer retry or fail, not {value!r}")
        await store.answer(run, wait.id, value)
    except (ValueError, NotWaiting) as error:
        raise Refused(f"{wait.visit}: {error}") from None


async def stop(run: str, *, store: str | Path | None = None) -> None:
    """End a run. If a live process holds it, that process is asked to, and is waited for."""
    opened = open_store(store)
    run = await opened.find(run)
    if (status := (await opened.summary(run)).status) in _OVER:
        raise Refused(f"run {run} has already ended: it is {status}")
    launched, options = launch_of(run, await opened.read_turns(run, ""))
    await opened.append(run, [StopAsked("")], None)
    if options.temporal:
        # If no worker hears it, taking the lease fences the workflow out.
        for _ in range(int(_WORKERS_STOP_SECONDS / POLL_SECONDS)):
            if (await opened.summary(run)).status != "running":
                break
            await asyncio.sleep(POLL_SECONDS)
        return await _end_unheld(opened, await opened.acquire(run, force=True), launched, options)
    for _ in range(int(_STOP_SECONDS / POLL_SECONDS)):
        with suppress(RunHeld):
            return await _end_unheld(opened, await opened.acquire(run), launched, options)
        await asyncio.sleep(POLL_SECONDS)
    raise Refused(f"run {run} is asked to stop, and its process has not yet done so")


async def _end_unheld(store: Store, lease: Lease, launched: Launched, options: Options) -> None:
    try:
        if (await store.summary(lease.run)).status not in _OVER:
            if uses_copies(check_snapshot(launched.snapshot)):
                await Copies(Path(options.tree), lease.run).shelve()
            stopped = Ended("", "stopped", error=Failure("stopped", "the run was stopped"))
            await store.append(lease.run, [stopped], lease)
    finally:
        await store.release(lease)
