"""What a launcher, a workflow and its activities say to each other."""

from msgspec import Struct

from rabbet.durable.journal import Lease
from rabbet.flow.walk import Failed, Ok
from rabbet.runtime.perform.people import InDoubt
from rabbet.store.facts import Answered, StopAsked, Wait

WORKFLOW = "rabbet"


class Spell(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One stretch of a run on Temporal, from a launch or a resume until it ends or waits.

    The flow, the input and the options are in the store. The workflow's id is the run's.
    """

    lease: Lease
    """The launcher's, handed on. Whoever takes the run next thereby fences this workflow out."""
    in_doubt: InDoubt | None = None
    has_approver: bool = False
    """The launcher decides approvals, so they wait for it whatever `--ask` says."""
    observed: bool = False
    """The launcher has observers, so the workers pass their agents' events on."""


class Waits(Struct, frozen=True, tag="waits"):
    """A `Waiting` outcome, as JSON."""

    wait: Wait


Signal = Answered | StopAsked
"""What any process may write in a run's journal."""

Answers = dict[str, Ok | Failed]
"""The outcomes of `ask` visits that were put to the person at the launcher, by visit key."""
