"""What an agent's run inherits from the flow or the tool call that it is part of."""

import itertools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, field

from rabbet.agent.facts import TurnFact
from rabbet.durable.approvals import Approver, PendingCall
from rabbet.durable.budget import Meter


class TurnLog(Protocol):
    """Makes turns durable."""

    async def recall(self, key: str) -> Sequence[TurnFact]: ...

    async def write(self, facts: Sequence[TurnFact]) -> None: ...

    async def may_repeat(self, call: PendingCall, starts: int) -> bool:
        """Whether to run again a call that was cut off. Raises `Suspended` until a person says."""


class Scope(Struct, frozen=True, kw_only=True):
    runs: tuple[str, ...] = ()
    """The enclosing runs, outermost first."""
    visit: str | None = None
    key: str = ""
    """The place in the outermost run, which stays the same across a resume."""
    meter: Meter | None = None
    approver: Approver | None = None
    deps: Any = None
    tree: Path | None = None
    log: TurnLog | None = None
    started: Iterator[int] = field(default_factory=itertools.count)
    """Numbers the runs that start here, since one tool call may start several."""


current_scope: ContextVar[Scope | None] = ContextVar("rabbet_scope", default=None)
"""Set during a tool call, so that any agent the tool runs is a child of the caller's run."""
