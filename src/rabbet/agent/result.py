"""What a run gives back: chunks as it goes, then a result or an error."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal

from msgspec import Struct

from rabbet.agent.turn import Turn
from rabbet.durable.budget import Meter
from rabbet.durable.live import ProgressChunk
from rabbet.errors import Refused, RunFailure
from rabbet.events import FailureKind, Spend, Step, Tokens
from rabbet.models.messages import Citation, Message
from rabbet.models.model import Reasoning, Reset, Text

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Output = TypeVar("Output", default=str)
else:
    from typing import TypeVar

    Output = TypeVar("Output")


class Account:
    """What a turn did and used, its retries and delegates included.

    Args:
        run_id: The id of the run, as its events give it.
        turn: What the turn did.
        meter: What it used.
    """

    def __init__(self, run_id: str, turn: Turn, meter: Meter) -> None:
        self.run_id = run_id
        self._turn = turn
        self._meter = meter
        self._earlier: Sequence[Message] | None = ()

    @property
    def record(self) -> tuple[Turn, Spend]:
        """All that it is made from."""
        return self._turn, self._meter.spend

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return self._turn.steps

    @property
    def messages(self) -> list[Message]:
        """What the run added to its conversation."""
        return list(self._turn.messages)

    @property
    def history(self) -> list[Message]:
        """The whole conversation, this turn included. It can be given as the next `history=`."""
        if self._earlier is None:
            raise Refused(
                "inside a workflow, a stored conversation can be read only in a step: use "
                "`result.messages`, or pass `history=` in place of `conversation=`"
            )
        return [*self._earlier, *self._turn.messages]

    @property
    def citations(self) -> tuple[Citation, ...]:
        """The web pages that the turn's replies draw on. Positions are in the last reply's text."""
        return self._turn.citations

    @property
    def agent(self) -> str:
        """The name of the agent that had the turn last, after any hand-offs."""
        return self._turn.agent

    @property
    def tokens(self) -> Tokens:
        return self._meter.tokens

    @property
    def cost(self) -> float | None:
        """In dollars, or None where no price is known."""
        return self._meter.spend.cost

    @property
    def cost_partial(self) -> bool:
        """Whether `cost` leaves out a call whose price is unknown."""
        return self._meter.spend.partial


class Result(Account, Generic[Output]):
    """What `Agent.prompt` gives: the answer, and an account of the turn."""

    output: Output
    """The submitted value; for an agent with no output type, its text."""
    finish_reason: str
    """`stop`; or, with no output type, also `length`, `filtered` or `max_steps`."""

    @property
    def text(self) -> str:
        """The text of the last reply."""
        return self._turn.text

    def __repr__(self) -> str:
        return f"Result(output={self.output!r}, finish_reason={self.finish_reason!r})"


class AgentError(Account, RunFailure):
    """A turn failed. Like a `Result`, it has the turn's `steps`, `messages`, `tokens` and `cost`.

    Args:
        kind: `provider`, `schema`, `budget`, `blocked`, `too-many` or `unavailable`.
        message: The cause, and the cure if one is known.
        run_id: The id of the run that failed.
        turn: What the turn did before it failed.
        meter: What it used.
    """

    kind: FailureKind

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        run_id: str = "",
        turn: Turn | None = None,
        meter: Meter | None = None,
    ) -> None:
        Account.__init__(self, run_id, turn or Turn(), meter or Meter())
        self.args = (kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class ToolCallChunk(Struct, frozen=True):
    kind: ClassVar[Literal["tool_call"]] = "tool_call"

    id: str
    name: str
    args: Any


class ToolResultChunk(Struct, frozen=True):
    kind: ClassVar[Literal["tool_result"]] = "tool_result"

    id: str
    name: str
    result: Any
    is_error: bool


class ResultChunk(Struct, Generic[Output], frozen=True):
    kind: ClassVar[Literal["result"]] = "result"

    result: Result[Output]


class PartialChunk(Struct, frozen=True):
    """The typed answer so far, as JSON data that has not been checked."""

    kind: ClassVar[Literal["partial"]] = "partial"

    value: Any


class HandoffChunk(Struct, frozen=True):
    """The agent that writes what follows."""

    kind: ClassVar[Literal["handoff"]] = "handoff"

    agent: str


class DelegateChunk(Struct, frozen=True):
    """A `Text` or a `Reset` of an agent that a tool runs. `turn` tells such turns apart."""

    kind: ClassVar[Literal["delegate"]] = "delegate"

    agent: str
    turn: str
    chunk: Text | Reset


Progress = (
    Text
    | Reset
    | ToolCallChunk
    | ToolResultChunk
    | Reasoning
    | PartialChunk
    | ProgressChunk
    | HandoffChunk
    | DelegateChunk
)
