"""What a turn or a tool call inherits from the run and the tool call that it is part of."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from rabbet.contexts import asynccontextmanager
from rabbet.durable.approvals import Approver, PendingCall
from rabbet.durable.budget import Meter
from rabbet.durable.clock import Clock
from rabbet.durable.facts import Answered
from rabbet.durable.halts import Halt, Stopped
from rabbet.durable.journal import Fact
from rabbet.durable.live import ProgressChunk
from rabbet.errors import StoreError
from rabbet.models import Model
from rabbet.sandbox import Sandbox


class TurnLog(Protocol):
    """Where turns and tool calls write their facts: a run's journal, or `record()`."""

    async def write(self, facts: Sequence[Fact]) -> None: ...


class DurableVisit(Protocol):
    """What a turn or a tool call can do only inside a visit of a durable run."""

    @property
    def run(self) -> str: ...

    @property
    def visit_key(self) -> str: ...

    @property
    def context(self) -> Any:
        """The `RunContext`, for a workflow that a tool calls."""

    async def recall(self, key: str) -> Sequence[Fact]:
        """What has been written under `key`, by this process or an earlier one."""

    async def flush(self) -> None:
        """Return once all that led to this visit is durable. Any write does that too."""

    def check(self) -> None:
        """Raise if no further call may start."""

    @property
    def is_partial(self) -> bool:
        """Whether a reader of the run's stream wants more than text, calls and results."""

    def show(self, key: str, chunk: Any) -> None:
        """Pass a piece of a reply, or a call's progress, to the readers of the run's stream."""

    def was_asked(self, call: str) -> bool:
        """Whether the run has parked for the approval of the call with this idempotency key."""

    async def settle(self, call: PendingCall, key: str, index: int, starts: int) -> Answered:
        """What a person says of a call in doubt. Raises `Waiting` until one has."""

    async def result_of(self, call: PendingCall) -> Answered:
        """What the client says that its tool gave. Raises `Waiting` until it has."""


class StreamListener(Protocol):
    """The reader of `Agent.stream`, as it is reached from inside the turn's tool calls."""

    def progress(self, chunk: ProgressChunk) -> None: ...

    def delegate(self, agent: str, turn: str, chunk: object) -> None: ...


class RunningCall:
    """A tool call in progress, as the agents that its tool runs see it.

    The tool's code stands between those agents and the run. It may catch what they raise, or
    leave them running, so what halts them is also noted here.
    """

    __slots__ = ("_outer", "_turns", "abandoned", "claimed", "cut_off", "halt")

    def __init__(self, outer: "RunningCall | None") -> None:
        self.halt: BaseException | None = None
        self.abandoned = False
        """The call timed out or was cancelled. A sync tool's thread runs on regardless."""
        self.claimed: dict[int, object] = {}
        """The numbers that its turns have taken, since one call may run several."""
        self.cut_off: str | None = None
        """A tool that one of its turns had started when the tool's own code cancelled that turn."""
        self._outer = outer
        self._turns: set[Future[None]] = set()

    def note_cut_off(self, tool: str) -> None:
        self.cut_off = tool
        if self._outer:
            self._outer.note_cut_off(tool)

    def check(self) -> None:
        if self.abandoned:
            raise Stopped
        if self._outer:
            self._outer.check()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wraps each turn. One that is halted lets the others get as far as they can first.

        Otherwise a `TaskGroup` would cancel them in mid-call, and leave those calls in doubt.
        """
        if self.halt:
            raise self.halt
        mine: Future[None] = Future()
        mine.set_running_or_notify_cancel()  # So that a waiter who gives up cannot cancel it.
        self._turns.add(mine)
        try:
            try:
                yield
            finally:
                self._turns.discard(mine)
                mine.set_result(None)
        except (Halt, StoreError) as halt:
            self.halt = self.halt or halt
            for other in list(self._turns):
                await asyncio.wrap_future(other)
            raise


class Scope(Struct, frozen=True, kw_only=True):
    runs: tuple[str, ...] = ()
    """The enclosing runs, outermost first."""
    visit: str | None = None
    key: str = ""
    """The place in the run, which stays the same across a resume."""
    meter: Meter | None = None
    approver: Approver | None = None
    model: str | Model | None = None
    """The model that the enclosing flow or workflow was told to use for every agent."""
    deps: Any = None
    tags: Mapping[str, str] = {}
    store: object = None
    """The `Store` that has the enclosing run, durable or recorded, if one does."""
    run_tags: Mapping[str, str] = {}
    """The tags that the enclosing durable run was launched with. A turn may have more."""
    tree: Path | None = None
    sandbox: Sandbox | None = None
    clock: Clock | None = None
    log: TurnLog | None = None
    durable: DurableVisit | None = None
    caller: RunningCall | None = None
    started_by: RunningCall | None = None
    """The call, in another run, whose tool runs this one. Stopping that run stops this too."""
    conversations: tuple[str, ...] = ()
    """Those that an enclosing turn holds. Queueing for one of them would never end."""
    listener: StreamListener | None = None

    @property
    def added_tags(self) -> dict[str, str]:
        """The tags that the enclosing durable run does not have."""
        return dict(self.tags.items() - self.run_tags.items()) if self.tags else {}

    def check(self) -> None:
        """Raise if no further model call or tool call may start here."""
        if self.durable:
            self.durable.check()
            for call in filter(None, (self.caller, self.started_by)):
                call.check()

    def off_the_clock(self) -> AbstractContextManager[None]:
        return self.clock.paused() if self.clock else nullcontext()


current_scope: ContextVar[Scope | None] = ContextVar("rabbet_scope", default=None)
"""Set during a tool call, so that any agent the tool runs is a child of the caller's run."""
