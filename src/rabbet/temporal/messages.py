"""The messages that pass between a client, a workflow and its activities."""

from msgspec import Struct
from temporalio.exceptions import FailureError

from rabbet.durable.facts import Answered, StopAsked, Wait
from rabbet.durable.journal import Lease
from rabbet.durable.options import InDoubt
from rabbet.durable.walk import Failed, Ok
from rabbet.flow.walk import Visit as FlowVisit
from rabbet.runtime.programs.agent_walk import TurnVisit

WORKFLOW = "rabbet"


class Assignment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A workflow's input: drive this run, from a launch or a resume until it ends or waits.

    The program, the input and the options are in the store. The workflow's id is the run's.
    """

    lease: Lease
    """The lease that the client took. Once anyone takes a newer one, this workflow cannot write."""
    in_doubt: InDoubt | None = None
    observed: bool = False
    """The client has observers, so the workers pass their agents' events on."""
    has_asker: bool = False
    """The client has an `ask` function, which the run may have lacked at its launch."""


class Halted(Struct, frozen=True, tag="waits"):
    """A visit that parked on `waits`; or, with none, one that found the run stopped."""

    waits: tuple[Wait, ...] = ()


AnyVisit = FlowVisit | TurnVisit

Signal = Answered | StopAsked
"""What any process may write in a run's journal."""

Answers = dict[str, Ok | Failed]
"""The outcomes of `ask` visits that the client's user answered, by visit key."""


def cause_of(error: BaseException) -> str:
    """The message of the innermost cause of one of Temporal's nested failures."""
    while isinstance(error, FailureError) and error.cause:
        error = error.cause
    return error.message if isinstance(error, FailureError) else "its workflow was cancelled"
