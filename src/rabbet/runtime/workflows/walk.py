"""`FunctionWalk`: an async function as a walk.

A call is keyed by its name, a digest of its arguments and its count among equal calls, and a resume
feeds outcomes back in the journal's order. Together these two rules give each call its own result,
however the function's tasks interleave. With either alone, branches can swap results.
"""

import asyncio
import contextvars
import itertools
import re
import traceback
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any, NoReturn

from msgspec.structs import replace

from rabbet.durable.call_results import explain
from rabbet.durable.halts import Halt
from rabbet.durable.inside import current_workflow
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.walk import (
    HALTS,
    STOPPED,
    Change,
    Ending,
    Entered,
    Failed,
    Left,
    Ok,
    Origin,
    Withdrawn,
)
from rabbet.errors import RunFailure
from rabbet.events import Failure, FailureKind
from rabbet.runtime.user_files import is_users
from rabbet.runtime.workflows.exceptions import StepTraceback
from rabbet.runtime.workflows.functions import Function, digest
from rabbet.runtime.workflows.guard import user_line, watch_for_io
from rabbet.runtime.workflows.identity import Identities
from rabbet.runtime.workflows.loop import StepLoop
from rabbet.runtime.workflows.visits import Request, TimerRequest
from rabbet.store.facts import WorkflowLaunch
from rabbet.tools import FunctionTool

DIGEST_LENGTH = 12
KEPT_FUNCTIONS = 32
MOST_TURNS = 1_000_000
"""Of the event loop, between two outcomes."""
FAILED_AT = "__rabbet_failed_at__"
"""The attribute in which an exception that a visit caused has that visit's path."""

_CANCELLED = Ending(error=Failure("cancelled", "the workflow no longer waits for it"))


class Abort(Halt):
    """Unwinds the workflow's code once the walk has failed. Catching it changes nothing."""


