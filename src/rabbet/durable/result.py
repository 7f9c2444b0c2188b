"""`Run`: how a durable run stands. A failure is a value, and is not raised."""

from typing import TYPE_CHECKING, Any, Generic

import msgspec
from msgspec import Struct

from rabbet.durable.facts import Status, Wait
from rabbet.durable.walk import Ending
from rabbet.events import Failure, Spend, Tokens
from rabbet.models import Citation
from rabbet.values import as_json

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Output = TypeVar("Output", default=Any)
else:
    from typing import TypeVar

    Output = TypeVar("Output")


class Run(Struct, Generic[Output], frozen=True, kw_only=True):
    """A run of an agent or a flow, as it stood when it ended or came to wait.

    Attributes:
        id: Names the run to `answer`, `resume`, `stop`, `rerun` and the commands.
        status: `done`, `failed`, `stopped`, `waiting`, `interrupted` or `running`.
        output: The program's output. It is None unless the run is `ok`.
        error: Why it failed, was stopped or was interrupted.
        path: The visit where the failure began.
        waiting: The questions, approvals and calls in doubt that need an answer.
        spend: Its tokens and dollars, in all the processes that have worked on it.
        branches: The git branches that hold work which did not land.
        reused: The paths of the visits that a rerun took from the earlier run.
        saved: What those visits had cost.
        notes: What a person should know, such as that files have changed since the launch.
        agent: In an agent's run, the name of the one that had the turn last, after any hand-offs.
        citations: In an agent's run, the web pages that its replies draw on.
        failed_visits: For a run that is `done`, how many visits failed under `on-fail: continue`.
    """

    id: str
    status: Status
    output: Output = None  # type: ignore[assignment]
    error: Failure | None = None
    path: str | None = None
    waiting: tuple[Wait, ...] = ()
    spend: Spend = Spend()
    branches: tuple[str, ...] = ()
    reused: tuple[str, ...] = ()
    saved: Spend | None = None
    notes: tuple[str, ...] = ()
    agent: str | None = None
    citations: tuple[Citation, ...] = ()
    failed_visits: int = 0

    @property
    def ok(self) -> bool:
        return self.status == "done"

    @property
    def tokens(self) -> Tokens:
        return self.spend.tokens

    @property
    def cost(self) -> float | None:
        """In dollars, or None where no price is known."""
        return self.spend.cost

    @property
    def cost_partial(self) -> bool:
        """Whether `cost` leaves out a call whose price is unknown."""
        return self.spend.partial

    def to_dict(self) -> dict[str, Any]:
        """The run as `rabbet run --json` prints it."""
        optional = {
            "output": as_json(self.output),
            "error": self.error and self.error.to_dict(),
            "path": self.path,
            "waiting": [wait_dict(wait) for wait in self.waiting] or None,
            "branches": list(self.branches) or None,
            "reused": list(self.reused) if self.saved else None,
            "saved": self.saved and {"tokens": self.saved.tokens.total, "cost": self.saved.cost},
            "notes": list(self.notes) or None,
            "failedVisits": self.failed_visits or None,
            "costPartial": self.cost_partial or None,
        }
        tokens = self.tokens
        return {
            "run": self.id,
            "ok": self.ok,
            "status": self.status,
            **{name: value for name, value in optional.items() if value is not None},
            "tokens": {
                "prompt": tokens.prompt,
                "completion": tokens.completion,
                "total": tokens.total,
            },
            "cost": self.cost,
        }


def concluded(ending: Ending) -> dict[str, Any]:
    """The fields of a `Run` whose walk has ended so."""
    if (origin := ending.origin) is None:
        return {"status": "done", "output": ending.output, "failed_visits": ending.caught}
    status = "stopped" if origin.error.kind == "stopped" else "failed"
    return {"status": status, "error": origin.error, "path": origin.path or None}


def wait_dict(wait: Wait) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(wait))
    question: dict[str, Any] = fields.pop("question", {})
    return fields | question
