"""A tool that stored runs of `triage`, and users' copies of it, may still name."""

from typing import Literal, NotRequired, TypedDict

from rabbet import tool


class Sorted(TypedDict):
    kind: Literal["bug", "billing", "other"]
    urgent: bool


class Reply(TypedDict):
    reply: str


class Gate(TypedDict):
    case: str
    output: NotRequired[Reply]


class Triaged(Sorted):
    draft: NotRequired[str]


@tool(idempotent=True)
def attach_draft(ticket: Sorted, gate: Gate) -> Triaged:
    """A sorted ticket, with the draft of a reply if one was written."""
    triaged = Triaged(kind=ticket["kind"], urgent=ticket["urgent"])
    if "output" in gate:
        triaged["draft"] = gate["output"]["reply"]
    return triaged
