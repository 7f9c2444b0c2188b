"""Every kind of fact that a journal can hold. Tags and fields are the stored format.

The facts of any run are defined in `rabbet.durable.facts`, and those of an agent's turn in
`rabbet.agent.facts`. Here are those that name a kind of program, and those that only
old stores hold.
"""

from typing import Any

from msgspec import Struct

from rabbet.agent.facts import TurnFact
from rabbet.durable.facts import (
    Answered,
    BlockEntered,
    Delivered,
    Ended,
    NodeLeft,
    Options,
    Parked,
    Resumed,
    Retried,
    Reused,
    StopAsked,
    Superseded,
    VisitBegun,
    VisitDone,
)
from rabbet.durable.facts import Wait as Wait
from rabbet.durable.journal import Fact
from rabbet.events import Failure, Step
from rabbet.flow.snapshot import Snapshot
from rabbet.models.messages import Media, Message
from rabbet.models.model import ToolSpec


class Reference(Struct, frozen=True):
    """Where another process finds a Python program: a name at the top level of a module."""

    file: str
    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


class AgentLaunch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the run of a Python agent stores besides its input. The agent itself is code."""

    name: str
    reference: Reference | None = None
    """None if the agent has no name at the top level of a module."""
    digest: str = ""
    """Of its definition, by which a rerun tells whether it has changed."""
    conversation: str | None = None
    media: tuple[Media, ...] = ()
    history: tuple[Message, ...] = ()
    """The earlier messages that were given; for a rerun, those that the earlier run found."""
    client_tools: tuple[ToolSpec, ...] = ()
    checked_by: tuple[str, ...] = ()
    """The agents, besides this one, whose middleware has checked the input."""
    refused: Failure | None = None
    """Why the input did not pass its checks. It is then not stored, and the run can only fail."""


class WorkflowLaunch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the run of a workflow stores besides its input."""

    name: str
    reference: Reference | None = None
    started: float
    """Where its clock begins."""
    seed: str
    """What its ids are made from."""


class Launched(Fact, frozen=True, tag="launched"):
    """The first fact of a durable run. It has one of `snapshot`, `agent` and `workflow`.

    A program inside another's visit has one too, under its prefix.
    """

    snapshot: Snapshot | None
    input: Any
    options: Options
    semantics: int
    """The version of the walker's rules that the rest of the journal follows."""
    rerun_of: str | None = None
    rerun_from: str | None = None
    """The visit that a rerun forces."""
    agent: AgentLaunch | None = None
    workflow: WorkflowLaunch | None = None
    paths: dict[str, str] = {}
    """Where the input's files were read, by their positions in it, for a rerun to read again."""
    given: Any = None
    """The input as it was given, if classes have changed it. A rerun starts from this."""

    @property
    def name(self) -> str:
        python = self.agent or self.workflow
        return self.snapshot.flow if self.snapshot else python.name if python else ""


class Branched(Fact, frozen=True, tag="branched"):
    """A `commit` visit is about to commit on the run's branch."""

    branch: str
    head: str | None
    """The commit that it starts from, by which a resume tells whether it got that far."""


class TreeRead(Fact, frozen=True, tag="tree-read"):
    """An agent's visit read the working tree, whose content had this hash."""

    state: str


class AgentBegun(Fact, frozen=True, tag="agent-begun"):
    """In stores of format 1, what `record()` wrote in place of `Prompted`. It is only read."""

    agent: str
    model: str
    input: str
    instructions: str = ""
    conversation: str | None = None


class StepHeard(Fact, frozen=True, tag="step-heard"):
    """In stores of format 1, a recorded reply together with its calls. It is only read."""

    step: Step


AnyFact = (
    TurnFact
    | Launched
    | Resumed
    | Retried
    | BlockEntered
    | NodeLeft
    | VisitBegun
    | VisitDone
    | Parked
    | Answered
    | StopAsked
    | Superseded
    | Delivered
    | Branched
    | TreeRead
    | Reused
    | Ended
    | AgentBegun
    | StepHeard
)
