"""What running a flow gives. A failure is a value."""

from typing import Any

import msgspec
from msgspec import Struct

from rabbet.events import Failure, Spend, Tokens
from rabbet.flow.walk import Ending
from rabbet.store.facts import Status, Wait


class Run(Struct, frozen=True, kw_only=True):
    id: str
    status: Status
    output: Any = None
    error: Failure | None = None
    path: str | None = None
    """The visit where the failure began."""
    waiting: tuple[Wait, ...] = ()
    spend: Spend = Spend()
    branches: tuple[str, ...] = ()
    """The git branches that hold work which did not land."""
    reused: tuple[str, ...] = ()
    """The paths of the visits that a rerun took from the earlier run."""
    saved: Spend | None = None
    """What those had cost."""
    notes: tuple[str, ...] = ()
    """What a person should know, such as that the flow's files have changed since its launch."""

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
        optional = {
            "output": self.output,
            "error": self.error and self.error.to_dict(),
            "path": self.path,
            "waiting": [wait_dict(wait) for wait in self.waiting] or None,
            "branches": list(self.branches) or None,
            "reused": list(self.reused) if self.saved else None,
            "saved": self.saved and {"tokens": self.saved.tokens.total, "cost": self.saved.cost},
            "notes": list(self.notes) or None,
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
        return {"status": "done", "output": ending.output}
    status = "stopped" if origin.error.kind == "stopped" else "failed"
    return {"status": status, "error": origin.error, "path": origin.path or None}


def wait_dict(wait: Wait) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(wait))
    question: dict[str, Any] = fields.pop("question", {})
    return fields | question
