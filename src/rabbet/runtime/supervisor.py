"""The inside of a `Runtime`: a task for each of its runs, and the search for runs to take up."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, Protocol

from msgspec import Struct

from rabbet.agent.definition import AgentDefinition
from rabbet.durable.facts import OVER, Resumed
from rabbet.durable.halts import uninterrupted
from rabbet.durable.live import LiveText
from rabbet.durable.result import Run
from rabbet.durable.scope import current_scope
from rabbet.errors import RabbetError, Refused, StoreError
from rabbet.events import new_run_id
from rabbet.runtime.deps import deps_for
from rabbet.runtime.launch import launch
from rabbet.runtime.programs import Source
from rabbet.runtime.rerunning import begin_rerun
from rabbet.runtime.takeover import StoredRun, go_on
from rabbet.runtime.workflows.definition import WorkflowDefinition
from rabbet.store import RunHeld, Store
from rabbet.store.journal.entries import RETRY_SECONDS
from rabbet.store.views.queries import DueRun
from rabbet.store.watcher import POLL_SECONDS

REMEMBERED = 10_000
_DRAIN_POLL_SECONDS = 0.01
_RESUME_POLL_SECONDS = 0.05
_RESUME_SECONDS = 60
_UNSTORED = ("deps", "model", "ask", "approver", "observer")
_NOT_OPEN = "this Runtime is not open: start runs inside `async with Runtime(…)`"

logger = logging.getLogger("rabbet")

_open: dict["Supervisor", asyncio.AbstractEventLoop] = {}


def open_supervisors() -> list["Supervisor"]:
    """Those of the running event loop, for a mounted dashboard to hand runs to."""
    return [each for each, loop in _open.copy().items() if loop is asyncio.get_running_loop()]


class _Stored(Protocol):
    """A run that is in the store, and has yet to be driven."""

    async def run(self) -> Run: ...


class Driving(Struct, frozen=True):
    """A run that this process is driving now."""

    task: asyncio.Task[Run]
    live: LiveText


class Supervisor:
    def __init__(
        self, store: Store, programs: Mapping[str, Source], deps: Any, options: Mapping[str, Any]
    ) -> None:
        self.store = store
        self.programs = programs
        self.driving: dict[str, Driving] = {}
        self._deps = deps
        self._options = {**options, "store": store.place}
        self._searching: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[Run]] = set()
        self._given: dict[str, dict[str, Any]] = {}
        """What `start` was given for a run and could not store, until the run is done."""
        self._left_until: dict[str, float] = {}
        """Runs that could not go on, and when to try them again."""

    @property
    def is_open(self) -> bool:
        return self._searching is not None

    @property
    def load(self) -> int:
        """How many runs it is starting or driving."""
        return len(self._tasks)

    def open(self) -> None:
        if self.is_open:
            raise RuntimeError("this Runtime is open already")
        self._searching = asyncio.create_task(self._search())
        _open[self] = asyncio.get_running_loop()

    async def close(self, drain: float = 0) -> None:
        """Runs get `drain` seconds to end. In the second half, they are cut between tool calls."""
        searching, self._searching = self._searching, None
        _open.pop(self, None)
        if searching:
            searching.cancel()
        started = time.monotonic()
        try:
            while self._tasks and (passed := time.monotonic() - started) < drain:
                for each in self.driving.values() if passed > drain / 2 else ():
                    if not (each.live.calls or each.task.cancelling()):
                        each.task.cancel()
                await asyncio.sleep(_DRAIN_POLL_SECONDS)
        finally:
            await uninterrupted(_cancel([*filter(None, [searching]), *self._tasks]))

    async def start(self, source: Source, input: Any, given: Mapping[str, Any]) -> str:
        """Give the run's id once it is stored. It goes on even if the caller is cancelled."""
        if not self.is_open:
            raise Refused(_NOT_OPEN)
        if isinstance(source, WorkflowDefinition):
            input = source.input_from((input,), {})
        run = given.get("run_id") or new_run_id()

        async def store(live: LiveText) -> _Stored:
            options = {"ask": "park", **self._options, **given, "run_id": run}
            if options.get("deps") is None:
                options["deps"] = await deps_for(self._deps, given.get("tags") or {})
            session = await launch(source, input, options, live)
            self._remember(run, given)
            return session

        return await self._begin(run, store)

    async def rerun(self, earlier: StoredRun, start: str | None, run: str) -> str:
        """Like `start`, for a rerun of a run of one of its programs."""

        async def store(live: LiveText) -> _Stored:
            deps = await deps_for(self._deps, earlier.options.tags)
            program, options = self.programs[earlier.launched.name], self._options | {"run_id": run}
            return await begin_rerun(earlier, start, deps, program, options, live)

        return await self._begin(run, store)

    async def _begin(self, run: str, store: Callable[[LiveText], Awaitable[_Stored]]) -> str:
        stored, live = asyncio.Event(), LiveText()

        async def work() -> Run:
            session = await store(live)
            self.driving.setdefault(run, Driving(task, live))
            stored.set()
            return await session.run()

        task, waiter = self._spawn(run, work()), asyncio.ensure_future(stored.wait())
        try:
            await asyncio.wait([task, waiter], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiter.cancel()
        if not stored.is_set():
            task.result()
        return run

    def takes(self, due: DueRun) -> bool:
        """Whether the run is this runtime's to take up."""
        source = self.programs.get(due.name)
        kinds = ((AgentDefinition, "agent"), (WorkflowDefinition, "workflow"))
        own_kind = next((name for kind, name in kinds if isinstance(source, kind)), "flow")
        can_reach = not due.is_remote or self._options.get("engine") is not None
        return self.is_open and source is not None and due.kind == own_kind and can_reach

    def take_up(self, run: str, asked: Mapping[str, Any] | None = None) -> Driving:
        """Go on with a stored run, unless it is being driven already.

        One that is over goes on only if a person has `asked`, with the options of `resume`.
        """

        async def work() -> Run:
            stored = await StoredRun.find(self.store, run)
            # The run keeps its own budget, model name and way of asking.
            shared = {
                name: value
                for name, value in self._options.items()
                if name == "store" or not isinstance(value, str | int | float)
            }
            given = shared | self._given.get(run, {}) | dict(asked or {})
            if (program := self.programs.get(stored.launched.name)) is None:
                raise Refused(f"{stored.launched.name} is not among this Runtime's programs")
            if given.get("deps") is None:
                given["deps"] = await deps_for(self._deps, stored.options.tags)
            given |= {"program": program, "live": live}
            return await go_on(stored, given, unless_over=asked is None)

        if not self.is_open:
            raise Refused(_NOT_OPEN)
        if run not in self.driving:
            live = LiveText()
            self.driving[run] = Driving(self._spawn(run, work()), live)
        return self.driving[run]

    async def resume(self, run: str) -> None:
        """Return once a run that a person has asked for is under way again, or raise why not.

        The journal says when that is, since a run on Temporal has no session here.
        """
        # It counts in `load` at once. Its task starts only after this read has been queued.
        task = self.take_up(run, {}).task
        resumes = await self.store.read_keys(run, [""], [Resumed])
        for _ in range(int(_RESUME_SECONDS / _RESUME_POLL_SECONDS)):
            has_ended, _ = await asyncio.wait([task], timeout=_RESUME_POLL_SECONDS)
            if len(await self.store.read_keys(run, [""], [Resumed])) > len(resumes):
                return
            if has_ended and task.cancelled():
                raise Refused("the application is shutting down: try again once it is back")
            if has_ended:
                task.result()
                return
        raise Refused(f"the Runtime was asked to resume run {run}, and has not yet taken it up")

    async def state_of(self, run: str) -> Driving | bool:
        """How this process drives the run; or else whether another does. A due run is taken up."""
        if driving := self.driving.get(run):
            return driving
        due, is_running = await self.store.prospects(run)
        if due and self.takes(due):
            return self.take_up(run)
        return self.driving.get(run, is_running)

    def _spawn(self, run: str, work: Coroutine[Any, Any, Run]) -> asyncio.Task[Run]:
        context = contextvars.copy_context()
        context.run(current_scope.set, None)  # A run that a tool starts is the runtime's too.
        task = asyncio.create_task(work, context=context)
        self._tasks.add(task)
        task.add_done_callback(lambda task: self._on_done(run, task))
        return task

    def _remember(self, run: str, given: Mapping[str, Any]) -> None:
        unstored = {name: given[name] for name in _UNSTORED if name in given}
        if unstored := {k: v for k, v in unstored.items() if k == "deps" or not isinstance(v, str)}:
            self._given[run] = unstored
            if len(self._given) > REMEMBERED:
                del self._given[next(iter(self._given))]

    def _on_done(self, run: str, task: asyncio.Task[Run]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if run not in self.driving or self.driving[run].task is not task:
            return
        del self.driving[run]
        if task.cancelled() or isinstance(error, RunHeld):
            return
        if error:
            traceback = None if isinstance(error, RabbetError) else error
            logger.warning("run %s cannot go on here: %s", run, error, exc_info=traceback)
        if error or task.result().status == "interrupted":
            self._left_until[run] = time.monotonic() + RETRY_SECONDS
        elif task.result().status in OVER:
            self._given.pop(run, None)

    async def _search(self) -> None:
        while True:
            now = time.monotonic()
            self._left_until = {run: at for run, at in self._left_until.items() if at > now}
            try:
                for due in await self.store.due_runs():
                    if self.takes(due) and due.run not in self._left_until:
                        self.take_up(due.run)
            except StoreError as error:
                logger.warning("the store could not be searched for runs to take up: %s", error)
            await asyncio.sleep(POLL_SECONDS)


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
