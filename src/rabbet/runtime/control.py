"""Going on with a stored run, and answering it."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypedDict, Unpack

from msgspec.structs import replace

from rabbet.agent import Approver
from rabbet.arguments import check_options
from rabbet.blocking import block_on
from rabbet.errors import Refused
from rabbet.events import Observer
from rabbet.flow.faults import FlowFaults
from rabbet.flow.walk.questions import checked_answer, yes_or_no
from rabbet.models import Model
from rabbet.runtime.engine import Engine
from rabbet.runtime.holding import Holding, hold
from rabbet.runtime.perform.people import Asker, InDoubt
from rabbet.runtime.perform.performer import Hooks
from rabbet.runtime.result import Run
from rabbet.runtime.takeover import launch_of, stored_run, take_over
from rabbet.store import NotWaiting, RunHeld, Store, open_store
from rabbet.store.facts import Answered, Wait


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
    await record_answer(store, run, await wait_meant(store, run, value, visit), value)
    try:
        return await resume(run, **options)
    except RunHeld:
        note = "The answer is recorded, and the process that holds the run goes on with it."
        return replace(await stored_run(store, run), status="running", notes=(note,))
    except (Refused, FlowFaults) as refusal:
        raise Refused(f"the answer is recorded, but the run cannot go on yet: {refusal}") from None


async def wait_meant(store: Store, run: str, value: str | bool, visit: str | None) -> Wait:
    waits = (await stored_run(store, run)).waiting
    paths = ", ".join(wait.visit for wait in waits)
    if not waits:
        raise Refused(f"run {run} is not waiting for an answer; `rabbet show {run}` says why")
    if visit is not None:
        meant = [wait for wait in waits if wait.visit == visit]
    else:
        meant = [wait for wait in waits if len(waits) == 1 or _takes(wait, value)]
    if len(meant) == 1:
        return meant[0]
    if visit is not None:
        raise Refused(f"{visit} is not waiting; what waits is {paths}")
    raise Refused(f"several visits wait; say which with --visit: {paths}")


async def record_answer(store: Store, run: str, wait: Wait, value: str | bool) -> None:
    """Check an answer and take it, once."""
    if wait.deadline and wait.deadline <= time.time():
        raise Refused(f"{wait.visit} has timed out; `rabbet resume {run}` goes on without it")
    try:
        await store.answer(run, wait.id, _checked(wait, value))
    except (ValueError, NotWaiting) as error:
        raise Refused(f"{wait.visit}: {error}") from None


def _checked(wait: Wait, value: str | bool) -> str | bool:
    if wait.question:
        return checked_answer(wait.question, value)
    if wait.kind == "approval":
        return yes_or_no(value)
    if value not in ("retry", "fail"):
        raise ValueError(f"{wait.tool} is in doubt: answer retry or fail, not {value!r}")
    return value


def _takes(wait: Wait, value: str | bool) -> bool:
    try:
        _checked(wait, value)
    except ValueError:
        return False
    return True
