"""`Batch`: how a batch stands."""

from typing import Any

from msgspec import Struct

from rabbet.events import Spend


class Batch(Struct, frozen=True, kw_only=True):
    """How a batch stands. The rows' own results are in its output file.

    Attributes:
        name: The value of the tag `batch`, which all its runs have.
        out: The path of the output file.
        rows: How many rows it covers: all of the table's, or as many as `limit`.
        done: How many of those are done.
        failed: How many failed, or were stopped or interrupted.
        waiting: How many wait for a person or a timer.
        sleeping: How many of those wait only for a timer.
        pending: How many have yet to be run, as when the budget is spent.
        ran: How many rows this call has taken up. The others were settled before it.
        spend: The tokens and dollars of the batch, with those of earlier calls.
        notes: What a person should know, such as that the budget is spent.
    """

    name: str
    out: str
    rows: int
    done: int = 0
    failed: int = 0
    waiting: int = 0
    sleeping: int = 0
    pending: int = 0
    ran: int = 0
    spend: Spend = Spend()
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every row is done."""
        return self.done == self.rows

    def to_dict(self) -> dict[str, Any]:
        """The batch as `rabbet batch --json` prints it."""
        counts = ("rows", "done", "failed", "waiting", "pending", "ran")
        tokens = self.spend.tokens
        optional = {"costPartial": self.spend.partial, "notes": list(self.notes)}
        return {
            "batch": self.name,
            "ok": self.ok,
            "out": self.out,
            **{name: getattr(self, name) for name in counts},
            "tokens": {name: getattr(tokens, name) for name in ("prompt", "completion", "total")},
            "cost": self.spend.cost,
            **{name: value for name, value in optional.items() if value},
        }