class FunctionWalk:
    """`main` calls `function`, and gives its output as JSON data. `prefix` begins every path."""

    def __init__(
        self,
        function: object,
        main: Callable[[], Awaitable[Any]],
        run: str,
        launch: WorkflowLaunch,
        prefix: str = "",
    ) -> None:
        self.run = run
        self.now = launch.started
        """When the latest outcome came. It is the function's only clock."""
        self.withdrawn: set[str] = set()
        self.identities = Identities(function)
        self.on_rest: Callable[[Iterable[Request]], None] = lambda new: None
        """Called with the new requests each time that the function has come to rest."""
        self.base_context = contextvars.Context()
        self.notes: list[str] = []
        """Once it has ended: what it left unfinished, that its author may not expect."""
        self._main = main
        self._seed = launch.seed
        self._prefix = prefix
        self._loop = StepLoop(self)  # type: ignore[abstract]
        self._task: asyncio.Task[Any] | None = None
        self._result: Ending | None = None
        self._pending: dict[str, Request] = {}
        self._waiters: dict[str, asyncio.Future[Ok | Failed] | asyncio.TimerHandle] = {}
        self._timers: dict[int, str] = {}
        self._new: dict[str, None] = {}
        """The keys that the function has asked for since it last came to rest."""
        self._changes: list[Change] = []
        self._functions = lru_cache(maxsize=KEPT_FUNCTIONS)(Function)
        self._counts: Counter[str] = Counter()
        self._unfinished: dict[str, deque[tuple[str, Failed | None]]] = defaultdict(deque)
        self._unsafe: set[str] = set()
        self._last_failed: str | None = None
        self._halt: Origin | None = None
        self._is_closed = False

    # The `Walk` that the driver steps. The function starts at the first of these.

    @property
    def pending(self) -> dict[str, Request]:
        self._start()
        return self._pending

    @property
    def result(self) -> Ending | None:
        self._start()
        return self._result

    def take_changes(self) -> list[Change]:
        self._start()
        changes, self._changes = self._changes, []
        return changes

    def feed(self, key: str, outcome: Ok | Failed) -> None:
        visit = self.pending.pop(key)
        waiter = self._waiters.pop(key)
        self.now = max(self.now, outcome.data.get("at", 0))
        failure = Failure(outcome.kind, outcome.message) if isinstance(outcome, Failed) else None
        ending = Ending(outcome.value) if isinstance(outcome, Ok) else Ending(error=failure)
        self._changes.append(Left(visit.path, visit, ending))
        self._last_failed = key if failure else None
        if failure and failure.kind in HALTS:
            self._halt = self._halt or Origin(failure, visit.path)
        elif isinstance(outcome, Failed) and outcome.data.get("is_fatal"):
            self._fail(Failure(outcome.kind, outcome.message), visit.path)
        elif isinstance(waiter, asyncio.TimerHandle):
            self._fire(waiter)
        else:
            if isinstance(outcome, Failed) and outcome.unfinished:
                self._unfinished[visit.signature].append((visit.home, outcome))
            else:
                self._unsafe.discard(visit.home)
            waiter.set_result(outcome)
        self._advance()

    def try_again(self, key: str, outcome: Ok | Failed) -> None:
        """In a replay, set aside a failure that a resume forgot, and ask for the next attempt."""
        visit, waiter = self.pending.pop(key), self._waiters.pop(key)
        after = outcome if isinstance(outcome, Failed) and outcome.unfinished else None
        again = str(VisitKey(VisitPath(visit.path), str(int(VisitKey.parse(key).attempt) + 1)))
        self._pending[again] = replace(
            visit, key=again, continues=after and visit.home, after=after
        )
        self._waiters[again] = waiter

    def restate(self) -> None:
        """After a replay, make the changes just what is still open."""
        self._changes = [
            change
            for visit in _timers_last(self.pending)
            for change in (Entered(visit.path, visit), visit)
        ]

    def stop(self) -> None:
        path = next((visit.path for visit in self.pending.values()), "")
        self._end(Ending(error=STOPPED, origin=Origin(STOPPED, path)))
        self.close()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._loop.cancel_tasks()

    # What the function's own code calls

    def is_running(self) -> bool:
        return asyncio._get_running_loop() is self._loop

    async def call(self, request: Request) -> tuple[str, Ok | Failed]:
        """Have a visit performed, and give its path and its outcome."""
        future: asyncio.Future[Ok | Failed] = self._loop.create_future()
        path = self._add(request, future)
        try:
            return path, await future
        finally:
            if future.cancelled():
                self._withdraw(next((k for k, w in self._waiters.items() if w is future), ""))

    def function_of(self, step: Callable[..., Any]) -> Function:
        """Reading annotations is slow, so it is done once for what is equal only to itself."""
        is_unique = type(step) in (FunctionType, FunctionTool)
        return self._functions(step) if is_unique else Function(step)

    def new_id(self) -> uuid.UUID:
        self._counts["id"] += 1
        return uuid.UUID(digest(self._seed, self._counts["id"])[:32], version=4)

    def start_timer(self, handle: asyncio.TimerHandle, is_sleep: bool) -> None:
        seconds = round(max(min(handle.when() - self.now, 1e11), 0), 3)
        name = "sleep" if is_sleep else "timeout"
        request = TimerRequest(
            name=name, signature=digest(name, seconds), seconds=seconds, due=self.now + seconds
        )
        if path := self._add(replace(request, line=user_line()), handle):
            self._timers[id(handle)] = f"{path}@1"

    def cancel_timer(self, handle: asyncio.TimerHandle) -> None:
        self._withdraw(self._timers.pop(id(handle), ""))

    def refuse_io(self, what: str) -> NoReturn:
        self.abort(
            "outside-step",
            f"the workflow {what} outside a step, where a resume would do it again. Move that "
            "into a function, and call it with `await step(function, …)`; for `prompt_sync` or "
            "`run_sync`, await `prompt` or `run`",
        )

    def abort(self, kind: FailureKind, message: str, line: str = "", path: str = "") -> NoReturn:
        """Fail the run from inside the function, in a way that the function cannot catch.

        With `path`, that visit's failure is the cause, and a resume tries it again.
        """
        line = line or user_line(self._task)
        self._last_failed = self._last_failed if path else None
        self._fail(Failure(kind, f"{line}: {message}" if line else message), path)
        raise Abort

    # The inside

    def _start(self) -> None:
        if self._task is None and not self._is_closed:
            watch_for_io()
            context = contextvars.copy_context()
            context.run(current_workflow.set, self)
            self.base_context = context.copy()
            self._task = self._loop.create_task(self._run_main(), context=context)
            self._advance()

    async def _run_main(self) -> Ending:
        try:
            return Ending(await self._main())
        except BaseException as error:  # `sys.exit()` too, which must not end the whole process.
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, KeyboardInterrupt):
                raise
            return self._failure(failure_of(error), getattr(error, FAILED_AT, ""))

    def _advance(self) -> None:
        """Run the function until all its tasks wait, and then note what they wait for."""
        assert self._task is not None
        turns = itertools.count()
        self._loop.drain(lambda: self._result or next(turns) > MOST_TURNS)
        if next(turns) > MOST_TURNS:
            self._end(self._stuck("it polls without waiting: await the task, or an `Event`"))
        elif self._halt:
            # Calls in flight are paid for, so a spent budget lets them end, and starts no more.
            begun = (v for key, v in self._pending.items() if key not in self._new)
            if self._halt.error.kind == "stopped" or not any(v.has_effects for v in begun):
                self._end(Ending(error=self._halt.error, origin=self._halt))
        elif self._task.done():
            ending = self._stuck() if self._task.cancelled() else self._task.result()
            self.notes = [] if ending.error else list(self._left_undone())
            self._end(ending)
        elif not self._pending:
            self._end(self._stuck())
        else:
            for visit in _timers_last({key: self._pending[key] for key in self._new}):
                self._changes += Entered(visit.path, visit), visit
            self.on_rest([self._pending[key] for key in self._new])
            self._new.clear()
        if self._result:
            self.close()

    def _add(self, request: Request, waiter: Any) -> str:
        if self._result or self._is_closed:
            return ""  # It waits for ever, until `close` cancels it.
        name = re.sub(r"[^\w-]", "_", request.name) or "step"
        stem = f"{self._prefix}{name}.{request.signature[:DIGEST_LENGTH]}"
        self._counts[stem] += 1
        path = stem if self._counts[stem] == 1 else f"{stem}#{self._counts[stem]}"
        unfinished = self._unfinished.get(request.signature)
        continues, after = unfinished.popleft() if unfinished else (None, None)
        key = f"{path}@1"
        self._pending[key] = replace(request, key=key, path=path, continues=continues, after=after)
        self._waiters[key], self._new[key] = waiter, None
        if not request.is_safe_to_cut_off:
            self._unsafe.add(continues or key)
        return path

    def _withdraw(self, key: str, ending: Ending = _CANCELLED) -> None:
        if (visit := self._pending.pop(key, None)) is None:
            return
        del self._waiters[key]
        was_begun = self._new.pop(key, True)
        if visit.continues or (was_begun and visit.has_effects):
            # It may have taken effect, so an equal call goes on with it and does not start over.
            self._unfinished[visit.signature].append((visit.home, visit.after))
        if was_begun:
            self.withdrawn.add(key)
            self._changes += Withdrawn(key), Left(visit.path, visit, ending)

    def _fire(self, handle: asyncio.TimerHandle) -> None:
        """Timers that were all overdue at a resume end in any order, but fire in their own."""
        self._timers.pop(id(handle), None)
        others = (
            (key, self._waiters[key]) for key in self._timers.values() if key in self._waiters
        )
        earlier = [
            (waiter.when(), key, waiter)
            for key, waiter in others
            if isinstance(waiter, asyncio.TimerHandle) and waiter.when() < handle.when()
        ]
        for _, key, waiter in sorted(earlier):
            del self._timers[id(waiter)]
            self._withdraw(key, Ending(error=Failure("cancelled", "a later timer fired it")))
            self._loop.fire(waiter)
        self._loop.fire(handle)

    def _fail(self, failure: Failure, path: str) -> None:
        self._end(self._failure(failure, path))

    def _failure(self, failure: Failure, path: str) -> Ending:
        """A resume can try the failed call again only if nothing has been built on its failure."""
        keys = (self._last_failed,) if self._last_failed else ()
        return Ending(error=failure, origin=Origin(failure, path, keys))

    def _stuck(self, why: str = "each of its tasks waits for another, or for a lock") -> Ending:
        message = f"{user_line(self._task)}: the workflow cannot go on, since {why}"
        return self._failure(Failure("raised", message.removeprefix(": ")), "")

    def _left_undone(self) -> Iterator[str]:
        begun = [visit for key, visit in self._pending.items() if key not in self._new]
        homes = [home for calls in self._unfinished.values() for home, _ in calls]
        for home in sorted({*homes, *(visit.home for visit in begun)} & self._unsafe):
            yield f"{VisitKey.parse(home).path} was cut off, and may have taken effect."
        for visit in (self._pending[key] for key in self._new):
            if visit.has_effects:
                yield f"{visit.line}: {visit.name} was not called, since nothing awaited it."
        for error in self._loop.unseen_errors():
            yield f"A task that nothing awaited failed: {failure_of(error).message}"

    def _end(self, ending: Ending) -> None:
        if self._result is None:
            self._result = ending
            for key in list(self._pending):
                self._withdraw(
                    key, Ending(error=STOPPED) if ending.error == STOPPED else _CANCELLED
                )


def _timers_last(visits: dict[str, Request]) -> list[Request]:
    """At a resume, an answer that has come then wins over a time limit that has passed since."""
    return sorted(visits.values(), key=lambda visit: isinstance(visit, TimerRequest))


def failure_of(error: BaseException) -> Failure:
    """An exception that nothing caught, with the user's line that it came from."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    line = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    if isinstance(error, RunFailure):
        return Failure(error.kind, line + error.message)
    cause = error.__cause__
    inside = f" (raised at {cause.line})" if isinstance(cause, StepTraceback) and cause.line else ""
    kind: FailureKind = "timeout" if isinstance(error, TimeoutError) else "raised"
    return Failure(kind, line + explain(error) + inside)
