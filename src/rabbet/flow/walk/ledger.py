"""Obligations that reviewers raise, and the `verdict` call that raises and resolves them."""

from typing import Any

from rabbet.values.types import BooleanType, EnumType, Field, ListType, ObjectType, StringType

VERDICT_TOOL = "verdict"
VERDICT_DESCRIPTION = "Give your verdict. This call is your answer, and it ends your turn."

_RESOLUTION = ObjectType(
    {
        "id": Field(StringType(description="The obligation's id, such as o1.")),
        "how": Field(EnumType(("addressed", "withdrawn"))),
        "reason": Field(StringType(), optional=True),
    }
)
VERDICT = ObjectType(
    {
        "approved": Field(BooleanType(description="Whether the work is acceptable as it is.")),
        "remarks": Field(StringType(description="What its author should know."), optional=True),
        "raised": Field(
            ListType(StringType(), description="New things that must be done, one to an item."),
            optional=True,
        ),
        "resolved": Field(
            ListType(_RESOLUTION, description="Your open obligations that no longer stand."),
            optional=True,
        ),
    }
)


def _raised(verdict: dict[str, Any]) -> list[str]:
    return [text for text in verdict.get("raised", ()) if text.strip()]


def unexplained(verdict: dict[str, Any]) -> str | None:
    """The refusal for a no that gives nobody anything to act on."""
    if verdict["approved"] or verdict.get("remarks", "").strip() or _raised(verdict):
        return None
    return "approved is false, so say why: give `remarks`, or list what must be done in `raised`"


class Ledger:
    """Keeps `lent["ledger"]`, which addresses read, up to date."""

    def __init__(self, lent: dict[str, Any]) -> None:
        self._lent = lent
        self._raisers: dict[str, str] = {}
        lent["ledger"] = []

    @property
    def open(self) -> list[dict[str, str]]:
        obligations: list[dict[str, str]] = self._lent["ledger"]
        return obligations

    def record(self, node: str, verdict: dict[str, Any]) -> dict[str, Any]:
        """Enter a node's verdict, and give the node's output."""
        resolved = {resolution["id"] for resolution in verdict.get("resolved", ())}
        # A new list each time: a `carry` may still hold the old one.
        still = [o for o in self.open if o["id"] not in resolved or not self.is_by(node, o["id"])]
        for text in _raised(verdict):
            obligation = f"o{len(self._raisers) + 1}"
            self._raisers[obligation] = node
            still.append({"id": obligation, "text": text})
        self._lent["ledger"] = still
        output = {"approved": verdict["approved"] and not still}
        return output | {"remarks": verdict["remarks"]} if "remarks" in verdict else output

    def is_by(self, node: str, obligation: str) -> bool:
        return self._raisers[obligation] == node
